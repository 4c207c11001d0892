// Phase 5: undo the rows' filters, down to the window's bottom and up to its right edge. A group
// takes one image.
//
// A byte depends on those to its left and above it. So each thread has a run of a few columns, and
// works down them one row behind its left neighbour. The row above stays in its registers. An image
// that is wider than the group's runs goes in strips.
#include "hip/png/checksum.hip"

namespace rocal {

enum RowFilter { kNoFilter, kLeft, kUp, kAverage, kPaeth };

// It has no branch, because neighbouring threads are in rows with different filters.
ROCAL_INLINE int predict(u32 filter, int left, int above, int corner) {
  const u32 from_left = __sad(above, corner, 0), from_above = __sad(left, corner, 0);
  const u32 from_corner = __sad(left + above, 2 * corner, 0);
  const int nearest = from_left <= lesser(from_above, from_corner) ? left
                      : from_above <= from_corner                  ? above
                                                                   : corner;
  const int left_weight = filter == kLeft ? 2 : filter == kAverage;
  const int above_weight = filter == kUp ? 2 : filter == kAverage;
  return filter == kPaeth ? nearest : (left_weight * left + above_weight * above) >> 1;
}

// One thread's columns, whose units have kUnit bytes.
template <int kUnit>
class Run {
 public:
  static constexpr int kWords = run_bytes(kUnit) / 4;

  // Turns the next row's differences into its bytes, and the edge on its left into its own.
  ROCAL_INLINE void unfilter(u32 (&words)[kWords], RowEdge& edge) {
    u32 last[2] = {};
    ROCAL_UNROLL
    for (int first = 0; first < kUnit; ++first) {
      int left = byte_of(first < 4 ? edge.low : edge.high, first), corner = corners_[first];
      corners_[first] = left;
      ROCAL_UNROLL
      for (int i = first; i < 4 * kWords; i += kUnit) {
        left = (byte_of(words[i / 4], i) + predict(edge.filter, left, row_[i], corner)) & 0xff;
        corner = row_[i], row_[i] = left;
      }
      last[first / 4] |= u32(left) << first % 4 * 8;
    }
    edge.low = last[0], edge.high = last[1];
    ROCAL_UNROLL
    for (int i = 0; i < kWords; ++i) {
      words[i] =
          row_[4 * i] | row_[4 * i + 1] << 8 | row_[4 * i + 2] << 16 | u32(row_[4 * i + 3]) << 24;
    }
  }

 private:
  static ROCAL_INLINE int byte_of(u32 word, int i) { return word >> i % 4 * 8 & 0xff; }

  int row_[4 * kWords] = {}, corners_[kUnit] = {};
};

// Unfilters the strip that starts at `first_run`. It begins at row `top`, whose filter does not use
// the row above.
template <int kUnit>
ROCAL_INLINE void unfilter_strip(const Job& job, int first_run, int top,
                                 RowEdge (&handed)[2][kPngThreads]) {
  constexpr int kWords = Run<kUnit>::kWords;
  const PngImage& image = job.image;
  const int me = threadIdx.x, runs = lesser(image.end_run - first_run, kPngThreads);
  const int window_top = image.window.start[kY], bottom = window_top + image.window.size[kY];
  const int in_window = first_run + me - image.first_run,
            window_runs = image.end_run - image.first_run;
  const u32 row_bytes = image.row_bytes, own_bytes = 1 + (first_run + me) * 4 * kWords;
  const u32* const inflated = job.array<u32>(image.inflated);
  u32* const unfiltered = job.array<u32>(image.unfiltered);
  RowEdge* const edges = job.array<RowEdge>(image.edges);

  // A row is fetched a step before it is needed. Rows start at any byte.
  u32 fetched[kWords + 1];
  RowEdge fetched_edge = {};
  const auto fetch = [&](int y) {
    ROCAL_UNROLL
    for (int i = 0; i <= kWords; ++i) fetched[i] = inflated[(y * row_bytes + own_bytes) / 4 + i];
    if (me == 0) fetched_edge = edges[y];
  };
  if (me < runs) fetch(top);
  Run<kUnit> run;
  for (int step = top; step < bottom + runs - 1; ++step) {
    if (const int y = step - me; me < runs && y >= top && y < bottom) {
      RowEdge edge = me == 0 ? fetched_edge : handed[step % 2][me - 1];
      u32 words[kWords];
      ROCAL_UNROLL
      for (int i = 0; i < kWords; ++i) {
        words[i] = __funnelshift_r(fetched[i], fetched[i + 1], 8 * (y * row_bytes + own_bytes));
      }
      if (y + 1 < bottom) fetch(y + 1);
      run.unfilter(words, edge);
      handed[1 - step % 2][me] = edge;
      if (me == kPngThreads - 1) edges[y] = edge;
      if (y >= window_top && in_window >= 0) {
        ROCAL_UNROLL
        for (int i = 0; i < kWords; ++i)
          unfiltered[((y - window_top) * window_runs + in_window) * kWords + i] = words[i];
      }
    }
    __syncthreads();
  }
}

ROCAL_INLINE void unfilter(const Job& job) {
  __shared__ RowEdge handed[2][kPngThreads];  // Steps take turns with the two.
  // Where to start: the last row, no lower than the window's top, that ignores the row above.
  __shared__ u32 top;
  const PngImage& image = job.image;
  if (job.progress.unfinished) return;
  if (threadIdx.x == 0) top = 0;
  __syncthreads();
  bool flawed = !checksum_is_right(job);
  for (u32 y = threadIdx.x; y < image.window.start[kY] + image.window.size[kY]; y += kPngThreads) {
    const u32 filter = job.array<u8>(image.inflated)[y * image.row_bytes];
    job.array<RowEdge>(image.edges)[y] = {0, 0, filter};
    flawed |= filter > kPaeth;
    if (y <= image.window.start[kY] && filter <= kLeft) atomicMax(&top, y);
  }
  if (__syncthreads_or(flawed)) {
    job.progress.irregular = 1;
    return;
  }
  for (int run = 0; run < image.end_run; run += kPngThreads) {
    switch (image.unit_bytes) {
      case 1:
        unfilter_strip<1>(job, run, top, handed);
        break;
      case 2:
        unfilter_strip<2>(job, run, top, handed);
        break;
      case 3:
        unfilter_strip<3>(job, run, top, handed);
        break;
      case 4:
        unfilter_strip<4>(job, run, top, handed);
        break;
      case 6:
        unfilter_strip<6>(job, run, top, handed);
        break;
      default:
        unfilter_strip<8>(job, run, top, handed);
    }
  }
}
ROCAL_DECODE_KERNEL(png, unfilter, kPngThreads, 3)

}  // namespace rocal
