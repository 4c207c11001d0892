#include "cpu/codecs/libjpeg.h"

#include <dlfcn.h>

#include <atomic>
#include <csetjmp>
#include <cstdio>
#include <stdexcept>

#ifdef ROCAL_HAS_LIBJPEG
#include <jpeglib.h>
#endif

namespace rocal::libjpeg {
namespace {

// Calls `bind(field, real_name)` for each of a Library's functions.
#define ROCAL_BIND_LIBJPEG(bind)                     \
  bind(std_error, jpeg_std_error);                   \
  bind(create_decompress, jpeg_CreateDecompress);    \
  bind(destroy_decompress, jpeg_destroy_decompress); \
  bind(mem_src, jpeg_mem_src);                       \
  bind(read_header, jpeg_read_header);               \
  bind(start_decompress, jpeg_start_decompress);     \
  bind(crop_scanline, jpeg_crop_scanline);           \
  bind(skip_scanlines, jpeg_skip_scanlines);         \
  bind(read_scanlines, jpeg_read_scanlines)

template <class Function>
bool assign(Function& function, void* address) {
  function = reinterpret_cast<Function>(address);
  return address;
}

#ifdef ROCAL_HAS_LIBJPEG
#define ROCAL_SAME_PLACE(ours, theirs, field) \
  static_assert(offsetof(ours, field) == offsetof(theirs, field))
ROCAL_SAME_PLACE(Errors, jpeg_error_mgr, emit_message);
ROCAL_SAME_PLACE(Errors, jpeg_error_mgr, format_message);
ROCAL_SAME_PLACE(Errors, jpeg_error_mgr, msg_parm);
ROCAL_SAME_PLACE(Decompress, jpeg_decompress_struct, progress);
ROCAL_SAME_PLACE(Decompress, jpeg_decompress_struct, client_data);
ROCAL_SAME_PLACE(Decompress, jpeg_decompress_struct, image_height);
ROCAL_SAME_PLACE(Decompress, jpeg_decompress_struct, out_color_space);
ROCAL_SAME_PLACE(Decompress, jpeg_decompress_struct, scale_denom);
ROCAL_SAME_PLACE(Decompress, jpeg_decompress_struct, do_block_smoothing);
ROCAL_SAME_PLACE(Decompress, jpeg_decompress_struct, output_width);
ROCAL_SAME_PLACE(Decompress, jpeg_decompress_struct, output_components);
ROCAL_SAME_PLACE(Decompress, jpeg_decompress_struct, input_scan_number);
static_assert(sizeof(Errors) >= sizeof(jpeg_error_mgr));
static_assert(sizeof(Progress) >= sizeof(jpeg_progress_mgr));
static_assert(sizeof(Decompress) >= sizeof(jpeg_decompress_struct));
static_assert(+kGray == JCS_GRAYSCALE && +kRgb == JCS_RGB && +kCmyk == JCS_CMYK &&
              +kBgr == JCS_EXT_BGR && kMessageBytes >= JMSG_LENGTH_MAX);

const Library* linked() {
  static Library found = {JPEG_LIB_VERSION, sizeof(jpeg_decompress_struct),
                          offsetof(jpeg_decompress_struct, entropy)};
#define ROCAL_LINK(field, name) assign(found.field, reinterpret_cast<void*>(name))
  [[maybe_unused]] static const bool bound = [] {
    ROCAL_BIND_LIBJPEG(ROCAL_LINK);
    return true;
  }();
  return &found;
}
#else
const Library* linked() { return nullptr; }
#endif

// libjpeg refuses a caller that has the wrong version, or else the wrong size of struct. Its
// error then holds the right number, which this returns.
int number_wanted(const Library& library, int version) {
  std::jmp_buf escape;
  Errors errors{};
  Decompress info{};
  info.err = library.std_error(&errors);
  info.client_data = &escape;
  errors.error_exit = [](Decompress* info) {
    std::longjmp(*static_cast<std::jmp_buf*>(info->client_data), 1);
  };
  if (!setjmp(escape)) library.create_decompress(&info, version, 0);
  return errors.msg_parm[0];
}

// The library is never unloaded, because threads may still be using it.
const Library* load(const std::string& path) {
  void* const handle = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  Library found{};
#define ROCAL_LOOK_UP(field, name) \
  if (!handle || !assign(found.field, dlsym(handle, #name))) return nullptr
  ROCAL_BIND_LIBJPEG(ROCAL_LOOK_UP);
  found.version = number_wanted(found, 0);
  found.decompress_bytes = number_wanted(found, found.version);
  const bool known = found.version == 62 || found.version == 70 || found.version == 80;
  return known && found.decompress_bytes <= sizeof(Decompress) ? new Library(found) : nullptr;
}

std::atomic<const Library*> in_use = linked();

}  // namespace

const Library& library() {
  if (const Library* const found = in_use) return *found;
  throw std::runtime_error(
      "rocal was built without libjpeg-turbo, and found none in Pillow. Install Pillow from PyPI, "
      "or install libjpeg-turbo's headers and then rocal again");
}

void use_library(const std::string& path) { in_use = path.empty() ? linked() : load(path); }

}  // namespace rocal::libjpeg
