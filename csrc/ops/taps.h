// Resampling filters: which source pixels make up a resampled one, and with what weights.
#pragma once

#include "ops/stage_sample.h"

namespace rocal {

// The last two are for bytes, and have their weights rounded as Pillow's are.
enum class Filter {
  nearest,
  triangle,
  cubic,
  lanczos,
  gaussian,
  box,
  hamming,
  byte_cubic,
  byte_lanczos
};

ROCAL_INLINE double filter_radius(Filter filter) {
  if (filter == Filter::box) return 0.5;
  return filter == Filter::lanczos ? 3 : filter == Filter::cubic ? 2 : 1;
}

ROCAL_INLINE double filter_weight(Filter filter, double distance) {
  constexpr double kPi = 3.14159265358979323846;
  const double t = distance < 0 ? -distance : distance;
  if (t > filter_radius(filter)) return 0;
  switch (filter) {
    case Filter::cubic:  // Keys' kernel with a = -0.5.
      return t < 1 ? (1.5 * t - 2.5) * t * t + 1 : ((-0.5 * t + 2.5) * t - 4) * t + 2;
    case Filter::lanczos:
      return t == 0 ? 1 : 3 * sine(kPi * t) * sine(kPi * t / 3) / (kPi * kPi * t * t);
    case Filter::gaussian:
      return exponential(-4 * t * t);
    case Filter::box:
      return distance > -0.5;
    case Filter::hamming:
      return t == 0 ? 1 : sine(kPi * t) / (kPi * t) * (0.54 + 0.46 * sine(kPi * (t + 0.5)));
    default:
      return 1 - t;
  }
}

// The resampling of one axis.
class AxisFilter {
 public:
  ROCAL_INLINE AxisFilter(Filter filter, bool antialias, const StageSample& sample, int axis)
      : for_bytes_(filter == Filter::byte_cubic || filter == Filter::byte_lanczos),
        filter_(for_bytes_ ? shape_for_bytes(filter, sample, axis) : filter),
        antialias_(antialias),
        source_size_(sample.source_size[axis]),
        scaled_size_(sample.scaled_size[axis]),
        ratio_(static_cast<double>(source_size_) / scaled_size_),
        width_(antialias ? greater(ratio_, 1.0) : 1.0) {}

  // The same for every position, so that kernels can treat neighbours alike.
  ROCAL_INLINE int taps() const {
    return filter_ == Filter::nearest ? 1 : lesser(span(), source_size_);
  }

  // Writes taps() weights, `stride` apart, for one resampled position. Returns the source position
  // of the first; all of them lie inside the source.
  ROCAL_INLINE int weigh(int position, float* weights, int stride) const {
    if (filter_ == Filter::nearest) {
      weights[0] = 1;
      return (2 * i64{position} + 1) * source_size_ / (2 * i64{scaled_size_});
    }
    const double centre = (position + 0.5) * ratio_ - 0.5;
    const int start = first_tap(centre);
    const int count = taps();
    const int first = clamp(start, 0, source_size_ - count);
    for (int k = 0; k < count; ++k) weights[k * stride] = 0;

    // Taps past an edge are dropped when antialiasing, as in Pillow, and else repeat the edge.
    const int begin = antialias_ ? greater(start, 0) : start;
    const int end = antialias_ ? lesser(start + span(), source_size_) : start + span();
    const double narrowing = 1 / width_;
    if (for_bytes_) {
      weigh_in_fixed_point(begin, end, centre, weights + (begin - first) * stride, stride);
      return first;
    }
    float total = 0;
    for (int tap = begin; tap < end; ++tap) {
      const float weight = filter_weight(filter_, (tap - centre) * narrowing);
      weights[(clamp(tap, 0, source_size_ - 1) - first) * stride] += weight;
      total += weight;
    }
    for (int k = 0; k < count; ++k) weights[k * stride] /= total;
    return first;
  }

 private:
  // Bytes are resized one axis at a time. On the other axis, each pixel stays as it is.
  static ROCAL_INLINE Filter shape_for_bytes(Filter filter, const StageSample& sample, int axis) {
    if (sample.source_size[axis] == sample.scaled_size[axis]) return Filter::nearest;
    return filter == Filter::byte_cubic ? Filter::cubic : Filter::lanczos;
  }

  // Pillow's weights have 22 bits. Halfway across a sharp edge, the last one decides the rounding.
  ROCAL_INLINE void weigh_in_fixed_point(int begin, int end, double centre, float* weights,
                                         int stride) const {
    constexpr double kOne = 1 << 22;
    double total = 0;
    for (int tap = begin; tap < end; ++tap)
      total += filter_weight(filter_, (tap - centre) / width_);
    for (int tap = begin; tap < end; ++tap) {
      const double exact = filter_weight(filter_, (tap - centre) / width_) / total * kOne;
      weights[(tap - begin) * stride] = static_cast<int>(exact + (exact < 0 ? -0.5 : 0.5)) / kOne;
    }
  }

  // A pixel that lies just between two boxes belongs to the earlier one, as in Pillow.
  ROCAL_INLINE int first_tap(double centre) const {
    if (filter_ == Filter::box) return int(centre + 0.5 - 0.5 * width_ + 0.5);
    return ceiling(centre - filter_radius(filter_) * width_);
  }

  ROCAL_INLINE int span() const { return ceiling(2 * filter_radius(filter_) * width_); }

  bool for_bytes_;
  Filter filter_;
  bool antialias_;
  int source_size_;
  int scaled_size_;
  double ratio_;
  double width_;  // How far the filter is stretched.
};

}  // namespace rocal
