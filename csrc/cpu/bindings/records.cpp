// Reads a batch of records, in any RecordFormat, and finds their fields.
#include "cpu/bindings/bindings.h"
#include "cpu/formats/records/crc32c.h"
#include "cpu/formats/records/format.h"
#include "cpu/io/file_reader.h"
#include "cpu/io/open_files.h"

namespace rocal {
namespace {

// Where a record's field lies in the arena.
struct FieldPlace {
  i64 offset, size;
  int kind, count;
  i64 first_integer;  // So that the planning thread need not fetch each record for its label.
};

// The rows that do not have `length` values of a kind. With no length, any list will do.
std::vector<i64> odd_rows(Table<FieldPlace> table, int kind, std::optional<i64> length) {
  const auto places = table.unchecked<1>();
  std::vector<i64> rows;
  for (i64 row = 0; row < places.size(); ++row) {
    const i64 count = places[row].count;
    if (count != length.value_or(count) || (count && places[row].kind != kind)) rows.push_back(row);
  }
  return rows;
}

// A field that the pipeline uses.
struct Wanted {
  std::vector<std::string> names;  // Alternatives. The first that a record has is used.
  int kind;
  int encoded;  // Its row in the table of encoded files, or -1.
};

const Field* find(const std::vector<Field>& fields, const Wanted& wanted) {
  for (const std::string& name : wanted.names) {
    for (auto field = fields.rbegin(); field != fields.rend(); ++field) {
      if (field->name == name) return &*field;
    }
  }
  return nullptr;
}

// A batch's tables, each [fields, rows].
struct FieldTables {
  FieldPlace* places;
  EncodedSample* encoded;
  i64 rows;

  // Checks a record that is in the arena, while it is still in cache, and finds its fields.
  void fill(i64 row, const RecordFormat& format, const std::vector<Wanted>& all_wanted,
            Arena& memory, Bytes record) const {
    FieldMemory field_memory(&memory);
    const std::vector<Field> fields = format.fields(record, field_memory);
    const u8* const arena = memory.data();
    Values values;
    FieldPlace* place = places + row;
    for (const Wanted& wanted : all_wanted) {
      const Field* const field = find(fields, wanted);
      const Bytes data = field ? field->data : record.slice(0, 0);
      values.clear();
      const int kind = field ? format.values(data, ValueKind(wanted.kind), values) : kNoValues;
      *place = {data.data() - arena, data.size(), kind, int(values.count()),
                values.integers.empty() ? 0 : values.integers[0]};
      place += rows;
      if (wanted.encoded < 0) continue;
      const Bytes file = values.strings.empty() ? data.slice(0, 0) : values.strings[0];
      encoded[wanted.encoded * rows + row] = {file.data() - arena, file.size(),
                                              read_image_header(file)};
    }
  }
};

// Makes the jobs that read a data set's records, and finds the wanted fields in each.
class RecordReader {
 public:
  // `ranges` has each record's file, offset and size. If any file is an uncompressed copy in the
  // cache, `checksums` has each record's CRC-32C. Only the records of such copies are checked
  // against it.
  RecordReader(const RecordFormat& format, Table<i64> ranges, Table<u32> checksums)
      : format_(format), ranges_(ranges), checksums_(checksums) {}

  void want(std::vector<std::string> names, int kind, int encoded) {
    wanted_.push_back({std::move(names), kind, encoded});
  }

