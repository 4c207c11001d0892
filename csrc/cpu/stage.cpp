#include "cpu/stage.h"

#include <algorithm>
#include <atomic>
#include <stdexcept>

#include "cpu/columns.h"

namespace rocal {
namespace {

int element_bytes(ElementId id) {
  int bytes = 0;
  with_element(id, [&](auto element) { bytes = sizeof(typename decltype(element)::Stored); });
  return bytes;
}

// Makes a sample's rows by copying.
template <int kChannels>
class CopyGather {
 public:
  CopyGather(const Stage& stage, const StageSample& sample, const u8* source)
      : stage_(stage), sample_(sample) {
    const int leftmost = sample.first[kX] - (sample.direction[kX] < 0 ? sample.count[kX] - 1 : 0);
    const int interleaved = stage.source_planar ? 1 : kChannels;
    source_ = source + i64{leftmost} * interleaved * element_bytes(stage.source_element);
  }

  void operator()(int y, Row row) {
    const u8* const source = source_ + y * sample_.source_row_bytes;
    with_element(stage_.source_element, [&](auto element) {
      using Element = decltype(element);
      if (!stage_.source_planar) return load_row<Element, kChannels>(source, row);
      for (int c = 0; c < kChannels; ++c) {
        load_row<Element, 1>(source + c * sample_.source_plane_bytes, row.channel(c));
      }
    });
    if (sample_.direction[kX] > 0) return;
    for (int c = 0; c < kChannels; ++c) {
      std::reverse(row.channel(c).values, row.channel(c).values + row.width);
    }
  }

 private:
  const Stage& stage_;
  const StageSample& sample_;
  const u8* source_;
};

// Makes a sample's rows by resampling. Only the source columns that are needed are read.
template <int kChannels, class Columns>
class ResampleGather {
 public:
  ResampleGather(const Stage& stage, const StageSample& sample, const u8* source)
      : stage_(stage),
        sample_(sample),
        rows_(*stage.filter, stage.antialias, sample, kY),
        row_weights_(sample.taps[kY]),
        firsts_(divide_up(sample.count[kX], kColumnGroup) * kColumnGroup),
        column_weights_(firsts_.size() * sample.taps[kX]) {
    const AxisFilter columns(*stage.filter, stage.antialias, sample, kX);
    const int count = sample.count[kX], taps = sample.taps[kX];
    for (int x = 0; x < count; ++x) {
      const int lane = x % kColumnGroup;
      firsts_[x] = columns.weigh(sample.first[kX] + x * sample.direction[kX],
                                 &column_weights_[i64{x - lane} * taps + lane], kColumnGroup);
    }
    const int left = std::min(firsts_[0], firsts_[count - 1]);
    const int right = std::max(firsts_[0], firsts_[count - 1]) + taps;
    const int interleaved = stage.source_planar ? 1 : kChannels;
    for (int x = 0; x < count; ++x) firsts_[x] = (firsts_[x] - left) * interleaved;
    source_ = source + i64{left} * interleaved * element_bytes(stage.source_element);
    sums_.resize(i64{right - left} * interleaved + 1);  // The last RGB pixel's ignored neighbour.
  }

  void operator()(int y, Row row) {
    const int top = rows_.weigh(y, row_weights_.data(), 1);
    const bool interleaved = kChannels == 3 && !stage_.source_planar;
    for (int c = 0; c < (interleaved ? 1 : kChannels); ++c) {
      const u8* const source =
          source_ + top * sample_.source_row_bytes + c * sample_.source_plane_bytes;
      with_element(stage_.source_element, [&](auto element) {
        blend_rows<decltype(element)>(source, sample_.source_row_bytes, row_weights_.data(),
                                      sample_.taps[kY], sums_.data(), sums_.size() - 1);
      });
      const ColumnTaps taps = {firsts_.data(), column_weights_.data(), sample_.taps[kX]};
      if (interleaved) {
        Columns::blend_rgb(sums_.data(), taps, row);
      } else {
        blend_columns<1>(sums_.data(), taps, row.channel(c));
      }
    }
  }

