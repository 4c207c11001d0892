// Everything that a GPU does for one wave of a batch. Python builds the list, and a native thread
// runs it.
//
// A list has two blocks of memory, which it is given only once it knows their sizes. The workspace
// is on the GPU. The tables are written to pinned memory, and uploaded in one copy.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "cpu/gpu/gpu_driver.h"

namespace rocal {

// A GpuPlace is a number and a Space. With kAbsolute the number is an address, or any other value.
// Otherwise it is an offset into one of the list's two blocks of memory.
enum Space { kAbsolute, kWorkspace, kTables };
using GpuPlace = std::pair<u64, int>;

// The stream and the memory that a list is being run with.
struct GpuRun {
  const GpuDriver& driver;
  u64 stream;
  u64 workspace, device_tables;
  u8* host_tables;

  u64 address(GpuPlace place) const {
    return place.first + (place.second == kTables ? device_tables : place.second ? workspace : 0);
  }
};

// One entry of a list. It appears as one span in a trace.
class Launch {
 public:
  virtual ~Launch() = default;
  virtual void write_tables(const GpuRun&) {}
  virtual void queue(const GpuRun& run) = 0;
};

class LaunchList {
 public:
  LaunchList() = default;
  LaunchList(const LaunchList&) = delete;

  GpuPlace reserve_workspace(i64 bytes) { return {reserve(workspace_bytes_, bytes), kWorkspace}; }
  GpuPlace reserve_table(i64 bytes) { return {reserve(table_bytes_, bytes), kTables}; }
  // A table with these contents, which must last until the list has run.
  GpuPlace add_table(const void* contents, i64 bytes);

  // Inputs run before any stage. They are copies and decoders.
  void add_input(std::function<void(const GpuRun&)> queue);
  void add_stage(std::unique_ptr<Launch> stage) { stages_.push_back(std::move(stage)); }
  // Removes the inputs, so that the stages can run again on images that the host has decoded since.
  void drop_inputs() { inputs_.clear(); }

  i64 pinned_bytes() const { return table_bytes_; }
  i64 device_bytes() const { return workspace_bytes_ + table_bytes_; }

  // Returns once the GPU has finished, even if it throws. `lane` names the stream in a trace.
  // Without its stages, a list can decode while the host does.
  void run(const GpuDriver& driver, u64 stream, int lane, u64 device_memory, u8* pinned_memory,
           bool with_stages);

 private:
  struct Contents {
    const void* start;
    i64 bytes;
    u64 offset;
  };

  static u64 reserve(i64& used, i64 bytes);
  void queue_and_wait(const GpuRun& run, int lane, bool with_stages);

  i64 workspace_bytes_ = 0, table_bytes_ = 0;
  std::vector<Contents> contents_;
  std::vector<std::unique_ptr<Launch>> inputs_, stages_;
};

}  // namespace rocal
