// Entropy decoding of a progressive JPEG file. Only the window's blocks keep their coefficients.
//
// Like the baseline decoder it accepts only flawless data. It reads all of every scan, as libjpeg
// does, so both find the same damage.
#pragma once

#include <utility>
#include <vector>

#include "cpu/codecs/image_header.h"
#include "cpu/codecs/progressive_scan.h"
#include "cpu/runtime/scratch.h"

namespace rocal {

// An image's MCUs, and the range of them that a window needs.
struct McuWindow {
  int count[2], first[2], end[2];
};

// Reads all scans, and then hands out MCUs as HuffmanDecoder does.
class ProgressiveDecoder {
 public:
  ProgressiveDecoder(Bytes file, const ImageHeader& header, const JpegScan& frame, McuWindow mcus)
      : file_(file), stream_(file, 0), mcus_(mcus), component_count_(frame.component_count) {
    i64 blocks = 0;
    for (int c = 0; c < component_count_; ++c) {
      Component& component = components_[c];
      for (const int axis : {kY, kX}) {
        const int sampling = component.sampling[axis] = frame.components[c].sampling[axis];
        const int pixels = axis == kY ? header.height : header.width;
        component.blocks[axis] =
            divide_up(pixels * sampling, 8 * frame.components[0].sampling[axis]);
        component.first[axis] = mcus.first[axis] * sampling;
        component.kept[axis] = (mcus.end[axis] - mcus.first[axis]) * sampling;
      }
      component.masks.resize(i64{component.blocks[kY]} * component.blocks[kX]);
      component.start =
          std::exchange(blocks, blocks + i64{component.kept[kY]} * component.kept[kX]);
    }
    thread_local Scratch scratch;
    size_t room = (blocks + 2) * sizeof(Block);
    void* memory = scratch.take(room);
    blocks_ = static_cast<Block*>(std::align(alignof(Block), sizeof(Block), memory, room));
    std::memset(blocks_, 0, (blocks + 1) * sizeof(Block));
    unwanted_ = blocks;
  }

  bool read(const ProgressiveScan& scan) {
    for (int i = 0; i < scan.component_count; ++i) {
      if (!scan.huffman_at[i]) continue;
      tables_[i].read(file_.data() + scan.huffman_at[i],
                      [&](u32 length, u32 byte) { return progressive_symbol(scan, length, byte); });
    }
    stream_.seek(scan.start);
    const bool regular = scan.first == 0 ? read_dc(scan)
                         : scan.refines  ? read_ac<true>(scan)
                                         : read_ac<false>(scan);
    return regular && stream_.position() == scan.end;
  }

  bool skip(i64 mcus) { return next_mcu_ += mcus, true; }

  // The MCUs must lie in one row of the window.
  template <const BlockOrder* kOrder, class NextBlock>
  ROCAL_INLINE bool decode(i64 mcus, NextBlock next_block) {
    static_assert(kOrder == &kIdctOrder);
    const int row = next_mcu_ / mcus_.count[kX], left = next_mcu_ % mcus_.count[kX];
    for (int column = left; column < left + mcus; ++column) {
      for (int c = 0, i = 0; c < component_count_; ++c) {
        for_blocks_of_mcu(components_[c], row, column, [&](const i16* block) {
          std::memcpy(next_block(i++), block, sizeof(Block));
        });
      }
    }
    return skip(mcus);
  }

 private:
  struct Block {
    alignas(32) i16 coefficients[64];
  };

  struct Component {
    int sampling[2];
    int blocks[2];          // Those that hold pixels. MCUs may have more.
    u32 first[2], kept[2];  // The window's blocks.
    i64 start;              // Of those, in `blocks_`.
    std::vector<u64> masks;
  };

  ROCAL_INLINE i16* block_at(const Component& component, u32 y, u32 x) const {
    y -= component.first[kY], x -= component.first[kX];
    const bool kept = y < component.kept[kY] && x < component.kept[kX];
    return blocks_[kept ? component.start + i64{y} * component.kept[kX] + x : unwanted_]
        .coefficients;
  }

  template <class Visit>
  ROCAL_INLINE void for_blocks_of_mcu(const Component& component, int row, int column,
                                      Visit visit) {
    const int down = component.sampling[kY], across = component.sampling[kX];
    for (int y = 0; y < down; ++y) {
      for (int x = 0; x < across; ++x)
        visit(block_at(component, row * down + y, column * across + x));
    }
  }

  // Calls `read_mcu(scan_reader, row, column)` for each of `size` MCUs.
  template <class ReadMcu>
  ROCAL_INLINE bool read_mcus(const ProgressiveScan& scan, const int (&size)[2], ReadMcu read_mcu) {
    const i64 total = i64{size[kY]} * size[kX];
    const i64 interval = scan.restart_interval ? scan.restart_interval : total;
    for (i64 done = 0; done < total; done += interval) {
      BitReader start;
      if (!stream_.start_interval(start)) return false;
      ScanReader own(scan, tables_);
      own.reader = start;
      int row = done / size[kX], column = done % size[kX];
      for (i64 left = std::min(interval, total - done); left > 0; --left) {
        read_mcu(own, row, column);
        if (!own.valid || stream_.ran_out(own.reader)) return false;
        if (++column == size[kX]) column = 0, ++row;
      }
    }
    return true;
  }

  // In a scan of one component, an MCU is one block.
  ROCAL_WITH_BMI2 [[gnu::noinline, gnu::flatten]] bool read_dc(const ProgressiveScan& scan) {
    const bool alone = scan.component_count == 1;
    const auto& size = alone ? components_[scan.components[0]].blocks : mcus_.count;
    return read_mcus(scan, size, [&](ScanReader& own, int row, int column) {
      own.reader.refill();
      for (int member = 0; member < scan.component_count; ++member) {
        const Component& component = components_[scan.components[member]];
        const auto read_block = [&](i16* block) {
          scan.refines ? own.refine_dc(block) : own.first_dc(scan, member, block);
        };
        alone ? read_block(block_at(component, row, column))
              : for_blocks_of_mcu(component, row, column, read_block);
      }
    });
  }

  template <bool kRefines>
  ROCAL_WITH_BMI2 [[gnu::noinline, gnu::flatten]] bool read_ac(const ProgressiveScan& scan) {
    Component& component = components_[scan.components[0]];
    u64* mask = component.masks.data();
    return read_mcus(scan, component.blocks, [&](ScanReader& own, int row, int column) {
      i16* const block = block_at(component, row, column);
      if constexpr (kRefines) {
        own.refine_ac(scan, *mask++, block, block != blocks_[unwanted_].coefficients);
      } else {
        own.first_ac(scan, *mask++, block);
      }
    });
  }

  Bytes file_;
  EntropyStream stream_;
  const McuWindow mcus_;
  const int component_count_;
  Component components_[3];
  Block* blocks_;
  i64 unwanted_;  // The block that takes what is written outside the window.
  HuffmanTable tables_[3];
  i64 next_mcu_ = 0;
};

}  // namespace rocal
