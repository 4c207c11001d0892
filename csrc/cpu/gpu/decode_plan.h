// Shares out a batch's files among the GPU's decoders, and launches those.
//
// It is used in the order of its methods. Whatever it does not take is left to the host.
#pragma once

#include "cpu/gpu/decoders/gpu_decoder.h"
#include "cpu/gpu/launch_list.h"

namespace rocal {

// Some files that lie in one buffer, and the pixels that are wanted of each.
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

// The number in kGpuDecoders of the one that takes a file, going by its header.
struct DecoderChoice {
  int decoder;
  Estimate estimate;
};
std::optional<DecoderChoice> choose_decoder(const ImageFile& file);

// For each decoder that is in use, its kernels' handles.
using DecoderKernels = std::vector<std::vector<u64>>;

class DecodePlan {
 public:
  // The files that a slow decoder takes, which the host might do as well.
  struct Offers {
    std::vector<int> rows;
    std::vector<float> host_seconds, gpu_seconds;
  };

  // The batch's memory is pinned, and must outlive the plan and the launches. So must the table.
  explicit DecodePlan(const DecodeBatch& batch);
  DecodePlan(const DecodePlan&) = delete;

  const Offers& offers() const { return offers_; }
  void leave_to_host(const std::vector<int>& rows);

  // For each decoder, the table has every image, every progress, and for each split the number of
  // each image's first group of threads.
  i64 table_bytes() const;
  // Describes the files that are quick to describe. Returns how many others there are.
  int start_table(u8* table);
  // Describes one of those others, on any thread.
  void describe_slow(int number);

  std::vector<int> host_rows() const;
  std::vector<int> decoders_in_use() const;
  // Adds two inputs: the upload, and the decoding. The plan must outlive the list's runs.
  void add_launches(LaunchList& list, const DecoderKernels& kernels, GpuPlace target);

  // Once the launches have run: the rows that the GPU has given up on.
  std::vector<int> failed_rows() const;

 private:
  // One decoder's files, and its part of the table.
  struct Share {
    const GpuDecoder* decoder;
    std::vector<int> rows;
    std::vector<std::optional<Needs>> needs;  // Nothing for a file that it has turned down.
    u8* table;

    i64 progress_offset() const { return rows.size() * decoder->image_bytes; }
    i64 firsts_offset(int split) const {
      return progress_offset() + rows.size() * (decoder->progress_bytes + split * sizeof(u32));
    }
    i64 table_bytes() const { return divide_up<i64>(firsts_offset(kMostSplits), 16) * 16; }
    GpuImage& image(int i) const {
      return *reinterpret_cast<GpuImage*>(table + i * decoder->image_bytes);
    }
    GpuProgress& progress(int i) const {
      return *reinterpret_cast<GpuProgress*>(table + progress_offset() +
                                             i * decoder->progress_bytes);
    }
  };

  void describe(Share& share, int index) const;
  std::array<u32, kMostSplits> lay_out(const Share& share, LaunchList& list,
                                       i64& scratch_bytes) const;

  const DecodeBatch batch_;
  std::array<Share, kGpuDecoders.size()> shares_;
  std::vector<int> host_rows_;
  Offers offers_;
  std::vector<std::pair<Share*, int>> slow_;
  u8* table_ = nullptr;
  i64 files_start_ = 0, files_end_ = 0;  // The range of the buffer that is uploaded.
};

}  // namespace rocal
