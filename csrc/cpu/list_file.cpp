// Splits the lines of a list file into paths and labels. Python has decoded the text.
#include <optional>

#include "cpu/bindings.h"
#include "ops/portable.h"

namespace rocal {
namespace {

constexpr Py_UCS4 kByteOrderMark = 0xFEFF;
constexpr int kMaxDigits = 18;  // Any such number fits 64 bits.

template <class Char>
std::optional<i64> parse_label(const Char* begin, const Char* end) {
  const bool negative = *begin == '-';
  begin += negative || *begin == '+';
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
  std::vector<Char> paths;  // Each ends in a NUL.
  std::vector<i64> labels;

  // False unless the line is blank, or is a path, white space and a label.
  bool add_line(const Char* begin, const Char* end) {
    // Joined files have a byte order mark each.
    if (begin != end && Py_UCS4{*begin} == kByteOrderMark) ++begin;
    while (begin != end && Py_UNICODE_ISSPACE(*begin)) ++begin;
    while (begin != end && Py_UNICODE_ISSPACE(end[-1])) --end;
    if (begin == end) return true;
    const Char* cut = end;
    while (cut != begin && !Py_UNICODE_ISSPACE(cut[-1])) --cut;
    const std::optional<i64> label = parse_label(cut, end);
    if (!label || cut == begin || std::find(begin, cut, 0) != cut) return false;
    while (Py_UNICODE_ISSPACE(cut[-1])) --cut;
    paths.insert(paths.end(), begin, cut);
    paths.push_back(0);
    labels.push_back(*label);
    return true;
  }
};

template <class Char>
py::tuple split_lines(const Char* at, i64 length) {
  Entries<Char> entries;
  entries.paths.reserve(length);
  const Char* const end = at + length;
  i64 lines = 0;
  for (; at != end; ++lines) {
    const Char* const line_end = std::find(at, end, '\n');
    if (!entries.add_line(at, line_end)) break;
    at = line_end + (line_end != end);
  }
  const auto& [paths, labels] = entries;
  PyObject* const text = PyUnicode_FromKindAndData(sizeof(Char), paths.data(), paths.size());
  if (!text) throw py::error_already_set();
  return py::make_tuple(py::reinterpret_steal<py::str>(text),
                        Table<i64>(labels.size(), labels.data()), lines, at == end);
}

}  // namespace

void bind_list_file(py::module_& module) {
  // Returns the paths, the labels, the number of good lines, and whether no bad one follows them.
  module.def("split_list_lines", [](const py::str& lines) {
    PyObject* const text = lines.ptr();
    const i64 length = PyUnicode_GET_LENGTH(text);
    switch (PyUnicode_KIND(text)) {
      case PyUnicode_1BYTE_KIND:
        return split_lines(PyUnicode_1BYTE_DATA(text), length);
      case PyUnicode_2BYTE_KIND:
        return split_lines(PyUnicode_2BYTE_DATA(text), length);
      default:
        return split_lines(PyUnicode_4BYTE_DATA(text), length);
    }
  });
}

}  // namespace rocal
