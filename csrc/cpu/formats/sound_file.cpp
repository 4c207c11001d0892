#include "cpu/formats/sound_file.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <utility>

namespace rocal {
namespace {

constexpr i64 kStartBytes = 64;
constexpr i64 kFirstBufferBytes = 16 << 10, kMaxBufferBytes = 256 << 10;
constexpr i64 kUnknownLength = i64{1} << 62;
// A program that writes to a pipe cannot go back to its header, and states a size such as these.
constexpr i64 kLeastPlaceholder = 0x7fff0000;
constexpr int kMaxChunks = 256;

constexpr std::array<u32, 256> kOggChecksums = [] {
  std::array<u32, 256> table = {};
  for (u32 byte = 0; byte < 256; ++byte) {
    u32 value = byte << 24;
    for (int bit = 0; bit < 8; ++bit) value = value << 1 ^ (value >> 31 ? 0x04c11db7 : 0);
    table[byte] = value;
  }
  return table;
}();

SoundFile& file_at(void* address) { return *static_cast<SoundFile*>(address); }

}  // namespace

// MP3 is not among them, as libsndfile only estimates its length.
bool suits_libsndfile(Bytes start) {
  if (start.has(0, "RIFF") || start.has(0, "RIFX") || start.has(0, "RF64")) {
    return start.has(8, "WAVE");
  }
  const auto magic = {"fLaC", "OggS", "FORM", "riff", "caff", ".snd", "NIST"};
  return std::any_of(magic.begin(), magic.end(), [&](auto each) { return start.has(0, each); });
}

const libsndfile::Callbacks SoundFile::kCallbacks = {
    [](void* file) { return file_at(file).size_; },
    [](i64 offset, int whence, void* address) -> i64 {
      SoundFile& file = file_at(address);
      const i64 base = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? file.position_ : file.size_;
      if (offset < -base || offset > kUnknownLength - base) return -1;
      return file.position_ = base + offset;
    },
    [](void* target, i64 count, void* file) -> i64 {
      try {
        return file_at(file).read_bytes(static_cast<u8*>(target), count);
      } catch (...) {
        file_at(file).failure_ = std::current_exception();
        return 0;
      }
    },
    nullptr, [](void* file) { return file_at(file).position_; }};

SoundFile::SoundFile(const libsndfile::Library& library, const SoundPlace& place)
    : library_(library), start_(place.start), size_(place.size), sound_(nullptr, library.close) {
  if (!place.path.empty()) file_.emplace(place.path.c_str());
  if (size_ < 0) size_ = file_->size();
  if (!size_) throw BadSample("the file is empty");
  if (!suits_libsndfile(bytes_at(0, kStartBytes))) return;
  // Leave Ogg files other than Vorbis to FFmpeg, because libsndfile gives Opus a different sample
  // rate.
  if (const Bytes start = bytes_at(0, kStartBytes); start.has(0, "OggS")) {
    if (!start.has(28, "\1vorbis")) return;
  }
  check_not_cut_short();
  if (!bytes_at(0, 4).has(0, "fLaC") || !begin_flac()) header_ = open_in_library();
}

SoundHeader SoundFile::open_in_library() {
  libsndfile::Info info = {};
  sound_.reset(library_.open_virtual(&kCallbacks, libsndfile::kRead, &info, this));
  if (failure_) std::rethrow_exception(failure_);
  const int coding = info.format & libsndfile::kCodingMask;
  const bool is_mpeg = coding >= libsndfile::kMpegLayer1 && coding <= libsndfile::kMpegLayer3;
  const bool has_length = info.frames > 0 && info.frames < kUnknownLength;
  seeks_exactly_ = coding <= libsndfile::kLastPlainCoding;
  if (!sound_ || !has_length || is_mpeg) return {};
  return {info.frames, info.channels, info.rate};
}

void SoundFile::leave_flac_to_library() {
  flac_.reset();
  if (open_in_library() != header_) throw BadSample("it is cut short or damaged at its start");
}

void SoundFile::seek(i64 sample) {
  if (!sample) return;
  if (flac_) leave_flac_to_library();
  if (seeks_exactly_) return check(library_.seek(sound_.get(), sample, SEEK_SET) == sample);
  constexpr i64 kSkippedAtOnce = 1024;
  std::vector<float> skipped(kSkippedAtOnce * header_.channels);
  for (; sample > 0; sample -= kSkippedAtOnce) read(skipped.data(), lesser(sample, kSkippedAtOnce));
}

void SoundFile::read(float* target, i64 count) {
  const i64 done = flac_ ? read_flac(target, count) : 0;
  if (flac_ && done < count) {
    leave_flac_to_library();
    seek(samples_read_ + done);
  }
  const i64 left = count - done;
  if (left) {
    check(library_.readf_float(sound_.get(), target + done * header_.channels, left) == left);
  }
  samples_read_ += count;
}

// The frames follow some blocks of metadata, the first of which is STREAMINFO. False if the file is
// not an ordinary one.
bool SoundFile::begin_flac() {
  constexpr int kLastBlock = 0x80, kInfoBytes = 34;
  const Bytes first = bytes_at(4, 4 + kInfoBytes);
  if (first.size() < 4 + kInfoBytes || first[0] & ~kLastBlock) return false;
  auto frames = FlacFrames::of(first.from(4));
  if (!frames) return false;
  next_frame_ = 4;
  for (bool is_last = false; !is_last;) {
    const Bytes header = bytes_at(next_frame_, 4);
    if (header.size() < 4) return false;
    is_last = header[0] & kLastBlock;
    next_frame_ += 4 + header.big_endian(1, 3);
  }
  header_ = {frames->length(), frames->channels(), frames->rate()};
  flac_ = std::move(frames);
  return true;
}

i64 SoundFile::read_flac(float* target, i64 count) {
  i64 done = 0;
  while (done < count) {
    if (used_of_frame_ == flac_->samples()) {
      const i64 size = flac_->decode(bytes_at(next_frame_, flac_->max_frame_bytes()));
      if (!size) break;
      next_frame_ += size, used_of_frame_ = 0;
    }
    const int taken = lesser<i64>(count - done, flac_->samples() - used_of_frame_);
    flac_->copy(used_of_frame_, taken, target + done * header_.channels);
    used_of_frame_ += taken, done += taken;
  }
  return done;
}

void SoundFile::check(bool succeeded) {
  if (failure_) std::rethrow_exception(failure_);
  if (library_.error(sound_.get())) {
    throw BadSample(std::string("it is damaged (") + library_.strerror(sound_.get()) + ")");
  }
  if (!succeeded) throw BadSample("it is cut short or damaged: some of its samples are missing");
}

// libsndfile would take a WAV or AIFF file that is cut short for a shorter one.
void SoundFile::check_not_cut_short() {
  const Bytes start = bytes_at(0, 4);
  const bool big_endian = start.has(0, "FORM") || start.has(0, "RIFX");
  if (!big_endian && !start.has(0, "RIFF")) return;
  i64 offset = 12;
  for (int count = 0; count < kMaxChunks && offset + 8 <= size_; ++count) {
    const Bytes chunk = bytes_at(offset, 8);
    const i64 stated = chunk.number(4, 4, big_endian), left = size_ - offset - 8;
    if (chunk.has(0, "data") || chunk.has(0, "SSND")) {
      if (stated <= left + 1 || stated >= kLeastPlaceholder) return;
      throw BadSample("it is cut short: it has " + std::to_string(left) + " of its " +
                      std::to_string(stated) + " bytes of samples");
    }
    offset += 8 + stated + stated % 2;
  }
}

// libsndfile and FFmpeg both skip a page whose checksum is wrong, and return the rest without an
// error.
void SoundFile::check_ogg_pages() {
  constexpr int kHeaderBytes = 27, kChecksumAt = 22, kLastPage = 4;
  if (!bytes_at(0, 4).has(0, "OggS")) return;
  bool has_ended = false;
  for (i64 offset = 0, length; offset < size_; offset += length) {
    const Bytes header = bytes_at(offset, kHeaderBytes + 255);
    if (has_ended && !header.has(0, "OggS")) return;  // A tag may follow.
    length = kHeaderBytes + header[kHeaderBytes - 1];
    for (i64 i = kHeaderBytes, end = length; i < end; ++i) length += header[i];
    const Bytes page = bytes_at(offset, length);
    u32 checksum = 0;
    for (i64 i = 0; i < page.size(); ++i) {
      const u8 byte = i >= kChecksumAt && i < kChecksumAt + 4 ? 0 : page.data()[i];
      checksum = checksum << 8 ^ kOggChecksums[checksum >> 24 ^ byte];
    }
    if (checksum != page.little_endian(kChecksumAt, 4)) {
      throw BadSample("its Ogg page at byte " + std::to_string(offset) +
                      " is cut short or damaged");
    }
    has_ended = page[5] & kLastPage;
  }
}

// Returns up to `count` bytes: fewer at the end of the file. They are valid until the next call.
Bytes SoundFile::bytes_at(i64 offset, i64 count) {
  offset = lesser(offset, size_), count = lesser(count, size_ - offset);
  if (!file_) return {reinterpret_cast<const u8*>(start_ + offset), count};
  if (offset < buffer_start_ || offset + count > buffer_start_ + i64(buffer_.size())) {
    // The buffer grows for as long as reading goes straight on.
    const bool goes_on = offset >= buffer_start_ && offset <= buffer_start_ + i64(buffer_.size());
    const i64 wanted =
        std::clamp<i64>(goes_on * 4 * buffer_.size(), kFirstBufferBytes, kMaxBufferBytes);
    buffer_.resize(std::clamp<i64>(size_ - offset, 0, std::max(count, wanted)));
    file_->read(start_ + (buffer_start_ = offset), buffer_.size(), buffer_.data());
  }
  return {buffer_.data() + (offset - buffer_start_), count};
}

i64 SoundFile::read_bytes(u8* target, i64 count) {
  if (count <= 0 || position_ >= size_) return 0;
  const Bytes found = bytes_at(position_, count);
  std::copy_n(found.data(), found.size(), target);
  position_ += found.size();
  return found.size();
}

}  // namespace rocal
