#include "cpu/formats/npy.h"

#include <algorithm>
#include <memory>
#include <string>

namespace rocal {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr i64 kUsualHeaderBytes = 128;
constexpr i64 kMaxHeaderBytes = 1 << 16;
constexpr bool kBigEndian = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__;

// Parses the few kinds of Python literal that a header is made of.
class Literal {
 public:
  explicit Literal(std::string_view text) : text_(text) {}

  bool accept(std::string_view token) {
    skip_spaces();
    if (text_.substr(0, token.size()) != token) return false;
    text_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) { check(accept(token)); }

  std::string_view string() {
    const bool single = accept("'");
    if (!single) expect("\"");
    const size_t end = text_.find(single ? '\'' : '"');
    check(end != text_.npos);
    const std::string_view value = text_.substr(0, end);
    text_.remove_prefix(end + 1);
    return value;
  }

  bool boolean() {
    if (accept("True")) return true;
    expect("False");
    return false;
  }

  i64 integer() {
    skip_spaces();
    const size_t digits = text_.find_first_not_of("0123456789");
    check(digits >= 1 && digits <= 18);
    const i64 value = std::stoll(std::string(text_.substr(0, digits)));
    text_.remove_prefix(digits);
    accept("L");  // From Python 2.
    return value;
  }

  // Calls `item` for each of the values before `closer`.
  template <class Item>
  void items(std::string_view closer, Item item) {
    while (!accept(closer)) {
      item();
      if (!accept(",")) return expect(closer);
    }
  }

  static void check(bool well_formed) {
    if (!well_formed) throw BadSample("its .npy header is malformed");
  }

 private:
  void skip_spaces() {
    text_.remove_prefix(std::min(text_.find_first_not_of(" \t\r\n"), text_.size()));
  }

  std::string_view text_;
};

void parse_type(Literal& literal, NpyHeader& header) {
  if (literal.accept("[")) throw BadSample("it is a structured array, not plain numbers");
  std::string_view type = literal.string();
  header.swapped = !type.empty() && type[0] == (kBigEndian ? '<' : '>');
  if (type.find_first_of("<>|=") == 0) type.remove_prefix(1);
  if (type.substr(0, 1) == "O") {
    throw BadSample("it is an array of Python objects, and loading those could run code");
  }
  for (const char* known : {"b1", "u1", "i1", "u2", "i2", "i4", "i8", "f2", "f4", "f8"}) {
    if (type == known) {
      std::strcpy(header.type, known);
      return;
    }
  }
  std::string name(type.substr(0, 16));
  for (char& c : name) c = c >= ' ' && c <= '~' ? c : '?';
  throw BadSample("its dtype, '" + name + "', is not one that a tensor can have");
}

void parse_dictionary(std::string_view text, NpyHeader& header) {
  Literal literal(text);
  bool has_order = false, has_shape = false;
  literal.expect("{");
  literal.items("}", [&] {
    const std::string_view key = literal.string();
    literal.expect(":");
    if (key == "descr") return parse_type(literal, header);
    if (key == "fortran_order") {
      header.fortran = literal.boolean();
      has_order = true;
      return;
    }
    Literal::check(key == "shape" && !has_shape);
    has_shape = true;
    literal.expect("(");
    literal.items(")", [&] {
      if (header.rank == kMaxNpyRank) {
        throw BadSample("it has more than " + std::to_string(kMaxNpyRank) + " axes");
      }
      header.shape[header.rank++] = literal.integer();
    });
  });
  Literal::check(header.type[0] && has_order && has_shape);
}

int element_bytes(const NpyHeader& header) { return header.type[1] - '0'; }

// The size of the array's data. The limit also applies to the other axes of an empty array, because
// padding it to the batch's shape would fill them.
i64 data_bytes(const NpyHeader& header) {
  i64 bytes = element_bytes(header);
  bool empty = false;
  for (int axis = 0; axis < header.rank; ++axis) {
    if (header.shape[axis] > file_limit.value / bytes) {
      throw BadSample("its array is past " + file_limit.describe());
    }
    bytes *= std::max<i64>(header.shape[axis], 1);
    empty |= header.shape[axis] == 0;
  }
  return empty ? 0 : bytes;
}

// Copies from Fortran order to C order, for the axes from `axis` on. `stride` is the source's
// stride along `axis`, in bytes. Returns the end of what it wrote.
template <int kBytes>
u8* from_fortran(const NpyHeader& header, int axis, const u8* source, i64 stride, u8* target) {
  const i64 length = header.shape[axis];
  if (axis == header.rank - 1) {
    for (i64 i = 0; i < length; ++i) std::memcpy(target + i * kBytes, source + i * stride, kBytes);
    return target + length * kBytes;
  }
  for (i64 i = 0; i < length; ++i) {
    target = from_fortran<kBytes>(header, axis + 1, source + i * stride, stride * length, target);
  }
  return target;
}

template <int kBytes, class File>
void read_elements(const File& file, const NpyHeader& header, u8* target) {
  const i64 bytes = header.data_bytes;
  if (header.fortran && header.rank > 1) {
    const std::unique_ptr<u8[]> stored(new u8[bytes]);
    file.read(header.data_offset, bytes, stored.get());
    from_fortran<kBytes>(header, 0, stored.get(), kBytes, target);
  } else {
    file.read(header.data_offset, bytes, target);
  }
  if (!header.swapped) return;
  for (i64 at = 0; at < bytes; at += kBytes) std::reverse(target + at, target + at + kBytes);
}

}  // namespace

