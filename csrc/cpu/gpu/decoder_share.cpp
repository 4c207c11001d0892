#include "cpu/gpu/decoder_share.h"

#include <cstring>
#include <utility>

namespace rocal {

void DecoderShare::use_table(u8* table, i64 files_start) {
  table_ = table, files_start_ = files_start;
  if (is_slow()) clear_table();
}

// The GPU read this memory last. Clearing it in one sweep claims it for the cache several times
// faster than scattered writes would.
void DecoderShare::clear_table() {
  std::memset(table_, 0, table_bytes());
  needs_.resize(rows_.size());
}

void DecoderShare::describe(int index) {
  const int row = rows_[index];
  image(index).file = batch_.files[row].offset - files_start_;
  try {
    Needs needs;
    if (decoder_.describe(batch_[row], image(index), progress(index), needs))
      needs_[index] = std::move(needs);
  } catch (const BadSample&) {
    // The host's decoder will find the same fault, and report it.
  }
}

std::vector<int> DecoderShare::turned_down() const {
  std::vector<int> rows;
  for (size_t i = 0; i < needs_.size(); ++i) {
    if (!needs_[i]) rows.push_back(rows_[i]);
  }
  return rows;
}

i64 DecoderShare::reserve(LaunchList& list) {
  if (!is_slow()) return estimated_bytes_;
  i64 bytes = 0;
  for (size_t i = 0; i < rows_.size(); ++i) {
    if (const std::optional<Needs>& needs = needs_[i]) {
      bytes += needs->scratch_bytes;
      image(i).details = list.add_table(needs->details.data(), needs->details.size()).first;
    }
  }
  return bytes;
}

void DecoderShare::finish_table() {
  if (!is_slow()) {
    clear_table();
    for (size_t i = 0; i < rows_.size(); ++i) describe(i);
  }
  i64 bytes = 0;
  for (size_t i = 0; i < rows_.size(); ++i) {
    for (int split = 0; split < kMaxSplits; ++split) {
      reinterpret_cast<u32*>(table_ + firsts_offset(split))[i] = groups_[split];
      if (needs_[i]) groups_[split] += needs_[i]->groups[split];
    }
    if (needs_[i]) image(i).scratch = std::exchange(bytes, bytes + needs_[i]->scratch_bytes);
  }
  if (!is_slow() && bytes > estimated_bytes_)
    throw GpuError("a decoder needs more memory than it said");
}

void DecoderShare::queue(const GpuRun& run, const std::vector<u64>& kernels,
                         Addresses there) const {
  const u64 progress = there.table + progress_offset();
  for (size_t i = 0; i < decoder_.phases.size(); ++i) {
    const Phase& phase = decoder_.phases[i];
    run.driver.launch(kernels.at(i), groups_[phase.split], phase.threads, run.stream,
                      {there.table + firsts_offset(phase.split), rows_.size(), there.table,
                       progress, there.files, run.device_tables, there.scratch, there.target});
  }
  run.driver.copy(reinterpret_cast<u64>(table_) + progress_offset(), progress,
                  firsts_offset(0) - progress_offset(), run.stream);
}

std::vector<int> DecoderShare::failed_rows() const {
  std::vector<int> rows;
  for (size_t i = 0; i < needs_.size(); ++i) {
    if ((progress(i).unfinished || progress(i).irregular) && needs_[i]) rows.push_back(rows_[i]);
  }
  return rows;
}

}  // namespace rocal
