#include "cpu/gpu/stage_launch.h"

#include <algorithm>
#include <cmath>

#include "ops/statistics.h"

namespace rocal {
namespace {

// As in csrc/hip.
constexpr int kThreads = 256, kThreadsToMeasure = 512, kRowsInATile = 8;
constexpr int kPixelsPerBlock = 16 * kThreads;  // For the kernels that do not work in tiles.
// Every sample gets the same number of blocks. In a very uneven batch the largest samples take
// several turns, rather than having the others' idle blocks swamp the GPU.
constexpr double kMaxBlocksOverMean = 16;

class StageLaunch : public Launch {
 public:
  StageLaunch(LaunchList& list, const GpuStage& stage, std::vector<StageTables> parts)
      : stage_(stage), parts_(std::move(parts)) {
    i64 rows = 0, tap_words = 0;
    for (const StageTables& part : parts_) rows += part.rows, tap_words += part.tap_words;
    samples_ = list.reserve_table(rows * sizeof(StageSample));
    args_ = list.reserve_table(rows * stage.arg_count * sizeof(float));
    if (stage.weigh_taps) taps_ = list.reserve_workspace(tap_words * sizeof(float));
    if (stage.measure) {
      statistics_ = list.reserve_workspace(rows * stage.channels * sizeof(Statistics));
    }
  }

  // Joins the parts' tables, with offsets that all count from the workspace. It leaves out the
  // samples that took another branch.
  void write_tables(const GpuRun& run) override {
    auto* const samples = reinterpret_cast<StageSample*>(run.host_tables + samples_.first);
    auto* const args = reinterpret_cast<float*>(run.host_tables + args_.first);
    const auto shift = [&](GpuPlace place) { return i64(run.address(place) - run.workspace); };
    i64 first_tap = 0;
    rows_ = 0;
    for (const StageTables& part : parts_) {
      for (i64 row = 0; row < part.rows; ++row) {
        if (!part.samples[row].target_size[kY] || !part.samples[row].target_size[kX]) continue;
        StageSample& sample = samples[rows_] = part.samples[row];
        sample.source_offset += shift(part.sources[sample.source_branch]);
        if (!part.others.empty()) sample.other_offset += shift(part.others[sample.other_branch]);
        sample.target_offset += shift(part.target);
        sample.taps_offset += first_tap;
        std::copy_n(part.args + row * stage_.arg_count, stage_.arg_count,
                    args + rows_++ * stage_.arg_count);
      }
      first_tap += part.tap_words;
    }
    blocks_ = rows_ ? blocks_per_sample(samples) : 0;
  }

  void queue(const GpuRun& run) override {
    const u64 samples = run.address(samples_), taps = run.address(taps_), base = run.workspace;
    const auto launch = [&](u64 kernel, u32 blocks, u32 threads) {
      run.driver.launch(
          kernel, rows_ * blocks, threads, run.stream,
          {samples, run.address(args_), base, base, base, run.address(statistics_), blocks, taps});
    };
    if (stage_.measure) {
      launch(stage_.measure, stage_.summarise_channels ? stage_.channels : 1, kThreadsToMeasure);
    }
    if (stage_.summarise_channels) launch(stage_.summarise_channels, 1, 1);
    if (stage_.weigh_taps) {
      run.driver.launch(stage_.weigh_taps, 2 * rows_, kThreads, run.stream, {samples, taps});
    }
    launch(stage_.kernel, blocks_, kThreads);
  }

 private:
  // Kernels stride over their work, so any number gives the same result.
  u32 blocks_per_sample(const StageSample* samples) const {
    i64 most = 0, total = 0;
    for (u32 row = 0; row < rows_; ++row) {
      const i64 height = samples[row].target_size[kY], width = samples[row].target_size[kX];
      const i64 needed =
          stage_.in_tiles
              ? divide_up<i64>(height, kRowsInATile) * divide_up<i64>(width, kThreads)
              : divide_up<i64>(height * width * stage_.threads_per_pixel, kPixelsPerBlock);
      most = std::max(most, needed), total += needed;
    }
    return std::min<double>(most, std::ceil(kMaxBlocksOverMean * total / rows_));
  }

  const GpuStage stage_;
  const std::vector<StageTables> parts_;
  GpuPlace samples_, args_, taps_, statistics_;
  u32 rows_ = 0, blocks_ = 0;
};

}  // namespace

void add_stages(LaunchList& list, const GpuStage& stage, std::vector<StageTables> parts) {
  list.add_stage(std::make_unique<StageLaunch>(list, stage, std::move(parts)));
}

}  // namespace rocal
