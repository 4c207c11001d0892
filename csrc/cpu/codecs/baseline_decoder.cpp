#include "cpu/codecs/baseline_decoder.h"

#ifdef __x86_64__
#include <vector>

#include "cpu/codecs/huffman_decoder.h"
#include "cpu/codecs/place_row.h"
#include "cpu/codecs/ycbcr_avx2.h"
#include "cpu/stage/stage.h"

namespace rocal {
namespace {

constexpr BlockOrder kIdctOrder(Idct::place);

// The samples of one component, for the columns of MCUs around the window and the last two rows of
// MCUs. Upsampling needs no more.
class Plane {
 public:
  Plane() = default;
  Plane(int left, int width, int mcu_height)
      : left_(left),
        row_bytes_(width + 2 * kMargin),
        rows_(2 * mcu_height),
        samples_(rows_ * row_bytes_) {}

  // The position is in the whole component.
  u8* at(int y, int x) { return &samples_[(y & (rows_ - 1)) * row_bytes_ + kMargin + (x - left_)]; }
  i64 row_bytes() const { return row_bytes_; }

 private:
  static constexpr int kMargin = kPixelGroup;

  int left_ = 0;
  i64 row_bytes_ = 0;
  int rows_ = 0;
  std::vector<u8> samples_;
};

// Decodes one window, a row of MCUs at a time.
class BaselineDecoder {
 public:
  BaselineDecoder(Bytes file, const ImageHeader& header, const DecodeSample& sample, Color color,
                  u8* target)
      : huffman_(file, header.scan),
        color_(color),
        channels_(color == Color::gray ? 1 : 3),
        components_(std::min(channels_, header.scan.component_count)),
        window_(stored_window(sample, header.height, header.width, channels_)),
        target_(target + window_.origin),
        row_room_(window_.size[kX] + 2 * kPixelGroup),
        rows_(5 * row_room_, 128) {
    for (const int axis : {kY, kX}) {
      const int size = axis == kY ? header.height : header.width;
      const int sampling = sampling_[axis] = header.scan.components[0].sampling[axis];
      chroma_size_[axis] = divide_up(size, sampling);
      mcus_[axis] = divide_up(size, 8 * sampling);
      const int reach = sampling - 1;  // Upsampling reads the next nearest sample too.
      first_mcu_[axis] = std::max(window_.start[axis] - reach, 0) / (8 * sampling);
      end_mcu_[axis] = divide_up(std::min(window_end(axis) + reach, size), 8 * sampling);
    }
    for (int c = 0; c < components_; ++c) add_component(file, header.scan.components[c], c);
  }

  bool decode() {
    i64 done = 0;
    int y = window_.start[kY];
    for (int row = first_mcu_[kY]; row < end_mcu_[kY]; ++row) {
      if (!huffman_.skip(i64{row} * mcus_[kX] + first_mcu_[kX] - done)) return false;
      if (!decode_mcus(row)) return false;
      done = i64{row} * mcus_[kX] + end_mcu_[kX];
      // In 4:2:0, the last row of pixels waits for the chroma below it.
      const int ready = (row + 1) * 8 * sampling_[kY] - (sampling_[kY] - 1);
      for (; y < window_end(kY) && (y < ready || row + 1 == end_mcu_[kY]); ++y) write_row(y);
    }
    // Damage must be found wherever libjpeg would find it. That reads whole rows of MCUs, and in
    // 4:2:0 up to one more.
    const int rows = divide_up(window_end(kY), 8 * sampling_[kY]) + sampling_[kY] - 1;
    return huffman_.skip(i64{std::min(rows, mcus_[kY])} * mcus_[kX] - done) && idct_.is_exact();
  }

 private:
  // One of an MCU's blocks.
  struct Block {
    alignas(32) i16 coefficients[64];
    alignas(32) i16 quantizers[64];
    Plane* plane;  // Null if its component is not wanted.
    int first[2];  // Its first sample, in the first MCU of the image.
    int step[2];   // Samples from there to the next MCU's.
    u8* samples;   // Where the coefficients that it now holds belong.
  };

  int window_end(int axis) const { return window_.start[axis] + window_.size[axis]; }

  void add_component(Bytes file, const JpegScan::Component& component, int c) {
    const int height = 8 * component.sampling[kY], width = 8 * component.sampling[kX];
    planes_[c] = Plane(first_mcu_[kX] * width, (end_mcu_[kX] - first_mcu_[kX]) * width, height);
    const u8* const table = file.data() + component.quantization_at;
    const bool wide = table[0] >> 4;
    for (int y = 0; y < height; y += 8) {
      for (int x = 0; x < width; x += 8) {
        Block& block = blocks_[wanted_blocks_++] = {{}, {}, &planes_[c], {y, x}, {height, width}};
        for (int i = 0; i < 64; ++i) {
          block.quantizers[kIdctOrder.places[i]] =
              wide ? table[1 + 2 * i] << 8 | table[2 + 2 * i] : table[1 + i];
        }
      }
    }
  }

