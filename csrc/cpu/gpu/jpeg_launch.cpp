#include "cpu/gpu/jpeg_launch.h"

namespace rocal {

void add_jpeg(LaunchList& list, const JpegPlan& plan, const JpegKernels& kernels, u64 files,
              u64 table, GpuPlace target) {
  const std::pair<i64, i64> range = plan.file_range(), progress = plan.progress_range();
  const i64 images = progress.second / sizeof(JpegProgress);
  const i64 file_bytes = range.second - range.first, table_bytes = plan.max_table_bytes(images);
  const GpuPlace files_there = list.reserve_workspace(file_bytes);
  const GpuPlace table_there = list.reserve_workspace(table_bytes);
  const GpuPlace scratch = list.reserve_workspace(plan.scratch_bytes());
  list.add_input([=](const GpuRun& run) {
    run.driver.copy(run.address(files_there), files + range.first, file_bytes, run.stream);
    run.driver.copy(run.address(table_there), table, table_bytes, run.stream);
  });
  list.add_input([=, splits = plan.splits()](const GpuRun& run) {
    const u64 there = run.address(table_there);
    for (size_t phase = 0; phase < kernels.size(); ++phase) {
      const auto [firsts, groups] = splits[kJpegPhases[phase].split];
      run.driver.launch(kernels[phase], groups, kJpegPhases[phase].threads, run.stream,
                        {there + firsts, u64(images), there, there + progress.first,
                         run.address(files_there), run.address(scratch), run.address(target)});
    }
    run.driver.copy(table + progress.first, there + progress.first, progress.second, run.stream);
  });
}

}  // namespace rocal
