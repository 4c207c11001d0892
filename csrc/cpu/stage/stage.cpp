#include "cpu/stage/stage.h"

#include <algorithm>
#include <atomic>
#include <stdexcept>

#include "cpu/stage/byte_stage.h"
#include "cpu/stage/measure.h"
#ifdef __x86_64__
#include "cpu/stage/avx2.h"
#endif

namespace rocal {
namespace {

template <int kChannels, class Simd>
void run_rows(const StageCall& call) {
  const auto& [stage, sample, args, source, other, target] = call;
  std::vector<Stage::Step> steps;
  for (const Stage::Step& step : stage.steps) {
    if (applies(step, args)) steps.push_back(step);
  }
  std::vector<Statistics> statistics;
  const int width = sample.target_size[kX], channels = channel_count<kChannels>(stage.source);
  if (stage.measuring_arg != kNoArg) {
    statistics = Simd::apart([&] { return measure<kChannels, Simd>(call); });
  }
  AnyGather<kChannels, Simd> gather(call);
  if (run_on_bytes(call, gather, steps, statistics.data())) return;

  RowBuffer own(channels, width), others(channels, sample.count[kX]);
  Row whole = own.row();
  const Row content = {whole.values + sample.margin[kX], whole.plane, sample.count[kX]};
  const Row other_row = others.row();
  if (channels == 1) whole.plane = 0;  // A grey row stands for every channel of its target.
  const auto pad = [whole, channels, fill = args](int begin, int end) {
    for (int c = 0; c < channels; ++c) {
      std::fill(whole.channel(c).values + begin, whole.channel(c).values + end, fill[c]);
    }
  };
  for (int y = 0; y < sample.target_size[kY]; ++y) {
    const int i = y - sample.margin[kY];
    prefetch_row(stage.target, target + y * sample.target_row_bytes, sample.target_plane_bytes,
                 width);
    if (i >= 0 && i < sample.count[kY]) {
      gather(sample.first[kY] + i * sample.direction[kY], content);
      if (stage.paired) {
        load_pixels<kChannels, Simd>(stage.other, other + i * sample.other_row_bytes,
                                     sample.other_plane_bytes, other_row);
      }
      const RowPlace place = {i, sample.count[kY], 0, channels, statistics.data(), other_row};
      for (const Stage::Step& step : steps) apply_step<kChannels, Simd>(step, content, args, place);
      pad(0, sample.margin[kX]);
      pad(sample.margin[kX] + content.width, width);
    } else {
      pad(0, width);
    }
    store_pixels<kChannels, Simd>(stage.target, whole, target + y * sample.target_row_bytes,
                                  sample.target_plane_bytes);
  }
}

template <class Simd>
void run(const StageCall& call) {
  call.stage.source.channels == 3 ? Simd::apart([&] { run_rows<3, Simd>(call); })
                                  : Simd::apart([&] { run_rows<1, Simd>(call); });
}

struct Level {
  const char* name;
  void (*run)(const StageCall&);
};

std::vector<Level> supported_levels() {
  std::vector<Level> levels;
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl")) {
    levels.push_back({"avx512", run<Avx512Simd>});
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    levels.push_back({"avx2", run<Avx2Simd>});
  }
#endif
  levels.push_back({"portable", run<PortableSimd>});
  return levels;
}

// Never destroyed, because a worker may outlive the static destructors.
const std::vector<Level>& levels = *new std::vector<Level>(supported_levels());
std::atomic<const Level*> chosen_level = levels.data();

}  // namespace

void run_stage(const StageCall& call) {
  if (call.sample.target_size[kY]) chosen_level.load()->run(call);
}

std::vector<std::string> simd_levels() {
  std::vector<std::string> names;
  for (const Level& level : levels) names.push_back(level.name);
  return names;
}

std::string simd_level() { return chosen_level.load()->name; }

void set_simd_level(const std::string& name) {
  const auto found = std::find_if(levels.begin(), levels.end(),
                                  [&](const Level& level) { return name == level.name; });
  if (found == levels.end()) throw std::invalid_argument("this processor cannot run " + name);
  chosen_level = &*found;
}

}  // namespace rocal
