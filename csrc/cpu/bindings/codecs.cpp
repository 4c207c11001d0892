// What rocal/loaders/decoders/images calls, on worker threads, to decode one file.
#include "cpu/bindings/bindings.h"
#include "cpu/codecs/jpeg_decoder.h"
#include "cpu/codecs/libjpeg.h"
#include "cpu/codecs/tiff_compression.h"

namespace rocal {
namespace {

// The pixels, as [height, width, channels], or why there are none.
py::object decode_jpeg_window(Table<u8> file, Table<ImageHeader> header, Color color,
                              std::array<int, 2> start, std::array<int, 2> size, int eighths,
                              int orientation) {
  Table<u8> pixels({size[kY], size[kX], color == Color::gray ? 1 : 3});
  const DecodeSample sample = {
      0, pixels.strides(0), {start[kY], start[kX]}, {size[kY], size[kX]}, eighths, orientation};
  u8* const target = pixels.mutable_data();
  try {
    WithoutGil unlocked;
    decode_jpeg(Bytes(file.data(), file.size()), *header.data(), sample, color, target);
  } catch (const BadSample& bad) {
    return py::str(bad.what());
  }
  return std::move(pixels);
}

// Each row of `table` is a strip's offset and size in `file`, and then its offset and size in
// `target`. False if a strip is damaged.
template <bool (*unpack)(Bytes, u8*, i64)>
bool unpack_strips(Table<u8> file, Table<i64> table, Table<u8> target) {
  const Bytes packed(file.data(), file.size()), room(target.mutable_data(), target.size());
  const auto strips = table.unchecked<2>();
  WithoutGil unlocked;
  for (i64 i = 0; i < strips.shape(0); ++i) {
    u8* const place = const_cast<u8*>(room.slice(strips(i, 2), strips(i, 3)).data());
    if (!unpack(packed.slice(strips(i, 0), strips(i, 1)), place, strips(i, 3))) return false;
  }
  return true;
}

}  // namespace

void bind_codecs(py::module_& module) {
#ifdef ROCAL_HAS_LIBJPEG
  module.attr("HAS_LIBJPEG") = true;
#else
  module.attr("HAS_LIBJPEG") = false;
#endif
  module.def("use_libjpeg", libjpeg::use_library);
  module.def("decode_jpeg", decode_jpeg_window);
  module.def("drop_png_metadata", [](Table<u8> file) {
    u8* const data = file.mutable_data();
    const i64 size = file.size();
    WithoutGil unlocked;
    return drop_png_metadata(data, size);
  });
  module.def("unpack_lzw", unpack_strips<unpack_lzw>);
  module.def("unpack_packbits", unpack_strips<unpack_packbits>);
}

}  // namespace rocal
