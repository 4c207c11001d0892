#include "cpu/jpeg_decoder.h"

#include <csetjmp>
#include <cstdio>

// clang-format off: jerror.h needs jpeglib.h first.
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "cpu/huffman_decoder.h"
#include "cpu/place_row.h"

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
// libjpeg-turbo writes aligned rows past the cache, and these are read again at once.
constexpr int kRowOffset = 8;

// libjpeg reports errors through a callback that must not return.
class Decompressor {
 public:
  Decompressor() {
    info.err = jpeg_std_error(&errors_);
    errors_.error_exit = fail;
    errors_.emit_message = judge_message;
    progress_.progress_monitor = limit_scans;
    info.client_data = this;
  }
  Decompressor(const Decompressor&) = delete;
  ~Decompressor() { jpeg_destroy_decompress(&info); }

  // `work` may be left by longjmp, so it must own nothing that has a destructor.
  template <class Work>
  void run(Work work) {
    if (setjmp(escape_)) {
      if (errors_.msg_code == JERR_OUT_OF_MEMORY) throw std::bad_alloc();
      throw BadSample(std::string("the JPEG data is damaged or unsupported (") + message_ + ")");
    }
    jpeg_create_decompress(&info);
    info.progress = &progress_;
    work();
  }

  // Call this after jpeg_start_decompress. The decoder's every complaint is an error.
  void use(HuffmanDecoder& huffman) {
    // libjpeg keeps the type private, but every version 6b and libjpeg-turbo starts it like this.
    struct EntropyMethods {
      void (*start_pass)(j_decompress_ptr);
      boolean (*decode_mcu)(j_decompress_ptr, JBLOCKROW*);
    };
    huffman_ = &huffman;
    reinterpret_cast<EntropyMethods*>(info.entropy)->decode_mcu = [](j_decompress_ptr info,
                                                                     JBLOCKROW* blocks) -> boolean {
      auto& self = *static_cast<Decompressor*>(info->client_data);
      if (!self.huffman_->decode_mcu(blocks)) std::longjmp(self.escape_, 1);
      return TRUE;
    };
  }

  jpeg_decompress_struct info{};

 private:
  static void fail(j_common_ptr common) {
    auto& self = *static_cast<Decompressor*>(common->client_data);
    common->err->format_message(common, self.message_);
    std::longjmp(self.escape_, 1);
  }

  // After any other warning libjpeg would carry on with invented pixels.
  static void judge_message(j_common_ptr common, int level) {
    const int code = common->err->msg_code;
    const bool harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR ||
                          code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL ||
                          code == JWRN_BOGUS_PROGRESSION;
    if (level < 0 && !harmless) fail(common);
  }

  static void limit_scans(j_common_ptr common) {
    auto& self = *static_cast<Decompressor*>(common->client_data);
    if (self.info.input_scan_number <= kMaxScans) return;
    std::snprintf(self.message_, sizeof self.message_, "more than %d scans", kMaxScans);
    std::longjmp(self.escape_, 1);
  }

  HuffmanDecoder* huffman_ = nullptr;
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf escape_;
  char message_[JMSG_LENGTH_MAX] = "";
};

J_COLOR_SPACE output_space(const jpeg_decompress_struct& info, Color color) {
  if (info.num_components == 4) return JCS_CMYK;
  return color == Color::gray ? JCS_GRAYSCALE : color == Color::bgr ? JCS_EXT_BGR : JCS_RGB;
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
int crop_columns(jpeg_decompress_struct& info, const StoredWindow& window) {
  // libjpeg-turbo misplaces chroma when it both scales and crops 4:1:0 and the like.
  if (info.scale_num != 8 && greater(info.max_h_samp_factor, info.max_v_samp_factor) > 2) return 0;
  const int width = info.output_width;
  const int margin = window.size[kX] < kMinColumns ? kMinColumns : kMarginColumns;
  JDIMENSION left = greater(window.start[kX] - margin, 0);
  JDIMENSION columns = lesser(window.start[kX] + window.size[kX] + margin, width) - left;
  jpeg_crop_scanline(&info, &left, &columns);
  return left;
}

void decode_window(Bytes file, const ImageHeader& header, const DecodeSample& sample, Color color,
                   u8* target, HuffmanDecoder* huffman) {
  Decompressor decompressor;
  jpeg_decompress_struct& info = decompressor.info;
  decompressor.run([&] {
    jpeg_mem_src(&info, file.data(), file.size());
    jpeg_read_header(&info, TRUE);
    // The target was sized from our own reading of the header.
    if (int(info.image_height) != header.height || int(info.image_width) != header.width) {
      ERREXIT(&info, JERR_SOF_DUPLICATE);
    }
    info.out_color_space = output_space(info, color);
    info.scale_num = sample.eighths;
    info.scale_denom = 8;
    jpeg_start_decompress(&info);
    if (huffman) decompressor.use(*huffman);

    const int channels = color == Color::gray ? 1 : 3;
    const StoredWindow window =
        stored_window(sample, info.output_height, info.output_width, channels);
    const int skipped_bytes =
        (window.start[kX] - crop_columns(info, window)) * info.output_components;
    JSAMPARRAY rows = info.mem->alloc_sarray(
        reinterpret_cast<j_common_ptr>(&info), JPOOL_IMAGE,
        info.output_width * info.output_components + kRowOffset, kRowsPerCall);
    for (int i = 0; i < kRowsPerCall; ++i) rows[i] += kRowOffset;
    if (window.start[kY] > 0) jpeg_skip_scanlines(&info, window.start[kY]);

    for (int y = 0; y < window.size[kY];) {
      const int count = jpeg_read_scanlines(&info, rows, lesser(kRowsPerCall, window.size[kY] - y));
      if (count == 0) ERREXIT(&info, JERR_TOO_LITTLE_DATA);
      for (int i = 0; i < count; ++i, ++y) {
        u8* const row = rows[i] + skipped_bytes;
        if (info.out_color_space == JCS_CMYK) convert_cmyk(row, window.size[kX], color);
        place_row(row, window.size[kX], channels, target + window.origin + y * window.step[kY],
                  window.step[kX]);
      }
    }
  });
}

}  // namespace

void decode_jpeg(Bytes file, const ImageHeader& header, const DecodeSample& sample, Color color,
                 u8* target) {
  if (header.scan.start) {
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
