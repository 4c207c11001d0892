#include "cpu/formats/records/tar.h"

#include <algorithm>
#include <charconv>
#include <optional>

namespace rocal {
namespace {

using namespace std::literals;

constexpr i64 kMaxExtensionBytes = 1 << 20;  // Of a long name, or of a member's PAX records.
// Writers put at most a few extension headers before a member. Without a limit, a scan would read a
// long chain of them again from each of its headers.
constexpr int kMaxExtensions = 16;
constexpr i64 kLargestRecord = 1 << 20;
constexpr i64 kMaxSize = i64{1} << 56;  // So that sums cannot overflow.

// The place of one field in a tar header.
struct Slot {
  int offset, size;

  std::string_view in(Bytes header) const { return text_of(header.slice(offset, size)); }
};
constexpr Slot kName = {0, 100}, kSize = {124, 12}, kChecksum = {148, 8}, kType = {156, 1},
               kMagic = {257, 6}, kPrefix = {345, 155};

[[noreturn]] void malformed() { throw BadSample("a tar header is malformed"); }

std::string until_nul(std::string_view text) {
  return std::string(text.substr(0, text.find('\0')));
}

// -1 unless the text is all digits.
i64 parse(std::string_view text, int base) {
  u64 value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  return error == std::errc() && end == text.data() + text.size() && value < kMaxSize ? value : -1;
}

// Octal, or GNU's base 256 for 8 GiB and more. -1 if it is neither.
i64 number(std::string_view text) {
  if (text[0] == '\x80') {
    i64 value = 0;
    for (const u8 digit : text.substr(1)) {
      if (value >= kMaxSize >> 8) return -1;
      value = value << 8 | digit;
    }
    return value;
  }
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  text = text.substr(0, text.find_first_of(" \0"sv));
  return text.empty() ? 0 : parse(text, 8);
}

// What the extension headers before a member's own header say about it.
struct Extensions {
  std::optional<std::string> name;
  std::optional<i64> size;
  bool sparse = false;

  // Each record is "length key=value\n", and its length counts all of that.
  void read_pax(std::string_view records) {
    while (!records.empty() && records[0]) {
      const size_t space = records.find(' '), equals = records.find('=');
      const i64 length = parse(records.substr(0, space), 10);
      if (length < 0 || size_t(length) > records.size() || equals >= size_t(length) ||
          equals < space || records[length - 1] != '\n') {
        malformed();
      }
      const auto key = records.substr(space + 1, equals - space - 1);
      const auto value = records.substr(equals + 1, length - equals - 2);
      if (key == "path" || key == "GNU.sparse.name") name = until_nul(value);
      if (key == "size") size = parse(value, 10);
      sparse |= key.substr(0, 11) == "GNU.sparse.";
      records.remove_prefix(length);
    }
  }
};

TarMember describe(Bytes header, i64 offset, const Extensions& extensions) {
  TarMember member = {until_nul(kName.in(header)), TarMember::kOther, offset,
                      extensions.size.value_or(number(kSize.in(header)))};
  if (member.size < 0) malformed();
  if (extensions.name) {
    member.name = *extensions.name;
  } else if (kMagic.in(header) == "ustar\0"sv && kPrefix.in(header)[0]) {  // GNU has times there.
    member.name = until_nul(kPrefix.in(header)) + "/" + member.name;
  }
  const char type = kType.in(header)[0];
  if (type == '0' || type == '\0' || type == '7') member.type = TarMember::kFile;
  if (type == '1' || type == '2') member.type = TarMember::kLink;
  if (type == 'S' || extensions.sparse) member.type = TarMember::kSparse;
  if (type >= '1' && type <= '6') member.size = 0;  // Links, devices, folders and pipes.
  return member;
}

}  // namespace

bool has_tar_header(Bytes bytes) {
  if (bytes.size() < kTarBlock) return false;
  // The checksum counts its own place as spaces. Some old programs add signed bytes.
  int sum = kChecksum.size * ' ', high_bytes = 0;
  for (const u8 byte : text_of(bytes.slice(0, kTarBlock))) sum += byte, high_bytes += byte >> 7;
  for (const u8 byte : kChecksum.in(bytes)) sum -= byte, high_bytes -= byte >> 7;
  const i64 stored = number(kChecksum.in(bytes));
  return stored > 0 && (stored == sum || stored == sum - 256 * high_bytes);
}

i64 skip_tar_padding(ByteSource& archive, i64 offset) {
  while (offset < archive.size() && is_all_zeros(archive.view_up_to(offset, kTarBlock))) {
    offset += kTarBlock;
  }
  return offset;
}

bool is_tar_padding(i64 zeros, i64 archive_bytes, i64 file_bytes, bool last) {
  // tar --concatenate keeps the padding of the archive that it adds, and pads again.
  const i64 most = (last ? 2 : 1) * (kTarRecord + kTarEnd);
  if (zeros <= kTarEnd || (archive_bytes % kTarRecord == 0 && zeros < most)) return true;
  for (i64 record = kTarBlock; record <= kLargestRecord; record *= 2) {  // --blocking-factor
    const bool padded = archive_bytes % record == 0 && file_bytes % record == 0;
    if (padded && zeros < record + kTarEnd) return true;
  }
  return false;
}

TarMember read_tar_member(ByteSource& archive, i64 offset) {
  const auto view = [&](i64 count) {
    if (offset + count > archive.size()) throw BadSample("the file is cut short, inside a header");
    return archive.view(offset, count);
  };
  Extensions extensions;
  for (int count = 0; count <= kMaxExtensions; ++count) {
    const Bytes header = view(kTarBlock);
    if (!has_tar_header(header)) throw BadSample("a tar header does not match its checksum");
    offset += kTarBlock;
    const char type = kType.in(header)[0];
    // PAX records, as Solaris marks them too, and GNU's long name and long link target.
    if ("xXLK"sv.find(type) == std::string_view::npos) return describe(header, offset, extensions);
    const i64 size = number(kSize.in(header));
    if (size < 0 || size > kMaxExtensionBytes) malformed();
    const std::string_view text = text_of(view(size));
    if (type == 'L') extensions.name = until_nul(text);
    if (type == 'x' || type == 'X') extensions.read_pax(text);
    offset += divide_up(size, kTarBlock) * kTarBlock;
  }
  malformed();
}

}  // namespace rocal
