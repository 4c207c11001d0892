#include "cpu/gpu/decoders/jpeg_frame.h"

namespace rocal {
namespace {

int log2_of(int sampling) { return sampling / 2; }  // It is 1, 2 or 4.

void describe_sizes(const ImageHeader& header, const JpegScan& scan, int c,
                    JpegComponent& component) {
  for (const int axis : {kY, kX}) {
    component.sampling_log2[axis] = log2_of(scan.components[c].sampling[axis]);
    const int shrink = component.shrink_log2[axis] =
        log2_of(scan.components[0].sampling[axis]) - component.sampling_log2[axis];
    component.size[axis] = divide_up(axis == kY ? header.height : header.width, 1 << shrink);
  }
}

void describe_blocks(const StoredWindow& window, JpegComponent& component) {
  for (const int axis : {kY, kX}) {
    const int shrink = component.shrink_log2[axis];
    const int neighbours = shrink == 1;  // Smooth upsampling reads one more sample each way.
    const int first = greater((window.start[axis] >> shrink) - neighbours, 0);
    const int last = lesser(((window.start[axis] + window.size[axis] - 1) >> shrink) + neighbours,
                            component.size[axis] - 1);
    component.first_block[axis] = first / 8;
    component.blocks[axis] = last / 8 - first / 8 + 1;
  }
}

}  // namespace

i64 mcus_along(const ImageHeader& header, const JpegScan& scan, int axis) {
  return divide_up(axis == kY ? header.height : header.width,
                   8 * scan.components[0].sampling[axis]);
}

void describe_frame(const ImageFile& file, const JpegScan& scan, JpegFrame& frame) {
  frame.color = file.type.color;
  frame.window = file.window();
  frame.mcus_across = mcus_along(file.header, scan, kX);
  frame.component_count = frame.color == Color::gray ? 1 : scan.component_count;
  for (int c = 0; c < scan.component_count; ++c) {
    JpegComponent& component = frame.components[c];
    component.quantization_at = scan.components[c].quantization_at;
    component.first_slot = frame.mcu_blocks;
    frame.mcu_blocks += scan.components[c].sampling[kY] * scan.components[c].sampling[kX];
    describe_sizes(file.header, scan, c, component);
    if (c < frame.component_count) describe_blocks(frame.window, component);
  }
}

PixelGroups reserve_planes(JpegFrame& frame, Needs& needs) {
  u32 groups = 0;
  for (int c = 0; c < frame.component_count; ++c) {
    JpegComponent& component = frame.components[c];
    const i64 blocks = i64{component.blocks[kY]} * component.blocks[kX];
    component.plane = needs.reserve(64 * blocks);
    component.first_group = groups;
    groups += divide_up<i64>(blocks, kBlockThreads);
  }
  const i64 patches =
      i64{divide_up(frame.window.size[kY], kColorRows)} * divide_up(frame.window.size[kX], 4);
  return {groups, u32(divide_up<i64>(patches, kJpegThreads))};
}

}  // namespace rocal
