// A cache of source offsets. A warp without arguments, such as fish_eye, picks the same pixels from
// every image of one size. So a thread that meets the same size twice in a row keeps the offsets.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "cpu/stage/stage.h"

namespace rocal {

class WarpMemory {
 public:
  // The thread's memory, made ready for this sample. Null if the sample should not use it.
  static WarpMemory* of(const StageCall& call) {
    const StageSample& sample = call.sample;
    const i64 pixels = i64{sample.count[kY]} * sample.count[kX];
    if (takes_arguments(call.stage.gather.map) || pixels > kMaxPixels) return nullptr;
    const Key key = {i64(call.stage.gather.map),
                     call.stage.source.channels,
                     sample.source_row_bytes,
                     sample.source_size[kY],
                     sample.source_size[kX],
                     sample.first[kY],
                     sample.first[kX],
                     sample.direction[kY],
                     sample.direction[kX],
                     sample.count[kY],
                     sample.count[kX]};
    thread_local WarpMemory memory;
    if (key != memory.key_) {
      memory.key_ = key;
      memory.known_.clear();
      return nullptr;
    }
    memory.known_.resize(sample.count[kY]);
    memory.offsets_.resize(pixels);
    return &memory;
  }

  // The offsets for the target's row `y`, or null if they have not been kept yet.
  const int* find(int y) const { return known_[y] ? &offsets_[y * width()] : nullptr; }

  void keep(int y, const int* offsets) {
    std::copy_n(offsets, width(), &offsets_[y * width()]);
    known_[y] = true;
  }

 private:
  static constexpr i64 kMaxPixels = 1 << 20;  // 4 MiB for each thread.
  using Key = std::array<i64, 11>;

  i64 width() const { return key_.back(); }

  Key key_ = {};
  std::vector<bool> known_;
  std::vector<int> offsets_;
};

}  // namespace rocal
