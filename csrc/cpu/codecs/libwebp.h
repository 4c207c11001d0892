// The part of libwebp's binary interface that rocal calls.
//
// As with libjpeg.h, a build that finds the headers links to the library, and any other build loads
// Pillow's copy. libwebp.cpp checks these declarations against the real ones.
#pragma once

#include <cstddef>
#include <string>

#include "ops/portable.h"

namespace rocal::libwebp {

constexpr int kVersion = 0x0209;  // Only its high byte must match the library's.
constexpr int kRgb = 0, kBgr = 2;
constexpr int kOutOfMemory = 1, kUnsupported = 4;

// WebPDecoderConfig. It names the fields that rocal uses, and leaves room for the others.
struct Config {
  struct {
    int width, height;
    int rest[8];
  } input;
  struct {
    int colorspace, width, height, is_external_memory;
    u8* rgba;
    int stride;
    size_t size;
    void* rest[10];
  } output;
  struct {
    int bypass_filtering, no_fancy_upsampling;
    int use_cropping, crop_left, crop_top, crop_width, crop_height;
    int rest[12];
  } options;
};

struct Library {
  int (*init_config)(Config*, int version);
  int (*decode)(const u8* file, size_t bytes, Config*);  // Returns 0, or why it has failed.
};

// The copy in use. Null if there is none.
const Library* library();

// Uses the copy that the shared library at `path` has or links to, or for an empty path the one
// that rocal was linked to.
void use_library(const std::string& path);

}  // namespace rocal::libwebp