  // A block is transformed just before the next MCU's takes its place. By then its coefficients
  // have reached the cache, and the processor does this arithmetic while it waits for Huffman
  // lookups.
  bool decode_mcus(int row) {
    const auto transform = [this](Block& block) {
      idct_.transform(block.coefficients, block.quantizers, block.samples,
                      block.plane->row_bytes());
      block.samples += block.step[kX];
    };
    for (int i = 0; i < wanted_blocks_; ++i) {
      Block& block = blocks_[i];
      // It starts empty, one MCU to the left, which is in the plane's margin.
      block.samples = block.plane->at(block.first[kY] + row * block.step[kY],
                                      block.first[kX] + (first_mcu_[kX] - 1) * block.step[kX]);
    }
    const bool regular = huffman_.decode<&kIdctOrder>(end_mcu_[kX] - first_mcu_[kX], [&](int i) {
      if (i < wanted_blocks_) transform(blocks_[i]);
      return blocks_[i].coefficients;
    });
    std::for_each(blocks_, blocks_ + wanted_blocks_, transform);
    return regular;
  }

  // The window's part of pixel row `y` of Cb or Cr, at full resolution.
  const u8* chroma_row(int c, int y) {
    u8* const room = &rows_[(2 + c) * row_room_];
    if (components_ == 1) return room;  // No colour.
    Plane& plane = planes_[c];
    const int left = window_.start[kX];
    if (sampling_[kX] == 1) return plane.at(y, left);
    const bool halved = sampling_[kY] == 2;
    const int near = halved ? y / 2 : y;
    const int far = halved ? clamp(near + (y % 2 ? 1 : -1), 0, chroma_size_[kY] - 1) : y;
    for (const int row : {near, far}) {  // The image's edges repeat.
      if (left == 0) *plane.at(row, -1) = *plane.at(row, 0);
      const int last = chroma_size_[kX] - 1;
      if (end_mcu_[kX] == mcus_[kX]) *plane.at(row, last + 1) = *plane.at(row, last);
    }
    upsample(plane.at(near, left / 2), plane.at(far, left / 2),
             divide_up(window_end(kX), 2) - left / 2, halved ? 8 : 4, halved ? 7 : 8, room);
    return room + left % 2;
  }

  void write_row(int y) {
    const int width = window_.size[kX];
    const u8* const luma = planes_[0].at(y, window_.start[kX]);
    u8* const target = target_ + (y - window_.start[kY]) * window_.stride[kY];
    if (color_ == Color::gray) return place_row(luma, width, 1, target, window_.stride[kX]);
    const bool direct = window_.stride[kX] == 3 && width >= kPixelGroup;
    u8* const pixels = direct ? target : rows_.data();
    const u8 *const cb = chroma_row(1, y), *const cr = chroma_row(2, y);
    color_ == Color::bgr ? convert_row<true>(luma, cb, cr, width, pixels)
                         : convert_row<false>(luma, cb, cr, width, pixels);
    if (!direct) place_row(pixels, width, 3, target, window_.stride[kX]);
  }

  HuffmanDecoder huffman_;
  Idct idct_;
  const Color color_;
  const int channels_, components_;  // Of the target, and those of the file that it needs.
  const StoredWindow window_;
  u8* const target_;
  int sampling_[2];  // Pixels to a chroma sample.
  int chroma_size_[2];
  int mcus_[2], first_mcu_[2], end_mcu_[2];  // All of them, and the range that the window needs.
  Plane planes_[3];
  Block blocks_[6] = {};
  int wanted_blocks_ = 0;
  const i64 row_room_;
  std::vector<u8> rows_;  // Room for a row of RGB pixels, one of Cb and one of Cr.
};

bool is_common(const ImageHeader& header) {
  const JpegScan& scan = header.scan;
  for (int c = 1; c < scan.component_count; ++c) {
    if (scan.components[c].sampling[kY] * scan.components[c].sampling[kX] > 1) return false;
  }
  const int down = scan.components[0].sampling[kY], across = scan.components[0].sampling[kX];
  // libjpeg has another upsampling method for chroma planes at most two samples wide.
  return across == 1 ? down == 1 : across == 2 && down <= 2 && header.width > 4;
}

// `flatten` compiles all of the above for these instructions, and only in here.
[[gnu::flatten, gnu::target("avx2,bmi2")]] bool decode_with_avx2(Bytes file,
                                                                 const ImageHeader& header,
                                                                 const DecodeSample& sample,
                                                                 Color color, u8* target) {
  return BaselineDecoder(file, header, sample, color, target).decode();
}

}  // namespace

bool decode_baseline(Bytes file, const ImageHeader& header, const DecodeSample& sample, Color color,
                     u8* target) {
  if (simd_level() == "portable" || !__builtin_cpu_supports("bmi2")) return false;
  return header.scan.start && sample.eighths == 8 && is_common(header) &&
         decode_with_avx2(file, header, sample, color, target);
}

}  // namespace rocal
#else
bool rocal::decode_baseline(Bytes, const ImageHeader&, const DecodeSample&, Color, u8*) {
  return false;
}
#endif
