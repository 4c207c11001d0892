#include "cpu/gpu/launch_list.h"

#include <cstring>
#include <deque>

#include "cpu/runtime/span_log.h"

namespace rocal {
namespace {

constexpr i64 kAlignment = 256;  // As the drivers align allocations.
constexpr i64 kTailBytes = 16;   // Kernels read whole words, so they may touch a little more.

class PlainLaunch : public Launch {
 public:
  explicit PlainLaunch(std::function<void(const GpuRun&)> queue) : queue_(std::move(queue)) {}
  void queue(const GpuRun& run) override { queue_(run); }

 private:
  std::function<void(const GpuRun&)> queue_;
};

// `marks` were recorded before each launch and after the last, which has only just passed.
void trace(const std::deque<GpuDriver::Event>& marks, int lane) {
  const i64 now = SpanLog::nanoseconds();
  std::vector<Span> spans(marks.size() - 1);
  for (i64 task = spans.size() - 1, end = now; task >= 0; end = spans[task--].start) {
    spans[task] = {lane, task, end - marks[task].nanoseconds_until(marks[task + 1]), end};
  }
  SpanLog::replace_row(spans);
}

}  // namespace

u64 LaunchList::reserve(i64& used, i64 bytes) {
  const i64 offset = used;
  used += divide_up(bytes + kTailBytes, kAlignment) * kAlignment;
  return offset;
}

GpuPlace LaunchList::add_table(const void* contents, i64 bytes) {
  const GpuPlace place = reserve_table(bytes);
  if (bytes) contents_.push_back({contents, bytes, place.first});
  return place;
}

void LaunchList::add_input(std::function<void(const GpuRun&)> queue) {
  inputs_.push_back(std::make_unique<PlainLaunch>(std::move(queue)));
}

void LaunchList::run(const GpuDriver& driver, u64 stream, int lane, u64 device_memory,
                     u8* pinned_memory, bool with_stages) {
  const GpuRun run = {driver, stream, device_memory, device_memory + workspace_bytes_,
                      pinned_memory};
  for (const Contents& each : contents_) {
    std::memcpy(pinned_memory + each.offset, each.start, each.bytes);
  }
  for (const auto& stage : stages_) stage->write_tables(run);
  const GpuDriver::Current current(driver);
  try {
    queue_and_wait(run, lane, with_stages);
  } catch (const std::exception&) {
    driver.synchronize(stream);  // What was queued still uses memory that is about to be reused.
    throw;
  }
}

void LaunchList::queue_and_wait(const GpuRun& run, int lane, bool with_stages) {
  const bool timed = SpanLog::timing();
  std::deque<GpuDriver::Event> marks;
  run.driver.copy(run.device_tables, reinterpret_cast<u64>(run.host_tables), table_bytes_,
                  run.stream);
  for (const auto* launches : {&inputs_, &stages_}) {
    if (launches == &stages_ && !with_stages) break;
    for (const auto& launch : *launches) {
      if (timed) marks.emplace_back(run.driver, true).record(run.stream);
      launch->queue(run);
    }
  }
  marks.emplace_back(run.driver, timed).record(run.stream);
  marks.back().wait();
  if (timed) trace(marks, lane);
}

}  // namespace rocal
