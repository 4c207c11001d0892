#include "cpu/gpu/decode_plan.h"

#include <algorithm>

namespace rocal {
namespace {

// Adds each share's rows to `rows`. The result is sorted, so that neighbouring images that the host
// decodes can be uploaded in one copy.
std::vector<int> merged(std::vector<int> rows, const std::vector<DecoderShare>& shares,
                        std::vector<int> (DecoderShare::*rows_of)() const) {
  for (const DecoderShare& share : shares) {
    const std::vector<int> own = (share.*rows_of)();
    rows.insert(rows.end(), own.begin(), own.end());
  }
  std::sort(rows.begin(), rows.end());
  return rows;
}

u64 address_of(const u8* pinned) { return reinterpret_cast<u64>(pinned); }

}  // namespace

std::optional<DecoderChoice> choose_decoder(const ImageFile& file) {
  for (size_t decoder = 0; decoder < kGpuDecoders.size(); ++decoder) {
    if (const auto estimate = kGpuDecoders[decoder]->estimate(file)) {
      return {{int(decoder), *estimate}};
    }
  }
  return {};
}

DecodePlan::DecodePlan(const DecodeBatch& batch) : batch_(batch) {
  for (const GpuDecoder* decoder : kGpuDecoders) shares_.emplace_back(*decoder, batch);
  choices_.reserve(batch.rows);
  for (int row = 0; row < batch.rows; ++row) choices_.push_back(choose_decoder(batch[row]));
}

DecodePlan::Offers DecodePlan::offers() const {
  Offers offers;
  for (int row = 0; row < batch_.rows; ++row) {
    if (const auto& choice = choices_[row]; choice && shares_[choice->decoder].is_slow()) {
      offers.rows.push_back(row);
      offers.host_seconds.push_back(choice->estimate.host_seconds);
      offers.gpu_seconds.push_back(choice->estimate.gpu_seconds);
    }
  }
  return offers;
}

i64 DecodePlan::share_out(const std::vector<int>& left_to_host) {
  for (const int row : left_to_host) choices_.at(row).reset();
  for (int row = 0; row < batch_.rows; ++row) {
    if (!choices_[row]) {
      host_rows_.push_back(row);
      continue;
    }
    shares_[choices_[row]->decoder].add(row, choices_[row]->estimate);
    const EncodedSample& file = batch_.files[row];
    const i64 start = file.offset / kFileAlignment * kFileAlignment;
    files_start_ = files_end_ ? lesser(files_start_, start) : start;
    files_end_ =
        greater(files_end_, divide_up(file.offset + file.size, kFileAlignment) * kFileAlignment);
  }
  for (const DecoderShare& share : shares_) table_bytes_ += share.table_bytes();
  return table_bytes_;
}

int DecodePlan::use_table(u8* table) {
  table_ = table;
  for (DecoderShare& share : shares_) {
    share.use_table(table, files_start_);
    table += share.table_bytes();
    for (size_t i = 0; share.is_slow() && i < share.rows().size(); ++i)
      slow_.push_back({&share, i});
  }
  return slow_.size();
}

std::vector<int> DecodePlan::host_rows() const {
  return merged(host_rows_, shares_, &DecoderShare::turned_down);
}

std::vector<int> DecodePlan::decoders_in_use() const {
  std::vector<int> decoders;
  for (size_t i = 0; i < shares_.size(); ++i) {
    if (shares_[i].rows().size() > shares_[i].turned_down().size()) decoders.push_back(i);
  }
  return decoders;
}

void DecodePlan::add_launches(LaunchList& list, const DecoderKernels& kernels, GpuPlace target) {
  const std::vector<int> in_use = decoders_in_use();
  i64 scratch_bytes = 0;  // The decoders run one after another, so they share that memory.
  for (const int decoder : in_use)
    scratch_bytes = greater(scratch_bytes, shares_[decoder].reserve(list));
  const i64 file_bytes = files_end_ - files_start_;
  const GpuPlace files = list.reserve_workspace(file_bytes),
                 table = list.reserve_workspace(table_bytes_);
  const GpuPlace scratch = list.reserve_workspace(scratch_bytes);

  list.add_input([=](const GpuRun& run) {
    run.driver.copy(run.address(files), address_of(batch_.buffer + files_start_), file_bytes,
                    run.stream);
    for (const int decoder : in_use) shares_[decoder].finish_table();
    run.driver.copy(run.address(table), address_of(table_), table_bytes_, run.stream);
  });
  list.add_input([=](const GpuRun& run) {
    for (size_t i = 0; i < in_use.size(); ++i) {
      const DecoderShare& share = shares_[in_use[i]];
      const u64 own_table = run.address(table) + (share.table() - table_);
      share.queue(run, kernels.at(i),
                  {run.address(files), own_table, run.address(scratch), run.address(target)});
    }
  });
}

std::vector<int> DecodePlan::failed_rows() const {
  return merged({}, shares_, &DecoderShare::failed_rows);
}

}  // namespace rocal
