#include "cpu/codecs/jpeg_decoder.h"

#include <csetjmp>
#include <cstdio>

#include "cpu/codecs/common_jpeg.h"
#include "cpu/codecs/huffman_decoder.h"
#include "cpu/codecs/libjpeg.h"
#include "cpu/codecs/place_row.h"

namespace rocal {
namespace {

// Chroma upsampling looks at a pixel's neighbours, so a window's outermost columns come out right
// only if these many more are decoded on each side.
constexpr int kMarginColumns = 2;
// libjpeg picks another upsampling method for chroma planes at most two samples wide.
constexpr int kMinColumns = 16;
// Each scan of a progressive file costs a pass over the whole image. Encoders write about ten.
constexpr int kMaxScans = 500;
constexpr int kRowsPerCall = 4;
// Rows are misaligned on purpose. libjpeg-turbo bypasses the cache when it writes aligned rows, and
// we read them again at once.
constexpr int kRowOffset = 8;

// Any other warning is treated as an error, because libjpeg would carry on with invented pixels.
// Warnings are recognised by their text, because their numbers differ between versions.
constexpr const char* kHarmlessWarnings[] = {
    "extraneous bytes before marker", "unknown JFIF revision", "Unknown Adobe color transform",
    "Invalid SOS parameters for sequential", "Inconsistent progression sequence"};
constexpr const char* kNoEndMarker = "Premature end of JPEG file";
constexpr const char* kOutOfMemory = "Insufficient memory";

// libjpeg asks for the coefficients of every MCU in a row, but uses only those from `first` to
// just before `end`.
struct McuColumns {
  int first, end, count;
  int next = 0;

  bool next_is_wanted() {
    const int column = next;
    next = column + 1 == count ? 0 : column + 1;
    return column >= first && column < end;
  }
};

// For the `columns` pixels from `left` of an image that is scaled by `eighths`.
McuColumns mcu_columns(const ImageHeader& header, int eighths, int left, int columns) {
  const int blocks = header.scan.components[0].sampling[kX], pixels = blocks * eighths;
  return {left / pixels, divide_up(left + columns, pixels), divide_up(header.width, 8 * blocks)};
}

// Owns one libjpeg decompression. libjpeg reports errors through a callback that must not return.
class Decompressor {
 public:
  explicit Decompressor(bool may_lack_end_marker) : may_lack_end_marker_(may_lack_end_marker) {
    info.err = library.std_error(&errors_);
    errors_.error_exit = report_error;
    errors_.emit_message = judge_message;
    progress_.progress_monitor = limit_scans;
    info.client_data = this;
  }
  Decompressor(const Decompressor&) = delete;
  ~Decompressor() { library.destroy_decompress(&info); }

  // `work` may be left by longjmp, so it must own nothing that has a destructor.
  template <class Work>
  void run(Work work) {
    if (setjmp(escape_)) {
      if (says(kOutOfMemory)) throw std::bad_alloc();
      throw BadSample(std::string("the JPEG data is damaged or unsupported (") + message_ + ")");
    }
    library.create_decompress(&info, library.version, library.decompress_bytes);
    info.progress = &progress_;
    work();
  }

  [[noreturn]] void fail(const char* why) {
    std::snprintf(message_, sizeof message_, "%s", why);
    std::longjmp(escape_, 1);
  }

  // Replaces libjpeg's Huffman decoder with ours. Call this after cropping the columns. Anything
  // that our decoder cannot read is then an error.
  void use(HuffmanDecoder& huffman, McuColumns columns) {
    // libjpeg keeps the type private, but every version 6b and libjpeg-turbo starts it like this.
    struct EntropyMethods {
      void (*start_pass)(libjpeg::Decompress*);
      int (*decode_mcu)(libjpeg::Decompress*, i16 (**blocks)[64]);
    };
    huffman_ = &huffman, columns_ = columns;
    EntropyMethods* methods;
    std::memcpy(&methods, reinterpret_cast<u8*>(&info) + library.entropy_offset, sizeof methods);
    methods->decode_mcu = [](libjpeg::Decompress* info, i16(**blocks)[64]) {
      Decompressor& self = owner(info);
      const bool wanted = self.columns_.next_is_wanted() && blocks;
      const bool regular = wanted ? self.huffman_->decode_mcu(blocks) : self.huffman_->skip(1);
      if (!regular) std::longjmp(self.escape_, 1);
      return 1;
    };
  }

  const libjpeg::Library& library = libjpeg::library();
  libjpeg::Decompress info{};

 private:
  static Decompressor& owner(libjpeg::Decompress* info) {
    return *static_cast<Decompressor*>(info->client_data);
  }

  bool says(const char* words) const { return std::strstr(message_, words); }

  static void report_error(libjpeg::Decompress* info) {
    info->err->format_message(info, owner(info).message_);
    std::longjmp(owner(info).escape_, 1);
  }

  static void judge_message(libjpeg::Decompress* info, int level) {
    if (level >= 0) return;  // Only a trace.
    Decompressor& self = owner(info);
    info->err->format_message(info, self.message_);
    for (const char* words : kHarmlessWarnings) {
      if (self.says(words)) return;
    }
    if (!self.may_lack_end_marker_ || !self.says(kNoEndMarker)) std::longjmp(self.escape_, 1);
  }

