// The second bytes of JPEG's markers. The first is always 0xff.
#pragma once

namespace rocal {

enum JpegMarker {
  kTemporary = 0x01,
  kBaselineFrame = 0xc0,
  kExtendedFrame = 0xc1,
  kProgressiveFrame = 0xc2,
  kHuffmanTables = 0xc4,
  kReservedFrame = 0xc8,
  kArithmeticTables = 0xcc,
  kLastFrame = 0xcf,
  kFirstRestart = 0xd0,
  kLastRestart = 0xd7,
  kEndOfImage = 0xd9,
  kStartOfScan = 0xda,
  kQuantizationTables = 0xdb,
  kRestartInterval = 0xdd,
  kJfif = 0xe0,
  kExif = 0xe1,
  kAdobe = 0xee,
  kLastApplication = 0xef,
  kJpegLsFrame = 0xf7,
  kComment = 0xfe,
};

}  // namespace rocal
