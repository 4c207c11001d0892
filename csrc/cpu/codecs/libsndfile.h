// The part of libsndfile's binary interface that rocal calls. It uses the copy that the package
// soundfile has loaded, so building rocal needs no headers for it.
#pragma once

#include "ops/portable.h"

namespace rocal::libsndfile {

constexpr int kRead = 0x10;
constexpr int kCodingMask = 0xffff;
constexpr int kLastPlainCoding = 0x11;  // Integers, which FLAC counts as, floats, mu-law and A-law.
constexpr int kMpegLayer1 = 0x80, kMpegLayer3 = 0x82;

// SF_INFO.
struct Info {
  i64 frames;
  int rate, channels, format, sections, seekable;
};

// SF_VIRTUAL_IO.
struct Callbacks {
  i64 (*size)(void* file);
  i64 (*seek)(i64 offset, int whence, void* file);
  i64 (*read)(void* target, i64 count, void* file);
  i64 (*write)(const void* source, i64 count, void* file);
  i64 (*tell)(void* file);
};

struct Library {
  void* (*open_virtual)(const Callbacks*, int mode, Info*, void* file);
  i64 (*seek)(void* sound, i64 frames, int whence);
  i64 (*readf_float)(void* sound, float* target, i64 frames);
  int (*error)(void* sound);
  const char* (*strerror)(void* sound);
  int (*close)(void* sound);
};

}  // namespace rocal::libsndfile
