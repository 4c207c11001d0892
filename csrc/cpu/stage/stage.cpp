#include "cpu/stage/stage.h"

#include "cpu/stage/byte_stage.h"
#include "cpu/stage/measure.h"
#include "cpu/stage/padding.h"
#include "cpu/stage/simd_levels.h"

namespace rocal {
namespace {

// For a sample without padding.
template <int kChannels, class Simd>
void run_rows(const StageCall& call) {
  const auto& [stage, sample, args, source, other, target] = call;
  std::vector<Stage::Step> steps;
  for (const Stage::Step& step : stage.steps) {
    if (applies(step, args)) steps.push_back(step);
  }
  std::vector<Statistics> statistics;
  const int width = sample.count[kX], channels = channel_count<kChannels>(stage.source);
  if (stage.measuring_arg != kNoArg) {
    statistics = Simd::apart([&] { return measure<kChannels, Simd>(call); });
  }
  AnyGather<kChannels, Simd> gather(call);
  if (run_on_bytes(call, gather, steps, statistics.data())) return;

  RowBuffer own(channels, width), others(channels, width);
  const Row row = own.row(), other_row = others.row();
  for (int y = 0; y < sample.count[kY]; ++y) {
    prefetch_row(stage.target, target_row(call, 0, y), sample.target_plane_bytes, width);
    gather(sample.first[kY] + y * sample.direction[kY], row);
    if (stage.paired) {
      load_pixels<kChannels, Simd>(stage.other, other + y * sample.other_row_bytes,
                                   sample.other_plane_bytes, other_row);
    }
    const RowPlace place = {y, sample.count[kY], 0, channels, statistics.data(), other_row};
    for (const Stage::Step& step : steps) apply_step<kChannels, Simd>(step, row, args, place);
    // A grey row stands for every channel of its target.
    store_pixels<kChannels, Simd>(stage.target, {row.values, channels == 1 ? 0 : row.plane, width},
                                  target_row(call, 0, y), sample.target_plane_bytes);
  }
}

template <class Simd>
void run(const StageCall& call) {
  call.stage.source.channels == 3 ? Simd::apart([&] { run_rows<3, Simd>(call); })
                                  : Simd::apart([&] { run_rows<1, Simd>(call); });
}

}  // namespace

void run_stage(const StageCall& call) {
  if (!call.sample.target_size[kY] || !call.sample.target_size[kX]) return;
  write_padding(call);
  if (!call.sample.count[kY] || !call.sample.count[kX]) return;
  StageSample inner = call.sample;
  u8* const target =
      target_row(call, 0, inner.margin[kY]) + inner.margin[kX] * column_bytes(call.stage.target);
  for (const int axis : {kY, kX}) {
    inner.margin[axis] = 0, inner.target_size[axis] = inner.count[axis];
  }
  const StageCall unpadded = {call.stage, inner, call.args, call.source, call.other, target};
  with_simd_level([&](auto simd) { run<decltype(simd)>(unpadded); });
}

}  // namespace rocal
