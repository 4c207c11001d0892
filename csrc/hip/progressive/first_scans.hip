// Phase 2: read the scans that depend on no other. A group takes one scan.
//
// As in a baseline file, each thread reads a piece from a guessed state, and reads it again
// whenever the previous piece turns out to end elsewhere. A prefix sum then gives each piece its
// first block, and a last pass writes the coefficients.
#include "hip/progressive/dc_scan.h"

namespace rocal {

constexpr u32 kShortestPiece = 256;  // In bits. A shorter one would seldom fall into sync.

// Reads a first AC scan. Its `place` is how many of the band's coefficients the current block has
// had.
struct FirstAc {
  static constexpr int kTallies = 1;  // Blocks.

  ROCAL_INLINE u32 blocks() const { return block_count(job, c); }

  // Returns the symbol's bits.
  template <bool kWrites>
  ROCAL_INLINE u32 read_symbol(u32 next, u32& place, u32 (&tallies)[kTallies]) const {
    const Symbol found = table.decode(scan, next), symbol = found.or_zero(true);
    const bool ends = symbol.advance() == kEndOfBlock;
    place += symbol.advance();
    if (kWrites) {
      const int value = symbol.value(next);
      if (!found.packed || (!ends && place > band)) {
        job.progress.irregular = 1;
      } else if (value) {
        const u32 k = scan.first + place - 1;
        atomicOr(job.array<u32>(job.image.coded[c].masks) + 2 * tallies[0] + k / 32, 1u << k % 32);
        numbered_block(job, c, tallies[0]).set(k, signed_magnitude(value, scan.shift));
      }
    }
    if (place >= band) {
      const u32 digits = ends ? symbol.bits() - symbol.code_bits() : 0;
      tallies[0] += ended_blocks(next << symbol.code_bits(), digits);
      place = 0;
    }
    return symbol.bits();
  }

  const Job& job;
  const ProgressiveScan& scan;
  const ScanTable& table;
  int c;
  u32 band;
};

struct Cursor {
  u32 bit, place;
};

// Reads the symbols that start before `end_bit`. Without kWrites it only tallies them.
template <bool kWrites, class Kind>
ROCAL_INLINE Cursor read_piece(const Job& job, const Kind& kind, Cursor start, u32 end_bit,
                               u32 (&tallies)[Kind::kTallies]) {
  const u32 blocks = kind.blocks();
  StreamReader reader(job.stream(job.group), start.bit);
  while (reader.bit() < end_bit && (!kWrites || tallies[0] < blocks)) {
    reader.skip(kind.template read_symbol<kWrites>(reader.next(), start.place, tallies));
    if (kWrites && tallies[0] >= blocks) job.finish_scan(job.group, reader.bit());
  }
  return {reader.bit(), start.place};
}

// The first piece starts right, so each round settles at least one more.
template <class Kind>
ROCAL_INLINE void read_in_pieces(const Job& job, const Kind& kind) {
  __shared__ Cursor ends[kJpegThreads];
  const u32 me = threadIdx.x, bits = job.stream_bits(job.group);
  const u32 piece = greater(divide_up<u32>(bits, kJpegThreads), kShortestPiece);
  const u32 end_bit = lesser((me + 1) * piece, bits);
  const bool has_piece = me * piece < bits;
  Cursor start = {me * piece, 0};
  u32 tallies[Kind::kTallies] = {};
  bool stale = has_piece;
  do {
    if (stale) {
      for (u32& tally : tallies) tally = 0;
      ends[me] = read_piece<false>(job, kind, start, end_bit, tallies);
    }
    __syncthreads();
    const Cursor given = has_piece && me > 0 ? ends[me - 1] : start;
    stale = given.bit != start.bit || given.place != start.place;
    start = given;
  } while (__syncthreads_or(stale));

  u32 total;
  ROCAL_UNROLL
  for (int i = 0; i < Kind::kTallies; ++i) tallies[i] = sum_before<kJpegThreads>(tallies[i], total);
  if (has_piece) read_piece<true>(job, kind, start, end_bit, tallies);
}

ROCAL_INLINE void read_first_scans(const Job& job) {
  __shared__ ScanTable tables[3];
  const ProgressiveScan& scan = job.scan(job.group);
  if (scan.refines) {
    if (scan.first == 0) refine_dc(job, scan);
    return;
  }
  for (int i = 0; i < scan.component_count; ++i) {
    tables[i].build<kJpegThreads>(scan, job.file + scan.huffman_at[i]);
  }
  if (scan.first == 0) {
    read_in_pieces(job, FirstDc{job, scan, tables, DcOrder(job, scan)});
  } else {
    read_in_pieces(
        job, FirstAc{job, scan, tables[0], scan.components[0], u32(scan.last - scan.first + 1)});
  }
}
ROCAL_DECODE_KERNEL(progressive, read_first_scans, kJpegThreads)

}  // namespace rocal
