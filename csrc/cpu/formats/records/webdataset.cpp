// A WebDataset sample is a run of tar members that share a key.
#include <algorithm>
#include <charconv>
#include <optional>
#include <set>

#include "cpu/formats/records/tar.h"

namespace rocal {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

struct Name {
  std::string key, field;
};

// Splits at the first dot of the base name. Hidden files and __metadata__ belong to no sample.
std::optional<Name> sample_name(const TarMember& member) {
  const std::string& path = member.name;
  const size_t base = path.rfind('/') + 1, dot = path.find('.', base);
  const std::string_view top = std::string_view(path).substr(0, path.find('/'));
  const bool metadata =
      top.size() >= 4 && top.substr(0, 2) == "__" && top.substr(top.size() - 2) == "__";
  if (member.type == TarMember::kOther || dot == kNowhere || dot == base || metadata) return {};
  Name name = {path.substr(0, dot), path.substr(dot + 1)};
  for (char& letter : name.field) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return name;
}

// Builds an index, by grouping neighbouring members with the same key. A damaged sample gets an
// empty layout.
class Samples {
 public:
  void add_member(const Name& name, i64 start, i64 end, bool whole) {
    if (name.key != key_) {
      finish();
      start_ = start, key_ = name.key;
    }
    end_ = end;
    layout_ += name.field + "/";
    if (!whole) layout_.clear();
  }

  void add_damage(i64 start, i64 end) {
    finish();
    start_ = start, end_ = end, key_ = "";
    finish();
  }

  RecordIndex& finish() {
    if (key_) {
      index_.add(start_, end_ - start_);
      index_.keys += *key_ + '\0';
      index_.layouts += layout_ + '\0';
    }
    key_.reset(), layout_.clear();
    return index_;
  }

 private:
  RecordIndex index_;
  std::optional<std::string> key_;
  std::string layout_;
  i64 start_ = 0, end_ = 0;
};

// The offset of the first valid header after a damaged one, or the file's size if there is none.
i64 next_header(ByteSource& file, i64 damaged) {
  const i64 limit = damaged ? file.size() : std::min(file.size(), kMaxLeadBytes);
  for (i64 offset = damaged + kTarBlock; offset + kTarBlock <= limit; offset += kTarBlock) {
    if (has_tar_header(file.view(offset, kTarBlock))) return offset;
  }
  if (damaged == 0) throw BadSample("it is not a tar file, or its first header is damaged");
  return file.size();
}

RecordIndex scan(ByteSource& file) {
  Samples samples;
  i64 end = 0, archive_start = 0;
  while (true) {
    const i64 start = std::min(skip_tar_padding(file, end), file.size());
    if (end == 0 && start == file.size() && start != kTarEnd && start != kTarRecord) {
      throw BadSample(
          "it holds only zeros, as an unfinished download does. Fetch it again, or remove it");
    }
    const auto ends_archive_from = [&](i64 offset) {
      return is_tar_padding(start - end, start - offset, file.size(), start == file.size());
    };
    if (start > end && !ends_archive_from(archive_start) && !ends_archive_from(0)) {
      samples.add_damage(end, end + kTarBlock);  // One block is enough for `fields` to report.
      if (start == file.size()) return samples.finish();
      end = next_header(file, start - kTarBlock);
      if (end == file.size()) return samples.finish();
      continue;
    }
    if (start == file.size()) break;
    if (start > end) archive_start = start;
    TarMember member;
    try {
      member = read_tar_member(file, start);
    } catch (const BadSample&) {
      end = next_header(file, start);
      samples.add_damage(start, end);
      if (end == file.size()) return samples.finish();
      continue;
    }
    if (const auto name = sample_name(member)) {
      const i64 data_end = member.offset + member.size;
      samples.add_member(*name, start, std::min(data_end, file.size()), data_end <= file.size());
      if (data_end > file.size()) return samples.finish();
    }
    end = member.end();
  }
  if (end >= file.size()) samples.add_damage(file.size(), file.size());  // No zeros close it.
  return samples.finish();
}

class InMemory : public ByteSource {
 public:
  explicit InMemory(Bytes bytes) : bytes_(bytes) {}
  i64 size() const override { return bytes_.size(); }
  Bytes view(i64 offset, i64 count) override { return bytes_.slice(offset, count); }

 private:
  Bytes bytes_;
};

std::vector<Field> fields(Bytes record, FieldMemory&) {
  if (record.size() == 0) throw BadSample("the file is cut short: it lacks the end of an archive");
  InMemory archive(record);
  if (skip_tar_padding(archive, 0) >= record.size()) {
    throw BadSample(
        "there is a run of zeros in place of samples, as an unfinished download leaves");
  }
  std::vector<Field> found;
  std::set<std::string> seen;
  for (i64 start, end = 0; (start = skip_tar_padding(archive, end)) < record.size();) {
    const TarMember member = read_tar_member(archive, start);
    end = member.end();
    const auto name = sample_name(member);
    if (!name) continue;
    if (member.type == TarMember::kLink) {
      throw BadSample(
          "a member is a link. Make the file with tar --dereference --hard-dereference");
    }
    if (member.type == TarMember::kSparse) {
      throw BadSample("a member is sparse. Make the file without tar --sparse");
    }
    if (member.offset + member.size > record.size()) {
      throw BadSample("the file is cut short, after " +
                      std::to_string(record.size() - member.offset) + " of a member's " +
                      std::to_string(member.size) + " bytes");
    }
    if (!seen.insert(name->field).second) throw BadSample("two of its members have one name");
    found.push_back({name->field, record.slice(member.offset, member.size)});
  }
  return found;
}

// A member's value is its bytes, as one string. If an integer is wanted, and the member holds
// nothing but one in decimal, it is that integer.
ValueKind values(Bytes member, ValueKind wanted, Values& values) {
  if (wanted == kIntegers) {
    constexpr char kSpace[] = " \t\r\n";
    std::string_view text = text_of(member);
    text = text.substr(0, text.find_last_not_of(kSpace) + 1);
    text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
    i64 value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error == std::errc() && end == text.data() + text.size()) {
      values.integers.push_back(value);
      return kIntegers;
    }
  }
  values.strings.push_back(member);
  return kStrings;
}

}  // namespace

TarMember first_field(Bytes bytes) {
  InMemory archive(bytes);
  TarMember member = read_tar_member(archive, 0);
  const auto name = sample_name(member);
  member.name = name && member.type == TarMember::kFile ? name->field : "";
  return member;
}

const RecordFormat kTar = {has_tar_header, scan, fields, values};

}  // namespace rocal
