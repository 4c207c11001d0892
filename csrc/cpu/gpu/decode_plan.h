// Divides a batch's files among the GPU's decoders, and launches their kernels.
#pragma once

#include "cpu/gpu/decoder_share.h"

namespace rocal {

// The decoder that takes a file, as an index into kGpuDecoders. Only the file's header is
// consulted.
struct DecoderChoice {
  int decoder;
  Estimate estimate;
};
std::optional<DecoderChoice> choose_decoder(const ImageFile& file);

// For each decoder that is in use, its kernels' handles.
using DecoderKernels = std::vector<std::vector<u64>>;

// Plans the decoding of one batch. Call its methods in the order in which they are declared. Files
// that no decoder takes are left to the host.
class DecodePlan {
 public:
  // The files that a slow decoder could take, with the time that each would need on the host and on
  // the GPU. Python chooses which of them to leave to the host.
  struct Offers {
    std::vector<int> rows;
    std::vector<float> host_seconds, gpu_seconds;
  };

  // The batch's files are in pinned memory. They and the table must outlive the plan and its
  // launches.
  explicit DecodePlan(const DecodeBatch& batch);
  DecodePlan(const DecodePlan&) = delete;

  Offers offers() const;
  // Gives each file to its decoder, except for the rows in `left_to_host`. Returns the size in
  // bytes of the table that the decoders need.
  i64 share_out(const std::vector<int>& left_to_host);

  // Provides the table's memory. Returns how many files must now be passed to `describe`, which may
  // be called on any thread.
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
