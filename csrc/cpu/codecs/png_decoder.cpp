// Decodes a window of a PNG file. It inflates the rows down to the window's last, and unfilters
// only those bytes that the window depends on.
#include "cpu/codecs/decode_image.h"
#include "cpu/codecs/inflate.h"
#include "cpu/codecs/png_pixels.h"
#include "cpu/codecs/png_unfilter.h"
#include "cpu/runtime/scratch.h"

namespace rocal {
namespace {

// The compressed rows in one piece. If the file splits them among chunks, they are joined in
// `scratch`.
Bytes joined(const PngChunks& chunks, Scratch& scratch) {
  if (chunks.stream.size() == 1) return chunks.stream[0];
  u8* const start = scratch.take(chunks.stream_bytes());
  u8* end = start;
  for (const Bytes part : chunks.stream) end = std::copy_n(part.data(), part.size(), end);
  return {start, end - start};
}

// One pass of an interlaced file: a regular grid of the image's pixels, stored as a small image of
// its own. A file that is not interlaced has one pass.
struct Pass {
  int first[2], step[2];

  // How many of the pass's rows, or columns, come before `position` in the whole image.
  i64 before(int axis, i64 position) const {
    return divide_up<i64>(greater<i64>(position - first[axis], 0), step[axis]);
  }
};

const std::vector<Pass> kWhole = {{{0, 0}, {1, 1}}};
const std::vector<Pass> kInterlaced = {{{0, 0}, {8, 8}}, {{0, 4}, {8, 8}}, {{4, 0}, {8, 4}},
                                       {{0, 2}, {4, 4}}, {{2, 0}, {4, 2}}, {{0, 1}, {2, 2}},
                                       {{1, 0}, {2, 1}}};

// Decodes one window. `Value` is u8 or u16.
template <class Value>
class PngDecoder {
 public:
  PngDecoder(const ImageHeader& header, PngFormat format, Bytes stream, Bytes palette,
             const DecodeSample& sample, PixelType type, u8* target)
      : header_(header),
        format_(format),
        stream_(stream),
        passes_(format.is_interlaced ? kInterlaced : kWhole),
        window_(stored_window(sample, header.height, header.width, type.bytes())),
        target_(target + window_.origin),
        pixels_(format, palette, type, window_.size[kX]) {}

  void decode(Scratch& scratch) {
    const u8* rows = inflate(scratch);
    for (const Pass& pass : passes_) {
      write(pass, rows);
      rows += bytes_above(pass, header_.height);
    }
  }

 private:
  // Each row starts with its filter's number. A pass without columns has no rows either.
  i64 row_bytes(const Pass& pass) const {
    const i64 columns = pass.before(kX, header_.width);
    return columns ? 1 + format_.row_bytes(columns) : 0;
  }
  i64 bytes_above(const Pass& pass, i64 y) const { return pass.before(kY, y) * row_bytes(pass); }

  const u8* inflate(Scratch& scratch) const {
    i64 total = 0;
    for (const Pass& pass : passes_) total += bytes_above(pass, header_.height);
    if (total > kBestCompression * stream_.size()) throw damaged_png("it has too few rows");
    // A file without its end may have lost whole chunks, which no checksum would show.
    const bool whole = format_.is_interlaced || header_.missing_end_at;
    const i64 wanted = whole ? total : bytes_above(passes_[0], window_.end(kY));
    u8* const rows = scratch.take(wanted + kInflateSlack);
    if (!inflate_start(stream_, rows, wanted, total)) throw damaged_png("its rows do not inflate");
    return rows;
  }

  void write(const Pass& pass, const u8* rows) {
    const i64 left = pass.before(kX, window_.start[kX]), right = pass.before(kX, window_.end(kX));
    const i64 top = pass.before(kY, window_.start[kY]), bottom = pass.before(kY, window_.end(kY));
    const i64 stride = row_bytes(pass);
    // Start at the last row, no lower than the window's top, whose filter ignores the row above.
    i64 start = 0;
    for (i64 y = 0; stride && y < bottom; ++y) {
      if (rows[y * stride] > Unfilter::kPaeth) throw damaged_png("a row has an unknown filter");
      if (y <= top && rows[y * stride] <= Unfilter::kLeft) start = y;
    }
    if (left == right || top == bottom) return;
    const auto offset = [&](int axis, i64 own) {
      return (pass.first[axis] + own * pass.step[axis] - window_.start[axis]) *
             window_.stride[axis];
    };
    Unfilter unfilter(format_.row_bytes(right), format_.row_bytes(1));
    for (i64 y = start; y < bottom; ++y) {
      const u8* const row = unfilter.next(rows + y * stride);
      if (y < top) continue;
      pixels_.write(row, left, right - left, target_ + offset(kY, y) + offset(kX, left),
                    pass.step[kX] * window_.stride[kX]);
    }
  }

  const ImageHeader& header_;
  const PngFormat format_;
  const Bytes stream_;
  const std::vector<Pass>& passes_;
  const StoredWindow window_;
  u8* const target_;
  PngPixels<Value> pixels_;
};

}  // namespace

bool decode_png(Bytes file, const ImageHeader& header, const DecodeSample& sample, PixelType type,
                u8* target) {
  const PngFormat format(file);
  if (format.needs_whole_image(type)) return false;
  thread_local Scratch for_stream, rows;
  const PngChunks chunks = read_png_chunks(file, header);
  const Bytes stream = joined(chunks, for_stream);
  if (type.wide) {
    PngDecoder<u16>(header, format, stream, chunks.palette, sample, type, target).decode(rows);
  } else {
    PngDecoder<u8>(header, format, stream, chunks.palette, sample, type, target).decode(rows);
  }
  return true;
}

}  // namespace rocal