 private:
  const Stage& stage_;
  const StageSample& sample_;
  const AxisFilter rows_;
  std::vector<float> row_weights_;
  std::vector<int> firsts_;
  std::vector<float> column_weights_;
  std::vector<float> sums_;
  const u8* source_;
};

template <int kChannels>
void store(const Stage& stage, const StageSample& sample, Row row, u8* target) {
  with_element(stage.target_element, [&](auto element) {
    using Element = decltype(element);
    if (!stage.target_planar) return store_row<Element, kChannels>(row, target);
    for (int c = 0; c < kChannels; ++c) {
      store_row<Element, 1>(row.channel(c), target + c * sample.target_plane_bytes);
    }
  });
}

template <int kChannels, class Gather>
void run_rows(const Stage& stage, const StageSample& sample, const float* args, Gather gather,
              u8* target) {
  const int width = sample.target_size[kX];
  const i64 plane = divide_up(width + kColumnGroup, 16) * 16;
  std::vector<float> values(plane * kChannels);
  const Row whole = {values.data(), plane, width};
  const Row content = {values.data() + sample.margin[kX], plane, sample.count[kX]};
  const auto pad = [&](int begin, int end) {
    for (int c = 0; c < kChannels; ++c) {
      std::fill(whole.channel(c).values + begin, whole.channel(c).values + end, args[c]);
    }
  };

  for (int y = 0; y < sample.target_size[kY]; ++y) {
    const int i = y - sample.margin[kY];
    if (i >= 0 && i < sample.count[kY]) {
      gather(sample.first[kY] + i * sample.direction[kY], content);
      for (const Stage::Step& step : stage.steps) {
        apply_step<kChannels>(step.id, content, args + step.first_arg);
      }
      pad(0, sample.margin[kX]);
      pad(sample.margin[kX] + content.width, width);
    } else {
      pad(0, width);
    }
    store<kChannels>(stage, sample, whole, target + y * sample.target_row_bytes);
  }
}

struct Call {
  const Stage& stage;
  const StageSample& sample;
  const float* args;
  const u8* source;
  u8* target;
};

template <int kChannels, class Columns>
void run_channels(const Call& call) {
  const auto& [stage, sample, args, source, target] = call;
  if (stage.filter) {
    run_rows<kChannels>(stage, sample, args,
                        ResampleGather<kChannels, Columns>(stage, sample, source), target);
  } else {
    run_rows<kChannels>(stage, sample, args, CopyGather<kChannels>(stage, sample, source), target);
  }
}

template <class Columns>
void run(const Call& call) {
  call.stage.channels == 1 ? run_channels<1, Columns>(call) : run_channels<3, Columns>(call);
}

// `flatten` inlines everything above into each of these, which compiles the one source once per
// instruction set. No code outside them can use an instruction that the processor may lack.
[[gnu::flatten]] void run_portable(const Call& call) { run<PortableColumns>(call); }
#ifdef __x86_64__
[[gnu::flatten, gnu::target("avx2,fma")]] void run_avx2(const Call& call) {
  run<Avx2Columns>(call);
}
[[gnu::flatten, gnu::target("avx2,fma,avx512f,avx512bw,avx512dq,avx512vl")]] void run_avx512(
    const Call& call) {
  run<Avx2Columns>(call);
}
#endif

struct Level {
  const char* name;
  void (*run)(const Call&);
};

std::vector<Level> supported_levels() {
  std::vector<Level> levels;
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl")) {
    levels.push_back({"avx512", run_avx512});
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    levels.push_back({"avx2", run_avx2});
  }
#endif
  levels.push_back({"portable", run_portable});
  return levels;
}

// Never destroyed, because a worker may outlive the static destructors.
const std::vector<Level>& levels = *new std::vector<Level>(supported_levels());
std::atomic<const Level*> chosen_level = levels.data();

}  // namespace

void run_stage(const Stage& stage, const StageSample& sample, const float* args, const u8* source,
               u8* target) {
  chosen_level.load()->run(
      {stage, sample, args, source + sample.source_offset, target + sample.target_offset});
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
