// Lays out the GPU's decoding of some JPEG files: each image's facts, memory and groups of threads.
#pragma once

#include <array>
#include <vector>

#include "cpu/codecs/image_header.h"
#include "ops/jpeg_image.h"

namespace rocal {

// The ways in which phases share out an image among groups of threads.
enum JpegSplit { kChunks, kPairs, kPieceGroups, kImages, kLocators, kComponents, kBlocks, kPixels };
constexpr int kJpegSplits = kPixels + 1;

class JpegPlan {
 public:
  // Enough for the table of this many rows.
  static i64 max_table_bytes(int rows);

  // Writes the table for the GPU: every JpegImage, every JpegProgress, and for each split the
  // number of each image's first group. The table must outlive the plan.
  JpegPlan(const EncodedSample* files, const DecodeSample* samples, int rows, Color color,
           u8* table);

  // The rows that the GPU does not take.
  const std::vector<int>& host_rows() const { return host_rows_; }
  // The range of the batch's files that the GPU needs.
  std::pair<i64, i64> file_range() const { return {files_start_, files_end_}; }
  i64 scratch_bytes() const { return scratch_bytes_; }
  // The offset and size in bytes of the JpegProgress.
  std::pair<i64, i64> progress_range() const;
  // For each split, the offset in bytes of its numbers, and its groups in all.
  std::array<std::pair<i64, u32>, kJpegSplits> splits() const;

  // Once the JpegProgress is back in the table: the rows that the GPU gave up on.
  std::vector<int> failed_rows() const;

 private:
  void add_image(int index, const EncodedSample& file, const DecodeSample& sample, Color color);
  i64 reserve(i64 bytes);

  std::vector<int> host_rows_, gpu_rows_;
  JpegImage* images_;
  JpegProgress* progress_;
  u32* first_groups_;
  std::array<u32, kJpegSplits> groups_{};
  i64 files_start_ = 0, files_end_ = 0, scratch_bytes_ = 0;
};

}  // namespace rocal
