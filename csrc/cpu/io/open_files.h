// Keeps a data set's shards open from batch to batch, as opening one can cost as much as reading a
// record. Each read checks that the shard is still the version that was indexed.
#pragma once

#include <sys/resource.h>

#include <mutex>
#include <shared_mutex>
#include <tuple>
#include <utility>

#include "cpu/io/file_reader.h"

namespace rocal {

// The error for a shard that has changed since it was indexed. Python recognises this text, and
// looks at the file again.
constexpr char kShardChanged[] = "the file has changed since the pipeline was built";
// The error for a damaged record in the uncompressed copy of a shard. Python recognises this text,
// and makes the copy again.
constexpr char kCopyDamaged[] = "its plain copy in the cache is damaged";

class OpenFiles {
 public:
  // Three things: the file to read, the compressed file that it is a copy of (empty if it is not a
  // copy), and the version of the user's file when it was indexed.
  using Shard = std::tuple<std::string, std::string, FileVersion>;

  explicit OpenFiles(std::vector<Shard> shards)
      : shards_(std::move(shards)), files_(shards_.size()) {}
  OpenFiles(const OpenFiles&) = delete;
  ~OpenFiles() { close(); }

  // Like OpenFile::read. The version is checked after reading, so that a write during the read is
  // noticed too.
  bool read(i64 shard, i64 offset, i64 count, Arena& arena, EncodedSample& record) {
    std::shared_ptr<const OpenFile> file;
    bool fits = false;
    try {
      file = open(shard);
      fits = file->read(offset, count, arena, record);
    } catch (const BadSample&) {
      check_version(shard, file.get());
      if (is_copy(shard) && count <= file_limit.value) throw BadSample(kCopyDamaged);
      throw;
    }
    check_version(shard, file.get());
    return fits;
  }

  bool is_copy(i64 shard) const { return !std::get<1>(shards_[shard]).empty(); }

  void close() {
    const std::unique_lock lock(mutex_);  // An abandoned read may yet come back.
    for (auto& file : files_) kept_in_process_ -= bool(std::exchange(file, nullptr));
  }

 private:
  // Once the process keeps as many files open as `allowance` lets it, further files are closed
  // after each use.
  std::shared_ptr<const OpenFile> open(i64 shard) {
    {
      const std::shared_lock lock(mutex_);
      if (files_[shard]) return files_[shard];
    }
    const auto file = std::make_shared<const OpenFile>(std::get<0>(shards_[shard]).c_str());
    if (kept_in_process_ < allowance_) {
      const std::unique_lock lock(mutex_);
      if (!files_[shard]) files_[shard] = file, ++kept_in_process_;
    }
    return file;
  }

  // `file` is null if it could not be opened.
  void check_version(i64 shard, const OpenFile* file) const {
    const auto& [path, original, indexed] = shards_[shard];
    std::optional<FileVersion> found;
    if (!original.empty()) {
      found = version_at(original);
    } else if (file) {
      found = file->version();
    }
    if (found && *found != indexed) throw BadSample(kShardChanged);
  }

  static i64 allowance() {
    rlimit limit = {};
    getrlimit(RLIMIT_NOFILE, &limit);
    return lesser<u64>(limit.rlim_cur / 4, 2048);
  }

  static inline std::atomic<i64> kept_in_process_ = 0;
  const i64 allowance_ = allowance();
  const std::vector<Shard> shards_;
  std::shared_mutex mutex_;
  std::vector<std::shared_ptr<const OpenFile>> files_;
};

}  // namespace rocal
