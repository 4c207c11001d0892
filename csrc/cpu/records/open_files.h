// Keeps shards open from batch to batch. Opening one can cost as much as reading a record.
#pragma once

#include <sys/resource.h>

#include <shared_mutex>
#include <unordered_map>

#include "cpu/file_reader.h"

namespace rocal {

class OpenFiles {
 public:
  OpenFiles() = default;
  OpenFiles(const OpenFiles&) = delete;
  ~OpenFiles() { close(); }

  // Once the process has used up its allowance, a file is opened for this use alone.
  std::shared_ptr<const OpenFile> open(const std::string& path) {
    {
      const std::shared_lock lock(mutex_);
      if (const auto kept = files_.find(path); kept != files_.end()) return kept->second;
    }
    const auto file = std::make_shared<const OpenFile>(path.c_str());
    if (kept_in_process_ < allowance_) {
      const std::unique_lock lock(mutex_);
      kept_in_process_ += files_.emplace(path, file).second;
    }
    return file;
  }

  void close() {
    const std::unique_lock lock(mutex_);  // An abandoned read may yet come back.
    kept_in_process_ -= files_.size();
    files_.clear();
  }

 private:
  static i64 allowance() {
    rlimit limit = {};
    getrlimit(RLIMIT_NOFILE, &limit);
    return lesser<u64>(limit.rlim_cur / 4, 2048);
  }

  static inline std::atomic<i64> kept_in_process_ = 0;
  const i64 allowance_ = allowance();
  std::shared_mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<const OpenFile>> files_;
};

}  // namespace rocal
