#include "cpu/codecs/entropy_stream.h"

#include "cpu/codecs/jpeg_markers.h"

namespace rocal {
namespace {

// Running out of data is noticed after an MCU, whose blocks are at most 64 symbols of 31 bits.
constexpr int kSlackBytes = kMaxMcuBlocks * 256 + 32;

}  // namespace

EntropyStream::EntropyStream(Bytes file, i64 start)
    : file_(file), position_(start), interval_(new u8[file.size() - start + kSlackBytes]) {}

bool EntropyStream::start_interval(BitReader& reader) {
  if (intervals_ > 0) {
    if (file_[position_ + 1] != kFirstRestart + (intervals_ - 1) % 8) return false;
    position_ += 2;
  }
  ++intervals_;
  const u8* in = file_.data() + position_;
  const u8* const last = file_.data() + file_.size() - 1;
  u8* out = interval_.get();
  for (;; *out++ = 0xff, in += 2) {
    const void* const found = in < last ? std::memchr(in, 0xff, last - in) : nullptr;
    if (!found) return false;
    out = std::copy(in, static_cast<const u8*>(found), out);
    in = static_cast<const u8*>(found);
    if (in[1] != 0) break;
  }
  std::fill_n(out, kSlackBytes, 0);
  position_ = in - file_.data();
  end_ = out;
  reader = {interval_.get(), 0, 0};
  reader.refill();
  return true;
}

}  // namespace rocal
