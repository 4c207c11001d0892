// Phase 6: convert the window's samples, and write its pixels upright. It gives the values that
// cpu/codecs/png_pixels.h gives.
#include "hip/png/phase.h"

namespace rocal {

struct Rgb {
  u32 red, green, blue;
};

// Sample number `index` of a row.
ROCAL_INLINE u32 sample_at(const u8* row, u32 index, u32 bits) {
  if (bits == 8) return row[index];
  if (bits == 16) return row[2 * index] << 8 | row[2 * index + 1];
  return u8(row[index * bits / 8] << index * bits % 8) >> (8 - bits);
}

// Alpha is dropped. Grey levels of few bits are stretched, and an index past the palette is black.
ROCAL_INLINE Rgb color_at(const Job& job, const u8* row, u32 x) {
  const PngImage& image = job.image;
  const u32 bits = image.bits, first = sample_at(row, x * image.samples, bits);
  if (image.samples >= 3) {
    return {first, sample_at(row, x * image.samples + 1, bits),
            sample_at(row, x * image.samples + 2, bits)};
  }
  if (image.palette_size && !image.raw) {
    const u8* const entry = job.file + image.palette_at + 3 * first;
    return first < image.palette_size ? Rgb{entry[0], entry[1], entry[2]} : Rgb{0, 0, 0};
  }
  const u32 level = bits < 8 && !image.raw ? first * (255 / ((1 << bits) - 1)) : first;
  return {level, level, level};
}

template <class Value>
ROCAL_INLINE void store_pixel(Rgb pixel, Color color, Value* target) {
  if (color == Color::gray) {
    target[0] = luma_of(pixel.red, pixel.green, pixel.blue);
  } else {
    target[0] = color == Color::bgr ? pixel.blue : pixel.red;
    target[1] = pixel.green;
    target[2] = color == Color::bgr ? pixel.red : pixel.blue;
  }
}

ROCAL_INLINE void write_pixels(const Job& job) {
  if (job.progress.unfinished || job.progress.irregular) return;
  const PngImage& image = job.image;
  const StoredWindow window = image.window;
  const u32 run = run_bytes(image.unit_bytes), row_bytes = (image.end_run - image.first_run) * run;
  const u32 left = window.start[kX] - image.first_run * (8 * run / (image.bits * image.samples));
  const u32 width = window.size[kX],
            end = lesser((job.group + 1) * kGroupPixels, window.size[kY] * width);
  for (u32 i = job.group * kGroupPixels + threadIdx.x; i < end; i += kPngThreads) {
    const u32 y = i / width, x = i - y * width;
    const Rgb pixel = color_at(job, job.array<u8>(image.unfiltered) + y * row_bytes, left + x);
    u8* const target = job.target + window.origin + y * window.stride[kY] + x * window.stride[kX];
    image.wide ? store_pixel(pixel, image.color, reinterpret_cast<u16*>(target))
               : store_pixel(pixel, image.color, target);
  }
}
ROCAL_DECODE_KERNEL(png, write_pixels, kPngThreads)

}  // namespace rocal
