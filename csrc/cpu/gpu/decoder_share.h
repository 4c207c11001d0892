// The files of a batch that one of the GPU's decoders takes, and its table for them.
//
// The table has three sections: a GpuImage for each file, a GpuProgress for each file, and then,
// for each split, the number of each image's first group of threads.
#pragma once

#include "cpu/gpu/decoders/gpu_decoder.h"
#include "cpu/gpu/launch_list.h"

namespace rocal {

// Some files in one buffer, and the pixels that are wanted from each.
struct DecodeBatch {
  const u8* buffer;
  const EncodedSample* files;
  const DecodeSample* samples;
  int rows;
  PixelType type;

  ImageFile operator[](int row) const {
    return {{buffer + files[row].offset, files[row].size}, files[row].header, samples[row], type};
  }
};

// Call its methods in the order in which they are declared.
class DecoderShare {
 public:
  // Where the kernels find things on the GPU.
  struct Addresses {
    u64 files, table, scratch, target;
  };

  DecoderShare(const GpuDecoder& decoder, const DecodeBatch& batch)
      : decoder_(decoder), batch_(batch) {}

  void add(int row, Estimate estimate) {
    rows_.push_back(row), estimated_bytes_ += estimate.scratch_bytes;
  }
  const std::vector<int>& rows() const { return rows_; }
  bool is_slow() const { return decoder_.is_slow; }

  i64 table_bytes() const { return divide_up<i64>(firsts_offset(kMaxSplits), 16) * 16; }
  // `table` is pinned. The GPU will have the batch's buffer from `files_start` on.
  void use_table(u8* table, i64 files_start);
  const u8* table() const { return table_; }

  // For a slow decoder: describes one of its files, on any thread. It may turn the file down.
  void describe(int index);
  std::vector<int> turned_down() const;

  // Adds each image's details to the list's tables. Returns how much scratch memory the images
  // need.
  i64 reserve(LaunchList& list);

  // The thread that runs the list calls these two, so that they cost the planning thread nothing.
  void finish_table();
  void queue(const GpuRun& run, const std::vector<u64>& kernels, Addresses there) const;

  // Once the kernels have run: the rows that they have given up on.
  std::vector<int> failed_rows() const;

 private:
  i64 progress_offset() const { return rows_.size() * decoder_.image_bytes; }
  i64 firsts_offset(int split) const {
    return progress_offset() + rows_.size() * (decoder_.progress_bytes + split * sizeof(u32));
  }
  GpuImage& image(int i) const {
    return *reinterpret_cast<GpuImage*>(table_ + i * decoder_.image_bytes);
  }
  GpuProgress& progress(int i) const {
    return *reinterpret_cast<GpuProgress*>(table_ + progress_offset() +
                                           i * decoder_.progress_bytes);
  }
  void clear_table();

  const GpuDecoder& decoder_;
  const DecodeBatch batch_;
  std::vector<int> rows_;
  std::vector<std::optional<Needs>> needs_;  // Nothing for a file that it has turned down.
  u8* table_ = nullptr;
  i64 files_start_ = 0, estimated_bytes_ = 0;
  std::array<u32, kMaxSplits> groups_{};
};

}  // namespace rocal
