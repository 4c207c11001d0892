#include "cpu/codecs/common_jpeg.h"

#ifdef __x86_64__
#include <vector>

#include "cpu/codecs/huffman_decoder.h"
#include "cpu/codecs/place_row.h"
#include "cpu/codecs/progressive_decoder.h"
#include "cpu/codecs/ycbcr_avx2.h"
#include "cpu/stage/simd_levels.h"

namespace rocal {
namespace {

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
class WindowDecoder {
 public:
  WindowDecoder(Bytes file, const ImageHeader& header, const JpegScan& frame,
                const DecodeSample& sample, Color color, u8* target)
      : color_(color),
        channels_(color == Color::gray ? 1 : 3),
        components_(std::min(channels_, frame.component_count)),
        window_(stored_window(sample, header.height, header.width, channels_)),
        target_(target + window_.origin),
        row_room_(window_.size[kX] + 2 * kPixelGroup),
        rows_(5 * row_room_, 128) {
    for (const int axis : {kY, kX}) {
      const int size = axis == kY ? header.height : header.width;
      const int sampling = sampling_[axis] = frame.components[0].sampling[axis];
      chroma_size_[axis] = divide_up(size, sampling);
      mcus_.count[axis] = divide_up(size, 8 * sampling);
      const int reach = sampling - 1;  // Upsampling reads the next nearest sample too.
      mcus_.first[axis] = std::max(window_.start[axis] - reach, 0) / (8 * sampling);
      mcus_.end[axis] = divide_up(std::min(window_.end(axis) + reach, size), 8 * sampling);
    }
    for (int c = 0; c < components_; ++c) add_component(file, frame.components[c], c);
  }

  const McuWindow& mcus() const { return mcus_; }

  // `entropy` is a HuffmanDecoder or a ProgressiveDecoder.
  template <class Entropy>
  bool decode(Entropy& entropy) {
    i64 done = 0;
    int y = window_.start[kY];
    for (int row = mcus_.first[kY]; row < mcus_.end[kY]; ++row) {
      if (!entropy.skip(i64{row} * mcus_.count[kX] + mcus_.first[kX] - done)) return false;
      if (!decode_mcus(entropy, row)) return false;
      done = i64{row} * mcus_.count[kX] + mcus_.end[kX];
      // In 4:2:0, the last row of pixels waits for the chroma below it.
      const int ready = (row + 1) * 8 * sampling_[kY] - (sampling_[kY] - 1);
      for (; y < window_.end(kY) && (y < ready || row + 1 == mcus_.end[kY]); ++y) write_row(y);
    }
    // Damage must be found wherever libjpeg would find it. That reads whole rows of MCUs, and in
    // 4:2:0 up to one more.
    const int rows = divide_up(window_.end(kY), 8 * sampling_[kY]) + sampling_[kY] - 1;
    return entropy.skip(i64{std::min(rows, mcus_.count[kY])} * mcus_.count[kX] - done) &&
           idct_.is_exact();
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

  void add_component(Bytes file, const JpegScan::Component& component, int c) {
    const int height = 8 * component.sampling[kY], width = 8 * component.sampling[kX];
    planes_[c] = Plane(mcus_.first[kX] * width, (mcus_.end[kX] - mcus_.first[kX]) * width, height);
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
  template <class Entropy>
  bool decode_mcus(Entropy& entropy, int row) {
    const auto transform = [this](Block& block) {
      idct_.transform(block.coefficients, block.quantizers, block.samples,
                      block.plane->row_bytes());
      block.samples += block.step[kX];
    };
    for (int i = 0; i < wanted_blocks_; ++i) {
      Block& block = blocks_[i];
      // It starts empty, one MCU to the left, which is in the plane's margin.
      block.samples = block.plane->at(block.first[kY] + row * block.step[kY],
                                      block.first[kX] + (mcus_.first[kX] - 1) * block.step[kX]);
    }
    const bool regular =
        entropy.template decode<&kIdctOrder>(mcus_.end[kX] - mcus_.first[kX], [&](int i) {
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
      if (mcus_.end[kX] == mcus_.count[kX]) *plane.at(row, last + 1) = *plane.at(row, last);
    }
    upsample(plane.at(near, left / 2), plane.at(far, left / 2),
             divide_up(window_.end(kX), 2) - left / 2, halved ? 8 : 4, halved ? 7 : 8, room);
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

  Idct idct_;
  const Color color_;
  const int channels_, components_;  // Of the target, and those of the file that it needs.
  const StoredWindow window_;
  u8* const target_;
  int sampling_[2];  // Pixels to a chroma sample.
  int chroma_size_[2];
  McuWindow mcus_;
  Plane planes_[3];
  Block blocks_[6] = {};
  int wanted_blocks_ = 0;
  const i64 row_room_;
  std::vector<u8> rows_;  // Room for a row of RGB pixels, one of Cb and one of Cr.
};

bool is_common(const ImageHeader& header, const JpegScan& scan) {
  for (int c = 1; c < scan.component_count; ++c) {
    if (scan.components[c].sampling[kY] * scan.components[c].sampling[kX] > 1) return false;
  }
  const int down = scan.components[0].sampling[kY], across = scan.components[0].sampling[kX];
  // libjpeg has another upsampling method for chroma planes at most two samples wide.
  return across == 1 ? down == 1 : across == 2 && down <= 2 && header.width > 4;
}

// `flatten` compiles all of the above for these instructions, and only in these two functions.
ROCAL_WITH_BMI2 [[gnu::flatten]] bool decode_baseline(Bytes file, const ImageHeader& header,
                                                      const DecodeSample& sample, Color color,
                                                      u8* target) {
  if (!is_common(header, header.scan)) return false;
  HuffmanDecoder entropy(file, header.scan);
  return WindowDecoder(file, header, header.scan, sample, color, target).decode(entropy);
}

ROCAL_WITH_BMI2 [[gnu::flatten]] bool decode_progressive(Bytes file, const ImageHeader& header,
                                                         const DecodeSample& sample, Color color,
                                                         u8* target) {
  const auto [frame, scans] = find_progressive_scans(file);
  if (scans.empty() || !is_common(header, frame)) return false;
  WindowDecoder window(file, header, frame, sample, color, target);
  ProgressiveDecoder entropy(file, header, frame, window.mcus());
  for (const ProgressiveScan& scan : scans) {
    if (!entropy.read(scan)) return false;
  }
  return window.decode(entropy);
}

}  // namespace

bool decode_common_jpeg(Bytes file, const ImageHeader& header, const DecodeSample& sample,
                        Color color, u8* target) {
  if (chosen_simd_level() == SimdLevel::portable || !__builtin_cpu_supports("bmi2")) return false;
  if (sample.eighths != 8) return false;
  return header.scan.start ? decode_baseline(file, header, sample, color, target)
                           : decode_progressive(file, header, sample, color, target);
}

}  // namespace rocal
#else
bool rocal::decode_common_jpeg(Bytes, const ImageHeader&, const DecodeSample&, Color, u8*) {
  return false;
}
#endif
