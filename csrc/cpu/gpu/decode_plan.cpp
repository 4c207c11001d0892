#include "cpu/gpu/decode_plan.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace rocal {

std::optional<DecoderChoice> choose_decoder(const ImageFile& file) {
  for (size_t decoder = 0; decoder < kGpuDecoders.size(); ++decoder) {
    if (const auto estimate = kGpuDecoders[decoder]->estimate(file))
      return {{int(decoder), *estimate}};
  }
  return {};
}

DecodePlan::DecodePlan(const DecodeBatch& batch) : batch_(batch) {
  for (size_t i = 0; i < shares_.size(); ++i) shares_[i].decoder = kGpuDecoders[i];
  for (int row = 0; row < batch.rows; ++row) {
    const std::optional<DecoderChoice> choice = choose_decoder(batch[row]);
    (choice ? shares_[choice->decoder].rows : host_rows_).push_back(row);
    if (choice && kGpuDecoders[choice->decoder]->is_slow) {
      offers_.rows.push_back(row);
      offers_.host_seconds.push_back(choice->estimate.host_seconds);
      offers_.gpu_seconds.push_back(choice->estimate.gpu_seconds);
    }
  }
}

void DecodePlan::leave_to_host(const std::vector<int>& rows) {
  std::vector<bool> is_left(batch_.rows);
  for (const int row : rows) is_left.at(row) = true;
  for (Share& share : shares_) {
    const auto left = std::stable_partition(share.rows.begin(), share.rows.end(),
                                            [&](int row) { return !is_left[row]; });
    host_rows_.insert(host_rows_.end(), left, share.rows.end());
    share.rows.erase(left, share.rows.end());
  }
}

i64 DecodePlan::table_bytes() const {
  i64 bytes = 0;
  for (const Share& share : shares_) bytes += share.table_bytes();
  return bytes;
}

int DecodePlan::start_table(u8* table) {
  // The GPU read this memory last. Clearing it in one sweep claims it for the cache several times
  // faster than the scattered writes below would.
  std::memset(table_ = table, 0, table_bytes());
  for (const Share& share : shares_) {
    for (const int row : share.rows) {
      const EncodedSample& file = batch_.files[row];
      const i64 start = file.offset / kFileAlignment * kFileAlignment;
      files_start_ = files_end_ ? lesser(files_start_, start) : start;
      files_end_ =
          greater(files_end_, divide_up(file.offset + file.size, kFileAlignment) * kFileAlignment);
    }
  }
  for (Share& share : shares_) {
    share.table = table, table += share.table_bytes();
    share.needs.resize(share.rows.size());
    for (size_t i = 0; i < share.rows.size(); ++i) {
      share.decoder->is_slow ? slow_.push_back({&share, i}) : describe(share, i);
    }
  }
  return slow_.size();
}

void DecodePlan::describe_slow(int number) { describe(*slow_[number].first, slow_[number].second); }

void DecodePlan::describe(Share& share, int index) const {
  const int row = share.rows[index];
  share.image(index).file = batch_.files[row].offset - files_start_;
  try {
    Needs needs;
    if (share.decoder->describe(batch_[row], share.image(index), share.progress(index), needs)) {
      share.needs[index] = std::move(needs);
    }
  } catch (const BadSample&) {
    // The host's decoder will find the same fault, and report it.
  }
}

std::vector<int> DecodePlan::host_rows() const {
  std::vector<int> rows = host_rows_;
  for (const Share& share : shares_) {
    for (size_t i = 0; i < share.rows.size(); ++i) {
      if (!share.needs[i]) rows.push_back(share.rows[i]);
    }
  }
  std::sort(rows.begin(), rows.end());
  return rows;
}

std::vector<int> DecodePlan::decoders_in_use() const {
  std::vector<int> decoders;
  for (size_t i = 0; i < shares_.size(); ++i) {
    const auto& needs = shares_[i].needs;
    if (std::any_of(needs.begin(), needs.end(), [](const auto& own) { return own.has_value(); })) {
      decoders.push_back(i);
    }
  }
  return decoders;
}

// Gives each image its memory and its groups of threads. Returns how many groups each split has.
std::array<u32, kMostSplits> DecodePlan::lay_out(const Share& share, LaunchList& list,
                                                 i64& scratch_bytes) const {
  std::array<u32, kMostSplits> groups{};
  for (size_t i = 0; i < share.rows.size(); ++i) {
    const std::optional<Needs>& needs = share.needs[i];
    for (int split = 0; split < kMostSplits; ++split) {
      reinterpret_cast<u32*>(share.table + share.firsts_offset(split))[i] = groups[split];
      if (needs) groups[split] += needs->groups[split];
    }
    if (!needs) continue;
    share.image(i).scratch = std::exchange(scratch_bytes, scratch_bytes + needs->scratch_bytes);
    if (needs->details.empty()) continue;
    share.image(i).details = list.add_table(needs->details.data(), needs->details.size()).first;
  }
  return groups;
}

void DecodePlan::add_launches(LaunchList& list, const DecoderKernels& kernels, GpuPlace target) {
  const std::vector<int> in_use = decoders_in_use();
  std::vector<std::array<u32, kMostSplits>> groups;
  i64 most_scratch_bytes = 0;  // The decoders run one after another, so they share that memory.
  for (const int decoder : in_use) {
    i64 scratch_bytes = 0;
    groups.push_back(lay_out(shares_[decoder], list, scratch_bytes));
    most_scratch_bytes = greater(most_scratch_bytes, scratch_bytes);
  }
  const GpuPlace files = list.reserve_workspace(files_end_ - files_start_);
  const GpuPlace table = list.reserve_workspace(table_bytes());
  const GpuPlace scratch = list.reserve_workspace(most_scratch_bytes);
  const auto address = [](const u8* pinned) { return reinterpret_cast<u64>(pinned); };

  list.add_input([=](const GpuRun& run) {
    run.driver.copy(run.address(files), address(batch_.buffer + files_start_),
                    files_end_ - files_start_, run.stream);
    run.driver.copy(run.address(table), address(table_), table_bytes(), run.stream);
  });
  list.add_input([=](const GpuRun& run) {
    for (size_t n = 0; n < in_use.size(); ++n) {
      const Share& share = shares_[in_use[n]];
      const u64 there = run.address(table) + (share.table - table_),
                progress = share.progress_offset();
      for (size_t i = 0; i < share.decoder->phases.size(); ++i) {
        const Phase& phase = share.decoder->phases[i];
        run.driver.launch(
            kernels.at(n).at(i), groups[n][phase.split], phase.threads, run.stream,
            {there + share.firsts_offset(phase.split), share.rows.size(), there, there + progress,
             run.address(files), run.device_tables, run.address(scratch), run.address(target)});
      }
      run.driver.copy(address(share.table) + progress, there + progress,
                      share.firsts_offset(0) - progress, run.stream);
    }
  });
}

std::vector<int> DecodePlan::failed_rows() const {
  std::vector<int> rows;
  for (const Share& share : shares_) {
    for (size_t i = 0; i < share.rows.size(); ++i) {
      const GpuProgress& progress = share.progress(i);
      if (share.needs[i] && (progress.unfinished || progress.irregular))
        rows.push_back(share.rows[i]);
    }
  }
  std::sort(rows.begin(), rows.end());
  return rows;
}

}  // namespace rocal
