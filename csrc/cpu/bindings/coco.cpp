// Draws a batch's instance masks from COCO's polygons and run lengths.
#include "cpu/bindings/bindings.h"
#include "cpu/formats/coco/mask_mover.h"

namespace rocal {
namespace {

// A row of the table of masks. It has polygons or runs, or neither.
struct Mask {
  i64 sample, first_polygon, end_polygon, first_run, end_run;
};

void check_span(i64 begin, i64 end, i64 size) {
  if (begin < 0 || begin > end || end > size) {
    throw std::out_of_range("a mask is outside its index");
  }
}

// `sizes` is [motions + 1, 2, samples] and `matrices` is [motions, samples, 3, 3]. Threads take a
// mask at a time, since a detector's batches are small and some images have most of the objects.
std::unique_ptr<JobHandle> draw_masks(u64 address, Table<i64> mask_table, Table<i64> vertex_starts,
                                      Table<float> vertices, Table<u32> runs, Table<i64> sizes,
                                      Table<double> matrices, bool packed) {
  const auto movers = std::make_shared<std::deque<MaskMover>>();
  for (i64 sample = 0; sample < sizes.shape(2); ++sample) {
    const auto size = [&](i64 i) {
      return Size{int(sizes.at(i, 0, sample)), int(sizes.at(i, 1, sample))};
    };
    MaskMover& mover = movers->emplace_back(size(0));
    for (i64 i = 1; i < sizes.shape(0); ++i)
      mover.add_motion(matrices.data(i - 1, sample), size(i));
  }

  const auto* const masks = reinterpret_cast<const Mask*>(mask_table.data());
  const i64* const starts = vertex_starts.data();
  std::vector<u8*> targets;
  for (i64 i = 0; i < mask_table.shape(0); ++i) {
    const Mask& mask = masks[i];
    check_span(mask.first_run, mask.end_run, runs.size());
    check_span(mask.first_polygon, mask.end_polygon, vertex_starts.size() - 1);
    for (i64 polygon = mask.first_polygon; polygon < mask.end_polygon; ++polygon) {
      check_span(starts[polygon], starts[polygon + 1], vertices.size() / 2);
    }
    targets.push_back(reinterpret_cast<u8*>(address));
    const MaskMover& mover = movers->at(mask.sample);
    address += packed ? mover.packed_bytes() : mover.target_bytes();
  }

  auto work = [movers, masks, starts, targets, packed, vertices = vertices.data(),
               runs = runs.data()](int i) {
    const Mask& mask = masks[i];
    MaskMover& mover = (*movers)[mask.sample];
    const i64 polygons = mask.end_polygon - mask.first_polygon;
    const Size size = mover.source();
    const Patch patch = polygons
                            ? fill_polygons(vertices, starts + mask.first_polygon, polygons, size)
                            : fill_runs(runs + mask.first_run, mask.end_run - mask.first_run, size);
    packed ? mover.draw_packed(patch, targets[i]) : mover.draw(patch, targets[i]);
  };
  return std::make_unique<JobHandle>(targets.size(), work,
                                     py::make_tuple(mask_table, vertex_starts, vertices, runs));
}

}  // namespace

void bind_coco(py::module_& module) {
  module.attr("POLYGON_GRID") = kPolygonGrid;
  module.attr("MAX_COORDINATE") = kMaxCoordinate;
  module.def("draw_masks", draw_masks);
  module.def("unpack_runs", [](std::string_view text) {
    const std::vector<i64> runs = unpack_runs(text);
    return Table<i64>(runs.size(), runs.data());
  });
}

}  // namespace rocal
