// Finds the records in a file, in any RecordFormat.
#include <algorithm>
#include <chrono>

#include "cpu/bindings/bindings.h"
#include "cpu/formats/records/crc32c.h"
#include "cpu/formats/records/format.h"
#include "cpu/formats/records/tar.h"
#include "cpu/io/file_reader.h"

namespace rocal {
namespace {

// A file on a disk. It reads only a page at each header of a file of large records, and reads ahead
// more and more in a file of small ones.
class ScannedFile : public ByteSource {
 public:
  // `progress()` is called now and then. It may end the scan by raising.
  ScannedFile(const char* path, std::function<void()> progress)
      : file_(path), progress_(progress) {}

  i64 size() const override { return size_; }

  Bytes view(i64 offset, i64 count) override {
    if (offset < start_ || offset + count > start_ + filled_) fill(offset, count);
    return {buffer_.data() + (offset - start_), count};
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr i64 kPage = 4096, kMaxAhead = 256 << 10;

  void fill(i64 offset, i64 count) {
    if (Clock::now() - reported_ > std::chrono::milliseconds(20)) {
      progress_();
      reported_ = Clock::now();
    }
    const bool near = offset < start_ + filled_ + kPage;
    const i64 ahead = near ? std::clamp(2 * filled_, kPage, kMaxAhead) : kPage;
    start_ = offset, filled_ = std::min(std::max(count, ahead), size_ - offset);
    if (filled_ > i64(buffer_.size())) buffer_.resize(filled_);
    try {
      file_.read(start_, filled_, buffer_.data());
    } catch (const BadSample& bad) {  // A format would take it for damage, and carry on.
      throw std::runtime_error(bad.what());
    }
  }

  const OpenFile file_;
  const i64 size_ = file_.size();
  const std::function<void()> progress_;
  Clock::time_point reported_ = Clock::now();
  std::vector<u8> buffer_;
  i64 start_ = 0, filled_ = 0;
};

// A file that Python fetches. `window(offset, count)` gives bytes that include that range, and
// their offset.
class FetchedFile : public ByteSource {
 public:
  FetchedFile(i64 size, py::handle window) : size_(size), window_(window) {}

  i64 size() const override { return size_; }

  Bytes view(i64 offset, i64 count) override {
    if (count == 0) return bytes_.slice(0, 0);
    if (offset < start_ || offset + count > start_ + bytes_.size()) {
      WithGil locked;
      std::tie(start_, held_) = window_(offset, count).cast<std::pair<i64, py::bytes>>();
      bytes_ = bytes_of(std::string_view(held_));
    }
    return bytes_.slice(offset - start_, count);
  }

 private:
  const i64 size_;
  py::handle window_;
  py::bytes held_;
  Bytes bytes_ = bytes_of("");
  i64 start_ = 0;
};

py::tuple as_tuple(const RecordIndex& index) {
  return py::make_tuple(Table<i64>({i64(index.ranges.size() / 2), i64{2}}, index.ranges.data()),
                        py::bytes(index.keys), py::bytes(index.layouts));
}

py::tuple scan(const RecordFormat& format, const std::string& path, py::function progress) {
  RecordIndex index;
  {
    WithoutGil unlocked;
    ScannedFile file(path.c_str(), [&] { unlocked.with_gil(progress); });
    index = format.scan(file);
  }
  return as_tuple(index);
}

py::tuple scan_fetched(const RecordFormat& format, i64 size, py::function window) {
  FetchedFile file(size, window);
  RecordIndex index;
  {
    WithoutGil unlocked;
    index = format.scan(file);
  }
  return as_tuple(index);
}

// The CRC-32C of some parts of a file, each given by its offset and size.
Table<u32> checksums(const std::string& path, Table<i64> table, py::function progress) {
  constexpr i64 kPieceBytes = 256 << 10;
  const auto ranges = table.unchecked<2>();
  std::vector<u32> sums(ranges.shape(0));
  {
    WithoutGil unlocked;
    ScannedFile file(path.c_str(), [&] { unlocked.with_gil(progress); });
    for (size_t i = 0; i < sums.size(); ++i) {
      const i64 end = ranges(i, 0) + ranges(i, 1);
      if (end > file.size()) throw BadSample("the file is cut short");
      for (i64 at = ranges(i, 0); at < end; at += kPieceBytes) {
        sums[i] = crc32c(file.view(at, std::min(kPieceBytes, end - at)), sums[i]);
      }
    }
  }
  return Table<u32>(sums.size(), sums.data());
}

// Describes a record's fields. For each name, it gives the kind of the values, their number, and
// the start of the first string.
py::dict outline(const RecordFormat& format, std::string_view record, size_t start_bytes) {
  py::dict fields;
  FieldMemory memory;
  for (const Field& field : format.fields(bytes_of(record), memory)) {
    Values values;
    const int kind = format.values(field.data, kStrings, values);
    const auto first = values.strings.empty() ? "" : text_of(values.strings[0]);
    fields[py::bytes(field.name)] =
        py::make_tuple(kind, values.count(), py::bytes(first.substr(0, start_bytes)));
  }
  return fields;
}

// The first member's field name, and the offset and size of its data. Returns None unless the bytes
// start with complete, valid headers.
py::object first_tar_field(std::string_view bytes) {
  try {
    const TarMember member = first_field(bytes_of(bytes));
    return py::make_tuple(py::bytes(member.name), member.offset, member.size);
  } catch (const BadSample&) {
    return py::none();
  }
}

}  // namespace

void bind_record_formats(py::module_& module) {
  py::class_<RecordFormat>(module, "RecordFormat")
      .def("recognises", [](const RecordFormat& self,
                            std::string_view start) { return self.recognises(bytes_of(start)); })
      .def("scan", scan)
      .def("scan_fetched", scan_fetched)
      .def("outline", outline);
  module.def("first_tar_field", first_tar_field);
  module.def("checksums", checksums);
  module.attr("TFRECORD") = RecordFormat(kTfRecord);
  module.attr("TAR") = RecordFormat(kTar);
  module.attr("CAFFE") = RecordFormat(kCaffe);
  module.attr("CAFFE2") = RecordFormat(kCaffe2);
  module.attr("RECORDIO") = RecordFormat(kRecordIo);
}

}  // namespace rocal
