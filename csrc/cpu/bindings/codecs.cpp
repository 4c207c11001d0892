// What rocal/loaders/decoders/images calls, on worker threads, to decode one file.
#include "cpu/bindings/bindings.h"
#include "cpu/codecs/decode_image.h"
#include "cpu/codecs/inflate.h"
#include "cpu/codecs/libjpeg.h"
#include "cpu/codecs/libwebp.h"
#include "cpu/codecs/tiff_compression.h"

namespace rocal {
namespace {

// Returns the pixels as [height, width, channels], or an error message if the file is damaged, or
// None if Python must decode it.
py::object decode_window(Table<u8> file, Table<ImageHeader> header, PixelType type,
                         std::array<int, 2> start, std::array<int, 2> size, int eighths,
                         int orientation) {
  py::array pixels(type.wide ? py::dtype::of<u16>() : py::dtype::of<u8>(),
                   std::vector<i64>{size[kY], size[kX], type.channels()});
  const DecodeSample sample = {
      0, pixels.strides(0), {start[kY], start[kX]}, {size[kY], size[kX]}, eighths, orientation};
  u8* const target = static_cast<u8*>(pixels.mutable_data());
  bool decoded;
  try {
    WithoutGil unlocked;
    decoded = decode_image(Bytes(file.data(), file.size()), *header.data(), sample, type, target);
  } catch (const BadSample& bad) {
    return py::str(bad.what());
  }
  return decoded ? py::object(pixels) : py::none();
}

// The libraries that this build is linked to. For each missing one, rocal uses a slower library or
// Pillow's copy.
const std::set<std::string> kLinked = {
#ifdef ROCAL_HAS_LIBJPEG
    "libjpeg-turbo",
#endif
#ifdef ROCAL_HAS_LIBDEFLATE
    "libdeflate",
#endif
#ifdef ROCAL_HAS_LIBWEBP
    "libwebp",
#endif
};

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
  module.attr("LINKED") = kLinked;
  module.def("use_libjpeg", libjpeg::use_library);
  module.def("use_libwebp", libwebp::use_library);
  module.def("avoid_libdeflate", avoid_libdeflate);
  py::class_<PixelType>(module, "PixelType").def(py::init<Color, bool, bool, bool>());
  module.def("decode_window", decode_window);
  module.def("unpack_lzw", unpack_strips<unpack_lzw>);
  module.def("unpack_packbits", unpack_strips<unpack_packbits>);
}

}  // namespace rocal