  static void limit_scans(libjpeg::Decompress* info) {
    if (info->input_scan_number <= kMaxScans) return;
    Decompressor& self = owner(info);
    std::snprintf(self.message_, sizeof self.message_, "more than %d scans", kMaxScans);
    std::longjmp(self.escape_, 1);
  }

  const bool may_lack_end_marker_;
  HuffmanDecoder* huffman_ = nullptr;
  McuColumns columns_{};
  libjpeg::Errors errors_{};
  libjpeg::Progress progress_{};
  std::jmp_buf escape_;
  char message_[libjpeg::kMessageBytes] = "";
};

libjpeg::ColorSpace output_space(const libjpeg::Decompress& info, Color color) {
  if (info.num_components == 4) return libjpeg::kCmyk;
  if (color == Color::gray) return libjpeg::kGray;
  return color == Color::bgr ? libjpeg::kBgr : libjpeg::kRgb;
}

// Converts in place, with Pillow's arithmetic. JPEG files store inks inverted: 255 is none.
void convert_cmyk(u8* row, int width, Color color) {
  for (int x = 0; x < width; ++x) {
    const int key = row[4 * x + 3];
    int rgb[3];
    for (int c = 0; c < 3; ++c) {
      const int ink = (255 - row[4 * x + c]) * key + 128;
      rgb[c] = key - ((ink + (ink >> 8)) >> 8);
    }
    if (color == Color::gray) {
      row[x] = (19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + 32768) >> 16;  // BT.601 luma.
    } else {
      for (int c = 0; c < 3; ++c) row[3 * x + c] = rgb[color == Color::bgr ? 2 - c : c];
    }
  }
}

// Narrows decoding to whole blocks around the window. Returns the first decoded column.
int crop_columns(Decompressor& decompressor, const ImageHeader& header,
                 const StoredWindow& window) {
  libjpeg::Decompress& info = decompressor.info;
  // libjpeg-turbo misplaces chroma when it both scales and crops 4:1:0 and the like.
  if (info.scale_num != 8 && header.max_sampling > 2) return 0;
  const int width = info.output_width;
  const int margin = window.size[kX] < kMinColumns ? kMinColumns : kMarginColumns;
  u32 left = greater(window.start[kX] - margin, 0);
  u32 columns = lesser(window.start[kX] + window.size[kX] + margin, width) - left;
  decompressor.library.crop_scanline(&info, &left, &columns);
  return left;
}

void decode_window(Bytes file, const ImageHeader& header, const DecodeSample& sample, Color color,
                   u8* target, HuffmanDecoder* huffman) {
  Decompressor decompressor(header.missing_end_at);
  const libjpeg::Library& library = decompressor.library;
  libjpeg::Decompress& info = decompressor.info;
  constexpr int kMaxComponents = 4, kRowAlignment = 64;
  const int max_bytes = divide_up(header.width * sample.eighths, 8) * kMaxComponents;
  const int row_bytes = divide_up(max_bytes + kRowOffset, kRowAlignment) * kRowAlignment;
  const std::unique_ptr<u8[]> memory(new u8[row_bytes * kRowsPerCall]);
  u8* rows[kRowsPerCall];
  for (int i = 0; i < kRowsPerCall; ++i) rows[i] = memory.get() + i * row_bytes + kRowOffset;

  decompressor.run([&] {
    library.mem_src(&info, file.data(), file.size());
    library.read_header(&info, true);
    // The target was sized from our own reading of the header.
    if (int(info.image_height) != header.height || int(info.image_width) != header.width) {
      decompressor.fail("two frame headers");
    }
    info.out_color_space = output_space(info, color);
    info.scale_num = sample.eighths;
    info.scale_denom = 8;
    // Each version of libjpeg-turbo guesses differently at the scans that a progressive file lacks.
    info.do_block_smoothing = false;
    library.start_decompress(&info);

    const int channels = color == Color::gray ? 1 : 3;
    const StoredWindow window =
        stored_window(sample, info.output_height, info.output_width, channels);
    const int left = crop_columns(decompressor, header, window);
    const int skipped_bytes = (window.start[kX] - left) * info.output_components;
    if (huffman) {
      decompressor.use(*huffman, mcu_columns(header, sample.eighths, left, info.output_width));
    }
    if (window.start[kY] > 0) library.skip_scanlines(&info, window.start[kY]);

    for (int y = 0; y < window.size[kY];) {
      const int count =
          library.read_scanlines(&info, rows, lesser(kRowsPerCall, window.size[kY] - y));
      if (count == 0) decompressor.fail("too few rows");
      for (int i = 0; i < count; ++i, ++y) {
        u8* const row = rows[i] + skipped_bytes;
        if (info.out_color_space == libjpeg::kCmyk) convert_cmyk(row, window.size[kX], color);
        place_row(row, window.size[kX], channels, target + window.origin + y * window.stride[kY],
                  window.stride[kX]);
      }
    }
  });
}

}  // namespace

void decode_jpeg(Bytes file, const ImageHeader& header, const DecodeSample& sample, Color color,
                 u8* target) {
  if (decode_common_jpeg(file, header, sample, color, target)) return;
  if (header.scan.start && libjpeg::library().entropy_offset) {
    try {
      HuffmanDecoder huffman(file, header.scan);
      return decode_window(file, header, sample, color, target, &huffman);
    } catch (const BadSample&) {
      // libjpeg on its own gives the pixels or the error.
    }
  }
  decode_window(file, header, sample, color, target, nullptr);
}

}  // namespace rocal
