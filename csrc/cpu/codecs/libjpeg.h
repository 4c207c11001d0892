// The part of libjpeg-turbo's binary interface that rocal calls.
//
// A build that finds libjpeg-turbo's headers links to that library. Any other build loads the copy
// that comes with Pillow. Both run the same decoder through these declarations, which is why they
// give the same pixels and find the same damage. libjpeg.cpp checks them against the real headers.
#pragma once

#include <cstddef>
#include <string>

#include "ops/portable.h"

namespace rocal::libjpeg {

struct Decompress;

enum ColorSpace : int { kGray = 1, kRgb = 2, kCmyk = 4, kBgr = 8 };
constexpr int kMessageBytes = 200;

// Each struct names the fields that rocal uses, and leaves room for the others. The named ones lie
// at the same places in versions 6b, 7 and 8 of the interface.

// jpeg_error_mgr.
struct Errors {
  void (*error_exit)(Decompress*);
  void (*emit_message)(Decompress*, int level);
  void* unused_method;
  void (*format_message)(Decompress*, char* text);
  void* another_unused_method;
  int msg_code;
  int msg_parm[20];
  void* rest[8];
};

// jpeg_progress_mgr.
struct Progress {
  void (*progress_monitor)(Decompress*);
  void* rest[4];
};

// jpeg_decompress_struct.
struct Decompress {
  Errors* err;
  void* mem;
  Progress* progress;
  void* client_data;
  void* state_and_source[2];
  u32 image_width, image_height;
  int num_components;
  ColorSpace jpeg_color_space, out_color_space;
  u32 scale_num, scale_denom;
  double output_gamma;
  int other_options[4];
  int do_block_smoothing;
  int palette_options[7];
  u32 output_width, output_height;
  int out_color_components, output_components;
  void* palette_state[2];
  u32 output_scanline;
  int input_scan_number;
  void* rest[100];
};

// The functions of one copy of libjpeg-turbo, named as there but without "jpeg_".
struct Library {
  int version;
  size_t decompress_bytes;  // How much of Decompress it uses.
  // Where Decompress points to the entropy decoder. 0 for a copy that the build could not check.
  size_t entropy_offset;

  Errors* (*std_error)(Errors*);
  void (*create_decompress)(Decompress*, int version, size_t bytes);
  void (*destroy_decompress)(Decompress*);
  void (*mem_src)(Decompress*, const u8* file, unsigned long bytes);
  int (*read_header)(Decompress*, int require_image);
  int (*start_decompress)(Decompress*);
  void (*crop_scanline)(Decompress*, u32* left, u32* columns);
  u32 (*skip_scanlines)(Decompress*, u32 count);
  u32 (*read_scanlines)(Decompress*, u8** rows, u32 count);
};

// The copy in use. Throws std::runtime_error if there is none.
const Library& library();

// Uses the copy that the shared library at `path` has or links to, or for an empty path the one
// that rocal was linked to. If that fails, library() says why.
void use_library(const std::string& path);

}  // namespace rocal::libjpeg
