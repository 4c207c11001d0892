// A fast path that splits the ordinary lines of a list file into paths and labels. If a block of
// text has any other kind of line, Python parses it instead, by the rules in
// rocal/loaders/formats/files/list_rows.py.
#include <cstring>
#include <optional>

#include "cpu/bindings/bindings.h"
#include "ops/portable.h"

namespace rocal {
namespace {

constexpr Py_UCS4 kByteOrderMark = 0xFEFF;
constexpr int kMaxDigits = 18;  // Any such number fits 64 bits.

template <class Char>
struct Text {
  const Char *begin, *end;

  bool empty() const { return begin == end; }
  bool has(Char letter) const {
    if constexpr (sizeof(Char) == 1) return std::memchr(begin, letter, end - begin);
    return std::find(begin, end, letter) != end;
  }

  Text stripped() const {
    Text text = *this;
    while (!text.empty() && Py_UNICODE_ISSPACE(*text.begin)) ++text.begin;
    while (!text.empty() && Py_UNICODE_ISSPACE(text.end[-1])) --text.end;
    return text;
  }

  Text unquoted() const {
    return end - begin > 2 && *begin == '"' && end[-1] == '"' ? Text{begin + 1, end - 1} : *this;
  }
};

template <class Char>
std::optional<i64> parse_label(Text<Char> text) {
  auto [begin, end] = text.unquoted();
  if (end - begin > 2 && end[-2] == '.' && end[-1] == '0') end -= 2;
  const bool negative = begin != end && *begin == '-';
  begin += negative || (begin != end && *begin == '+');
  if (begin == end || end - begin > kMaxDigits) return {};
  i64 value = 0;
  for (; begin != end; ++begin) {
    if (*begin < '0' || *begin > '9') return {};
    value = value * 10 + (*begin - '0');
  }
  return negative ? -value : value;
}

template <class Char>
struct Entries {
  Char separator;           // A space stands for any run of white space.
  std::vector<Char> paths;  // Each ends in a NUL.
  std::vector<i64> labels;

  // False unless the line is blank, or is plainly a path, the separator and a label.
  bool add_line(Text<Char> line) {
    // Joined files have a byte order mark each.
    if (!line.empty() && Py_UCS4{*line.begin} == kByteOrderMark) ++line.begin;
    line = line.stripped();
    if (line.empty()) return true;
    const Char* cut = line.end;
    while (cut != line.begin && !separates(cut[-1])) --cut;
    if (cut == line.begin || *line.begin == '#') return false;
    const Text<Char> label_field = {cut, line.end}, path_field = {line.begin, cut - 1};
    const std::optional<i64> label = parse_label(label_field.stripped());
    const Text<Char> bare = path_field.stripped(), path = bare.unquoted();
    if (!label || path.empty() || path.has(0) || path.has('\t')) return false;
    if (separator == ' ') {
      if (bare.end[-1] == ',' || bare.end[-1] == ';') return false;
    } else {
      // Leave it to the csv module wherever quotes and separators could be read in another way.
      const bool padded = Py_UNICODE_ISSPACE(*path.begin) || Py_UNICODE_ISSPACE(path.end[-1]);
      const bool late_quote = *cut != '"' && label_field.has('"');
      if (padded || late_quote || path.has('"') || path.has(separator)) return false;
    }
    paths.insert(paths.end(), path.begin, path.end);
    paths.push_back(0);
    labels.push_back(*label);
    return true;
  }

  bool separates(Char letter) const {
    return separator == ' ' ? Py_UNICODE_ISSPACE(letter) : letter == separator;
  }
};

template <class Char>
py::tuple split_lines(const Char* at, i64 length, char separator) {
  Entries<Char> entries = {Char(separator), {}, {}};
  entries.paths.reserve(length);
  const Char* const end = at + length;
  i64 lines = 0;
  for (; at != end; ++lines) {
    const Char* const line_end = std::find(at, end, '\n');
    if (!entries.add_line({at, line_end})) break;
    at = line_end + (line_end != end);
  }
  const auto& paths = entries.paths;
  const auto& labels = entries.labels;
  PyObject* const text = PyUnicode_FromKindAndData(sizeof(Char), paths.data(), paths.size());
  if (!text) throw py::error_already_set();
  return py::make_tuple(py::reinterpret_steal<py::str>(text),
                        Table<i64>(labels.size(), labels.data()), lines, at == end);
}

}  // namespace

void bind_list_file(py::module_& module) {
  // Returns the paths, the labels, the number of lines that were read, and whether that was all of
  // them.
  module.def("split_list_lines", [](const py::str& lines, char separator) {
    PyObject* const text = lines.ptr();
    const i64 length = PyUnicode_GET_LENGTH(text);
    switch (PyUnicode_KIND(text)) {
      case PyUnicode_1BYTE_KIND:
        return split_lines(PyUnicode_1BYTE_DATA(text), length, separator);
      case PyUnicode_2BYTE_KIND:
        return split_lines(PyUnicode_2BYTE_DATA(text), length, separator);
      default:
        return split_lines(PyUnicode_4BYTE_DATA(text), length, separator);
    }
  });
}

}  // namespace rocal
