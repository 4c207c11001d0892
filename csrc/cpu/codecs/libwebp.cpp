#include "cpu/codecs/libwebp.h"

#include <dlfcn.h>

#include <atomic>

#ifdef ROCAL_HAS_LIBWEBP
#include <webp/decode.h>
#endif

namespace rocal::libwebp {
namespace {

// Returns null unless the library's version is compatible. The result is never freed, because
// threads may still be using it.
const Library* checked(void* init_config, void* decode) {
  const Library found = {reinterpret_cast<decltype(Library::init_config)>(init_config),
                         reinterpret_cast<decltype(Library::decode)>(decode)};
  Config config;
  const bool suits = init_config && decode && found.init_config(&config, kVersion);
  return suits ? new Library(found) : nullptr;
}

#ifdef ROCAL_HAS_LIBWEBP
#define ROCAL_SAME_PLACE(ours, theirs) \
  static_assert(offsetof(Config, ours) == offsetof(WebPDecoderConfig, theirs))
ROCAL_SAME_PLACE(input.height, input.height);
ROCAL_SAME_PLACE(output.is_external_memory, output.is_external_memory);
ROCAL_SAME_PLACE(output.rgba, output.u.RGBA.rgba);
ROCAL_SAME_PLACE(output.size, output.u.RGBA.size);
ROCAL_SAME_PLACE(options.use_cropping, options.use_cropping);
ROCAL_SAME_PLACE(options.crop_height, options.crop_height);
static_assert(sizeof(Config) >= sizeof(WebPDecoderConfig));
static_assert(kRgb == MODE_RGB && kBgr == MODE_BGR && kOutOfMemory == VP8_STATUS_OUT_OF_MEMORY &&
              kUnsupported == VP8_STATUS_UNSUPPORTED_FEATURE);

const Library* const linked = checked(reinterpret_cast<void*>(WebPInitDecoderConfigInternal),
                                      reinterpret_cast<void*>(WebPDecode));
#else
const Library* const linked = nullptr;
#endif

const Library* load(const std::string& path) {
  void* const handle = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (!handle) return nullptr;
  return checked(dlsym(handle, "WebPInitDecoderConfigInternal"), dlsym(handle, "WebPDecode"));
}

std::atomic<const Library*> in_use = linked;

}  // namespace

const Library* library() { return in_use; }

void use_library(const std::string& path) { in_use = path.empty() ? linked : load(path); }

}  // namespace rocal::libwebp
