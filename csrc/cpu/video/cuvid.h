// The part of NVIDIA's libnvcuvid that rocal calls. The library comes with the driver and its
// headers do not, so the layouts are stated here. Fields that rocal leaves at 0 have no names.
#pragma once

#include <cstddef>

#include "ops/portable.h"

namespace rocal::cuvid {

using Handle = void*;

enum Codec { kH264 = 4, kHevc = 8, kVp9 = 10, kAv1 = 11 };
enum Status { kInProgress = 1, kSound = 2 };
constexpr int kChroma420 = 1;
constexpr int kNv12 = 0, kP016 = 1;
constexpr u64 kOnEngines = 4;
constexpr u64 kEndOfStream = 1, kEndOfPicture = 8;

struct Rectangle {
  i16 left, top, right, bottom;
};

struct Capabilities {  // CUVIDDECODECAPS
  int codec, chroma;
  u32 extra_bits, unused[3];
  u8 supported, engines;
  u16 output_formats;
  u32 max_width, max_height, max_macroblocks;
  u16 least_width, least_height;
  u32 more_unused[11];
};

struct Format {  // The start of CUVIDEOFORMAT
  int codec;
  u32 frame_rate[2];
  u8 progressive, extra_luma_bits, extra_chroma_bits, least_surfaces;
  u32 coded_width, coded_height;
  int left, top, right, bottom;  // What is shown of that.
  int chroma;
};

struct Picture {  // The start of CUVIDPICPARAMS
  int width_in_macroblocks, height_in_macroblocks;
  int surface, is_field;
  u32 unused[11];
  int is_intra;
};

struct Shown {  // The start of CUVIDPARSERDISPINFO
  int surface;
};

struct ParserSettings {  // CUVIDPARSERPARAMS
  int codec;
  u32 surfaces, clock_rate, error_threshold, display_delay, unused[5];
  void* context;
  int (*on_format)(void*, Format*);
  int (*on_picture)(void*, Picture*);
  int (*on_shown)(void*, Shown*);
  void* more_unused[8];
};

struct Packet {  // CUVIDSOURCEDATAPACKET
  u64 flags, size;
  const u8* data;
  i64 time;
};

struct DecoderSettings {  // CUVIDDECODECREATEINFO
  u64 width, height, surfaces;
  int codec, chroma;
  u64 flags, extra_bits, intra_only, max_width, max_height, unused;
  Rectangle shown;
  int output_format, deinterlacing;
  u64 output_width, output_height, output_surfaces;
  u64 more_unused[7];
};

struct NewSize {  // CUVIDRECONFIGUREDECODERINFO
  u32 width, height, output_width, output_height, surfaces, unused[12];
  Rectangle shown;
  u32 more_unused[13];
};

struct Mapping {  // CUVIDPROCPARAMS
  int progressive;
  u32 unused[13];
  u64 stream;
  u64 more_unused[25];
};

struct PictureStatus {  // CUVIDGETDECODESTATUS
  int status;
  u32 unused[47];
};

struct CopyOfRows {  // CUDA_MEMCPY2D, of CUDA's own driver
  struct Side {
    u64 left, top;
    int memory_type = 2;  // On the GPU.
    u64 on_host, address, array, row_bytes;
  };
  Side source, target;
  u64 bytes_in_a_row, rows;
};

// Each returns 0 if all is well.
struct Library {
  int (*capabilities)(Capabilities*);
  int (*create_parser)(Handle*, ParserSettings*);
  int (*parse)(Handle, Packet*);
  int (*destroy_parser)(Handle);
  int (*create_decoder)(Handle*, DecoderSettings*);
  int (*resize_decoder)(Handle, NewSize*);
  int (*destroy_decoder)(Handle);
  int (*decode)(Handle, Picture*);
  int (*status)(Handle, int, PictureStatus*);
  int (*map)(Handle, int, u64*, u32*, Mapping*);
  int (*unmap)(Handle, u64);
  int (*create_stream)(u64*, u32);
  int (*destroy_stream)(u64);
  int (*copy_rows)(const CopyOfRows*, u64);
};

// Null if the driver lacks any of it.
const Library* library();

// Throws BadSample, so that software takes over.
void check(int status, const char* what);

}  // namespace rocal::cuvid
