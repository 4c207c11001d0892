#include "cpu/video/bitstream.h"

#include <utility>

namespace rocal {
namespace {

constexpr std::string_view kStartCode("\0\0\1", 3);
constexpr std::string_view kTemporalDelimiter("\x12\0", 2);  // Containers leave it out of AV1.

void append(std::vector<u8>& stream, Bytes bytes) {
  stream.insert(stream.end(), bytes.data(), bytes.data() + bytes.size());
}

void append_unit(std::vector<u8>& stream, Bytes unit) {
  append(stream, bytes_of(kStartCode));
  append(stream, unit);
}

}  // namespace

// ISO/IEC 14496-15 has the layouts of the first two records.
Bitstream::Bitstream(VideoCodec codec, Bytes extradata) : codec_(codec) {
  if (codec == VideoCodec::h264) {
    if (extradata[0] != 1) throw BadSample("it has no avcC record");
    length_bytes_ = (extradata[4] & 3) + 1;
    const i64 after_sequences = add_settings(extradata, 6, extradata[5] & 31);
    add_settings(extradata, after_sequences + 1, extradata[after_sequences]);
  } else if (codec == VideoCodec::hevc) {
    if (extradata[0] != 1) throw BadSample("it has no hvcC record");
    length_bytes_ = (extradata[21] & 3) + 1, temporal_layers_ = extradata[21] >> 3 & 7;
    for (i64 lists = extradata[22], offset = 23; lists--;) {
      offset = add_settings(extradata, offset + 3, extradata.big_endian(offset + 1, 2));
    }
  } else if (codec == VideoCodec::av1 && extradata.size()) {
    append(settings_, extradata.from(extradata[0] & 0x80 ? 4 : 0));  // After av1C's own fields.
  }
}

i64 Bitstream::add_settings(Bytes extradata, i64 offset, int count) {
  while (count--) {
    const Bytes unit = extradata.slice(offset + 2, extradata.big_endian(offset, 2));
    append_unit(settings_, unit);
    offset += 2 + unit.size();
  }
  return offset;
}

template <class Visit>
void Bitstream::for_each_unit(Bytes packet, Visit visit) const {
  for (i64 offset = 0; offset < packet.size();) {
    const i64 start = offset + length_bytes_;
    const Bytes unit = packet.slice(start, packet.big_endian(offset, length_bytes_));
    visit(unit);
    offset = start + unit.size();
  }
}

// True of a slice that no picture refers to, and of a delimiter, a note (SEI) or filler.
bool Bitstream::is_disposable(Bytes unit) const {
  if (codec_ == VideoCodec::h264) {
    const int type = unit[0] & 31, is_reference = unit[0] >> 5;
    return type == 1 ? !is_reference : type == 6 || type == 9 || type == 12;
  }
  // An even type only says that its own temporal layer does not refer to it.
  const int type = unit[0] >> 1, layer = unit[1] & 7;
  if (type < 16) return type % 2 == 0 && layer == temporal_layers_;
  return type == 35 || (type >= 38 && type <= 40);
}

bool Bitstream::can_skip(Bytes packet) const {
  if (!length_bytes_) return false;
  bool all = true;
  for_each_unit(packet, [&](Bytes unit) { all &= is_disposable(unit); });
  return all;
}

Bytes Bitstream::convert(Bytes packet) {
  converted_.clear();
  if (codec_ == VideoCodec::av1) {
    append(converted_, bytes_of(kTemporalDelimiter));
    if (packet.has(0, kTemporalDelimiter)) packet = packet.from(kTemporalDelimiter.size());
  }
  const std::vector<u8> settings = std::exchange(settings_, {});
  append(converted_, Bytes(settings.data(), settings.size()));
  if (length_bytes_) {
    for_each_unit(packet, [&](Bytes unit) { append_unit(converted_, unit); });
  } else {
    append(converted_, packet);
  }
  return Bytes(converted_.data(), converted_.size());
}

}  // namespace rocal
