// Lays out the GPU's decoding of some JPEG files: each image's facts, memory and groups of threads.
#pragma once

#include <array>
#include <vector>

#include "cpu/file_reader.h"
#include "ops/jpeg_image.h"

namespace rocal {

// The lists of JpegWork, one for each way that steps divide an image.
enum JpegList { kChunks, kPairs, kPieceGroups, kImages, kLocators, kComponents, kBlocks, kPixels };
constexpr int kJpegLists = kPixels + 1;

class JpegPlan {
 public:
  JpegPlan(const EncodedSample* files, const DecodeSample* samples, int rows, Color color);

  // The rows that the GPU does not take.
  const std::vector<int>& host_rows() const { return host_rows_; }
  // The part of the batch's files that the GPU needs.
  std::pair<i64, i64> file_range() const { return {files_start_, files_end_}; }
  i64 scratch_bytes() const { return scratch_bytes_; }

  // The table for the GPU is every JpegImage, then every JpegProgress, then the lists.
  i64 table_bytes() const;
  void write_table(u8* table) const;
  // The offset and size in bytes of the JpegProgress.
  std::pair<i64, i64> progress_range() const;
  // Each list's offset in bytes, and its length.
  std::array<std::pair<i64, i64>, kJpegLists> lists() const;

  // The rows that the GPU gave up on.
  std::vector<int> failed_rows(const JpegProgress* progress) const;

 private:
  void add_image(const EncodedSample& file, const DecodeSample& sample, Color color);
  void add_work(JpegList list, i64 parts, u32 first_part = 0);
  i64 reserve(i64 bytes);

  std::vector<int> host_rows_, gpu_rows_;
  std::vector<JpegImage> images_;
  std::vector<JpegProgress> progress_;
  std::array<std::vector<JpegWork>, kJpegLists> lists_;
  i64 files_start_ = 0, files_end_ = 0, scratch_bytes_ = 0;
};

}  // namespace rocal
