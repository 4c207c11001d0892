#include "cpu/video/cuvid.h"

#include <dlfcn.h>

#include <optional>

#include "cpu/runtime/thread_pool.h"

namespace rocal::cuvid {
namespace {

std::optional<Library> load() {
  void* const video = dlopen("libnvcuvid.so.1", RTLD_NOW);
  void* const cuda = dlopen("libcuda.so.1", RTLD_NOW);
  if (!video || !cuda) return {};
  bool complete = true;
  const auto find = [&](auto& function, void* handle, const char* name) {
    function = reinterpret_cast<std::decay_t<decltype(function)>>(dlsym(handle, name));
    complete &= function != nullptr;
  };
  Library found;
  find(found.capabilities, video, "cuvidGetDecoderCaps");
  find(found.create_parser, video, "cuvidCreateVideoParser");
  find(found.parse, video, "cuvidParseVideoData");
  find(found.destroy_parser, video, "cuvidDestroyVideoParser");
  find(found.create_decoder, video, "cuvidCreateDecoder");
  find(found.resize_decoder, video, "cuvidReconfigureDecoder");
  find(found.destroy_decoder, video, "cuvidDestroyDecoder");
  find(found.decode, video, "cuvidDecodePicture");
  find(found.status, video, "cuvidGetDecodeStatus");
  find(found.map, video, "cuvidMapVideoFrame64");
  find(found.unmap, video, "cuvidUnmapVideoFrame64");
  find(found.create_stream, cuda, "cuStreamCreate");
  find(found.destroy_stream, cuda, "cuStreamDestroy_v2");
  find(found.copy_rows, cuda, "cuMemcpy2DAsync_v2");
  return complete ? std::optional(found) : std::nullopt;
}

}  // namespace

const Library* library() {
  static const std::optional<Library> loaded = load();
  return loaded ? &*loaded : nullptr;
}

void check(int status, const char* what) {
  if (status) throw BadSample("NVDEC cannot " + (what + (": error " + std::to_string(status))));
}

}  // namespace rocal::cuvid