  // Reads record `indices[row]` for each of `rows`.
  std::unique_ptr<JobHandle> read(py::object files, Table<i64> indices, Table<i64> rows,
                                  py::object arena, Table<FieldPlace> places,
                                  Table<EncodedSample> encoded, py::object owned) {
    const FieldTables tables = {places.mutable_data(), encoded.mutable_data(), indices.size()};
    auto work = [this, tables, wanted = wanted_, ranges = ranges_.data(), indices = indices.data(),
                 rows = rows.data(), arena = arena.cast<Arena*>(), checksums = checksums_.data(),
                 files = files.cast<OpenFiles*>()](int i) {
      const i64 index = indices[rows[i]], *const range = ranges + 3 * index;
      EncodedSample record;
      if (!files->read(range[0], range[1], range[2], *arena, record)) return;
      const Bytes bytes(arena->data() + record.offset, record.size);
      if (files->is_copy(range[0]) && crc32c(bytes) != checksums[index]) {
        throw BadSample(kCopyDamaged);
      }
      tables.fill(rows[i], format_, wanted, *arena, bytes);
    };
    return std::make_unique<JobHandle>(
        rows.size(), work,
        py::make_tuple(this, files, indices, rows, arena, places, encoded, owned));
  }

  // As `read`, for records that have been fetched into `memory`. See copy_files.
  std::unique_ptr<JobHandle> copy(Table<i64> spans, py::object memory, Table<i64> rows,
                                  py::object arena, Table<FieldPlace> places,
                                  Table<EncodedSample> encoded, py::object owned) {
    const FieldTables tables = {places.mutable_data(), encoded.mutable_data(), spans.shape(0)};
    auto work = [this, tables, wanted = wanted_, spans = spans.data(), rows = rows.data(),
                 arena = arena.cast<Arena*>()](int i) {
      if (const auto record = arena->copy(span_at(spans, rows[i]))) {
        tables.fill(rows[i], format_, wanted, *arena, *record);
      }
    };
    return std::make_unique<JobHandle>(
        rows.size(), work,
        py::make_tuple(this, spans, memory, rows, arena, places, encoded, owned));
  }

  // A field's values in all rows, joined. Rows that have any must have this kind.
  py::object values(u64 arena, Table<FieldPlace> table, int kind) const {
    const u8* const start = reinterpret_cast<const u8*>(arena);
    const auto places = table.unchecked<1>();
    Values values;
    for (i64 row = 0; row < places.size(); ++row) {
      const FieldPlace& place = places[row];
      if (kind == kIntegers && place.count == 1) {
        values.integers.push_back(place.first_integer);
      } else if (place.count) {
        format_.values({start + place.offset, place.size}, ValueKind(kind), values);
      }
    }
    if (kind == kIntegers) return Table<i64>(values.integers.size(), values.integers.data());
    if (kind == kFloats) return Table<float>(values.floats.size(), values.floats.data());
    py::list strings;
    for (const Bytes string : values.strings) strings.append(py::bytes(text_of(string)));
    return std::move(strings);
  }

 private:
  const RecordFormat format_;
  const Table<i64> ranges_;
  const Table<u32> checksums_;
  std::vector<Wanted> wanted_;
};

}  // namespace

void bind_records(py::module_& module) {
  PYBIND11_NUMPY_DTYPE(FieldPlace, offset, size, kind, count, first_integer);
  module.attr("FIELD_PLACE") = py::dtype::of<FieldPlace>();
  module.attr("SHARD_CHANGED") = kShardChanged;
  module.attr("COPY_DAMAGED") = kCopyDamaged;

  py::class_<OpenFiles>(module, "OpenFiles")
      .def(py::init<std::vector<OpenFiles::Shard>>())
      .def("close", &OpenFiles::close);
  py::class_<RecordReader>(module, "RecordReader")
      .def(py::init<const RecordFormat&, Table<i64>, Table<u32>>())
      .def("want", &RecordReader::want)
      .def("read", &RecordReader::read)
      .def("copy", &RecordReader::copy)
      .def("values", &RecordReader::values);
  module.def("odd_rows", odd_rows);
  module.def("crc32c", [](py::buffer data, bool portable) {
    const py::buffer_info bytes = data.request();
    return (portable ? portable_crc32c : crc32c)(Bytes(static_cast<u8*>(bytes.ptr), bytes.size), 0);
  });
}

}  // namespace rocal