template <class File>
NpyHeader read_npy_header(const File& file) {
  const i64 size = file.size();
  std::string text;
  const auto read_up_to = [&](i64 end) {
    const i64 start = text.size();
    text.resize(std::max(start, end));
    file.read(start, text.size() - start, reinterpret_cast<u8*>(text.data()) + start);
    return bytes_of(text);
  };
  const auto check_holds = [size](i64 end) {
    if (end <= size) return;
    throw BadSample("the .npy data stops at byte " + std::to_string(size) + " of " +
                    std::to_string(end));
  };

  const Bytes start = read_up_to(std::min(size, kUsualHeaderBytes));
  if (!start.has(0, kMagic)) throw BadSample(size ? "it is not a .npy file" : "the file is empty");
  const int version = start[6];
  if (version < 1 || version > 3) {
    throw BadSample("it has .npy version " + std::to_string(version) + ", not 1, 2 or 3");
  }
  const int length_bytes = version == 1 ? 2 : 4;
  const i64 length = start.little_endian(8, length_bytes);
  if (length > kMaxHeaderBytes) {
    throw BadSample("its header is past the limit of " + std::to_string(kMaxHeaderBytes) +
                    " bytes");
  }

  NpyHeader header{};
  header.data_offset = 8 + length_bytes + length;
  check_holds(header.data_offset);
  read_up_to(header.data_offset);
  parse_dictionary(std::string_view(text).substr(8 + length_bytes, length), header);
  header.data_bytes = data_bytes(header);
  check_holds(header.data_offset + header.data_bytes);
  return header;
}

template <class File>
void read_npy_data(const File& file, const NpyHeader& header, u8* target) {
  if (header.data_bytes == 0) return;
  switch (element_bytes(header)) {
    case 1:
      return read_elements<1>(file, header, target);
    case 2:
      return read_elements<2>(file, header, target);
    case 4:
      return read_elements<4>(file, header, target);
    default:
      return read_elements<8>(file, header, target);
  }
}

template NpyHeader read_npy_header(const OpenFile&);
template NpyHeader read_npy_header(const FileInMemory&);
template void read_npy_data(const OpenFile&, const NpyHeader&, u8*);
template void read_npy_data(const FileInMemory&, const NpyHeader&, u8*);

}  // namespace rocal
