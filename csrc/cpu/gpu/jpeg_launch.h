// Launches the JPEG decoder in csrc/hip/jpeg.
#pragma once

#include "cpu/codecs/jpeg_plan.h"
#include "cpu/gpu/launch_list.h"

namespace rocal {

struct JpegPhase {
  const char* kernel;
  JpegSplit split;
  u32 threads;
};

constexpr std::array<JpegPhase, 9> kJpegPhases = {{
    {"jpeg_count_bytes", kChunks, 256},
    {"jpeg_compact_bytes", kChunks, 256},
    {"jpeg_build_tables", kPairs, 256},
    {"jpeg_synchronize", kPieceGroups, 256},
    {"jpeg_join_seams", kImages, 256},
    {"jpeg_locate_blocks", kLocators, 256},
    {"jpeg_sum_dc", kComponents, 256},
    {"jpeg_decode_blocks", kBlocks, 128},
    {"jpeg_write_pixels", kPixels, 256},
}};

using JpegKernels = std::array<u64, kJpegPhases.size()>;

// Adds two inputs: the upload, and the decoding. `files` and the plan's `table` are pinned.
void add_jpeg(LaunchList& list, const JpegPlan& plan, const JpegKernels& kernels, u64 files,
              u64 table, GpuPlace target);

}  // namespace rocal
