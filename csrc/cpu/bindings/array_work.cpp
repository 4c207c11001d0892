// Runs a batch's array kernels as one job. Each thread takes one sample through all of them.
#include "cpu/arrays/run_arrays.h"
#include "cpu/bindings/bindings.h"
#include "cpu/runtime/scratch.h"

namespace rocal {
namespace {

// A kernel, its table, and for the target and each source whether it lies in scratch memory.
using ArrayTask = std::tuple<ArrayKernel, Table<i64>, std::array<bool, 1 + kMaxSources>>;

// A thread's scratch memory holds the arrays that pass between tasks and, from `work_start` on, the
// kernels' working memory.
std::unique_ptr<JobHandle> run_array_tasks(std::vector<ArrayTask> tasks, i64 work_start,
                                           i64 scratch_bytes, py::object owned) {
  struct Task {
    ArrayKernel kernel;
    const i64* table;
    i64 row_length;
    std::array<bool, 1 + kMaxSources> in_scratch;
  };
  std::vector<Task> listed;
  for (const auto& [kernel, table, in_scratch] : tasks) {
    listed.push_back({kernel, table.data(), table.shape(1), in_scratch});
  }
  auto work = [=](int row) {
    thread_local Scratch memory;
    const u64 start = reinterpret_cast<u64>(memory.take(scratch_bytes + 63));
    const u64 scratch = divide_up<u64>(start, 64) * 64;
    for (const Task& task : listed) {
      if (&task != listed.data()) SpanLog::next_task();
      u64 bases[1 + kMaxSources];
      for (int i = 0; i <= kMaxSources; ++i) bases[i] = task.in_scratch[i] ? scratch : 0;
      run_array_kernel(task.kernel, task.table + row * task.row_length, bases,
                       reinterpret_cast<u8*>(scratch + work_start));
    }
  };
  return std::make_unique<JobHandle>(std::get<1>(tasks.at(0)).shape(0), work,
                                     py::make_tuple(tasks, owned));
}

// Simplifies each sample's walk in place. `walks` is [samples, axes, the fields of a WalkAxis].
void simplify_walks(Table<i64> walks) {
  for (i64 row = 0; row < walks.shape(0); ++row) {
    simplify_walk(reinterpret_cast<WalkAxis*>(walks.mutable_data(row)), walks.shape(1));
  }
}

}  // namespace

void bind_array_work(py::module_& module) {
#define ROCAL_KERNEL_ID(name) .value(#name, ArrayKernel::name)
  py::enum_<ArrayKernel>(module, "ArrayKernel") ROCAL_FOR_EACH_ARRAY_KERNEL(ROCAL_KERNEL_ID);
#define ROCAL_TYPE_NAME(name, Stored) #name,
  module.attr("NUMBER_TYPES") =
      std::vector<std::string>{ROCAL_FOR_EACH_NUMBER_TYPE(ROCAL_TYPE_NAME)};
  module.def("run_array_tasks", run_array_tasks);
  module.def("simplify_walks", simplify_walks);
}

}  // namespace rocal
