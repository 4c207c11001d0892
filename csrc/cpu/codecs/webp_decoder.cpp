// Decodes a window of a WebP file with libwebp, to the same bits as a whole decode. The library
// stops below the window, and filters and converts little else.
#include <vector>

#include "cpu/codecs/decode_image.h"
#include "cpu/codecs/libwebp.h"
#include "cpu/codecs/place_row.h"
#include "cpu/runtime/scratch.h"

namespace rocal {
namespace {

// Chroma is upsampled as if the crop were the whole image, so its outermost pixels are not right.
constexpr int kMargin = 2;

// A window with its margin. It starts at an even position, because libwebp would round an odd one.
struct Crop {
  Crop(const StoredWindow& window, const ImageHeader& header) {
    for (const int axis : {kY, kX}) {
      const int end = window.start[axis] + window.size[axis] + kMargin;
      start[axis] = greater(window.start[axis] - kMargin, 0) / 2 * 2;
      size[axis] = lesser(end, axis == kY ? header.height : header.width) - start[axis];
    }
  }

  i64 row_bytes() const { return 3 * size[kX]; }

  int start[2], size[2];
};

// Returns libwebp's status.
int decode_crop(Bytes file, const ImageHeader& header, Crop crop, bool bgr, u8* pixels) {
  const libwebp::Library& library = *libwebp::library();
  libwebp::Config config;
  library.init_config(&config, libwebp::kVersion);
  config.output.colorspace = bgr ? libwebp::kBgr : libwebp::kRgb;
  config.output.is_external_memory = true;
  config.output.rgba = pixels;
  config.output.stride = crop.row_bytes();
  config.output.size = crop.size[kY] * crop.row_bytes();
  config.options.use_cropping = true;
  config.options.crop_top = crop.start[kY], config.options.crop_height = crop.size[kY];
  config.options.crop_left = crop.start[kX], config.options.crop_width = crop.size[kX];
  const int status = library.decode(file.data(), file.size(), &config);
  if (!status && (config.input.height != header.height || config.input.width != header.width)) {
    throw BadSample("the WebP data does not have the size that its header gives");
  }
  return status;
}

}  // namespace

bool decode_webp(Bytes file, const ImageHeader& header, const DecodeSample& sample, PixelType type,
                 u8* target) {
  if (!libwebp::library()) return false;
  const StoredWindow window = stored_window(sample, header.height, header.width, type.bytes());
  const Crop crop(window, header);
  thread_local Scratch scratch;
  u8* const pixels = scratch.take(crop.size[kY] * crop.row_bytes());
  const int status = decode_crop(file, header, crop, type.color == Color::bgr, pixels);
  if (status == libwebp::kUnsupported) return false;  // An animation.
  // libwebp 1.6 also gives this status for damaged alpha. Python finds out which it was.
  if (status == libwebp::kOutOfMemory) return false;
  if (status) throw BadSample("the WebP data is damaged, cut short or unsupported");

  const int width = window.size[kX];
  std::vector<u8> grey(type.color == Color::gray ? width : 0);
  const u8* row = pixels + (window.start[kY] - crop.start[kY]) * crop.row_bytes() +
                  3 * (window.start[kX] - crop.start[kX]);
  for (int y = 0; y < window.size[kY]; ++y, row += crop.row_bytes()) {
    if (!grey.empty()) convert_pixels<3>(row, width, Color::gray, grey.data());
    place_row(grey.empty() ? row : grey.data(), width, type.bytes(),
              target + window.origin + y * window.stride[kY], window.stride[kX]);
  }
  return true;
}

}  // namespace rocal
