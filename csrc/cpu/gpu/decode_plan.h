// Shares out a batch's files among the GPU's decoders, and launches those.
#pragma once

#include "cpu/gpu/decoder_share.h"

namespace rocal {

// The number in kGpuDecoders of the one that takes a file, going by its header.
struct DecoderChoice {
  int decoder;
  Estimate estimate;
};
std::optional<DecoderChoice> choose_decoder(const ImageFile& file);

// For each decoder that is in use, its kernels' handles.
using DecoderKernels = std::vector<std::vector<u64>>;

// It is used in the order of its methods. Whatever it does not take is left to the host.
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

  Offers offers() const;
  // Gives the decoders all files that they take but these. Returns the size of their tables.
  i64 share_out(const std::vector<int>& left_to_host);

  // Returns how many files must now be described, which any threads may do.
  int use_table(u8* table);
  void describe(int number) { slow_[number].first->describe(slow_[number].second); }

  std::vector<int> host_rows() const;
  std::vector<int> decoders_in_use() const;
  // Adds two inputs: the upload, and the decoding. The plan must outlive the list's runs.
  void add_launches(LaunchList& list, const DecoderKernels& kernels, GpuPlace target);

  // Once the launches have run: the rows that the GPU has given up on.
  std::vector<int> failed_rows() const;

 private:
  const DecodeBatch batch_;
  std::vector<std::optional<DecoderChoice>> choices_;  // By row.
  std::vector<DecoderShare> shares_;                   // By decoder.
  std::vector<int> host_rows_;
  std::vector<std::pair<DecoderShare*, int>> slow_;
  u8* table_ = nullptr;
  i64 table_bytes_ = 0;
  i64 files_start_ = 0, files_end_ = 0;  // The range of the buffer that is uploaded.
};

}  // namespace rocal
