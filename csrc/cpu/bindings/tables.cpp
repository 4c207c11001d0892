// Fills the per-sample tables of images and stages. In NumPy this took most of a batch's planning.
#include "cpu/bindings/bindings.h"
#include "ops/taps.h"

namespace rocal {
namespace {

// int64 [rows, N], with any strides.
using Rows = py::array_t<i64>;

// The rows of the table of Python's Images.
enum { kHeight, kWidth, kOffset, kRowBytes, kPlaneBytes, kSampleBytes, kBranch, kImageRows };

Table<i64> lay_out(Rows sizes, i64 column_bytes, i64 planes, i64 row_alignment) {
  const auto size = sizes.unchecked<2>();
  Table<i64> result({i64{kImageRows}, i64{size.shape(1)}});
  auto table = result.mutable_unchecked<2>();
  for (i64 i = 0, offset = 0; i < size.shape(1); offset += table(kSampleBytes, i++)) {
    table(kHeight, i) = size(kY, i), table(kWidth, i) = size(kX, i);
    table(kOffset, i) = offset, table(kBranch, i) = 0;
    table(kRowBytes, i) = (size(kX, i) * column_bytes + row_alignment - 1) & -row_alignment;
    table(kPlaneBytes, i) = table(kRowBytes, i) * size(kY, i);
    table(kSampleBytes, i) = table(kPlaneBytes, i) * planes;
  }
  return result;
}

// Image i of the result is that of `options[choice[i]]`, whose branches count from
// `first_branches`.
Table<i64> choose_images(std::vector<Rows> options, std::vector<i64> first_branches,
                         Table<i64> choice) {
  const i64 count = choice.size();
  Table<i64> result({i64{kImageRows}, count});
  auto table = result.mutable_unchecked<2>();
  const i64* const chosen = choice.data();
  for (size_t number = 0; number < options.size(); ++number) {
    const auto option = options[number].unchecked<2>();
    for (i64 i = 0; i < count; ++i) {
      if (number && chosen[i] != i64(number)) continue;
      for (int row = 0; row < kImageRows; ++row) table(row, i) = option(row, i);
      table(kBranch, i) += first_branches[number];
    }
  }
  return result;
}

// `sources` and `targets` are tables of images. The rest are the pairs of Python's StagePlan.
Table<StageSample> stage_samples(Rows sources, i64 column_bytes, Rows targets, Rows origins,
                                 Rows source_sizes, Rows scaled_sizes, Rows firsts, Rows counts,
                                 Rows margins, Rows flips) {
  const auto source = sources.unchecked<2>(), target = targets.unchecked<2>();
  const auto origin = origins.unchecked<2>(), source_size = source_sizes.unchecked<2>();
  const auto scaled_size = scaled_sizes.unchecked<2>(), first = firsts.unchecked<2>();
  const auto count = counts.unchecked<2>(), margin = margins.unchecked<2>();
  const auto flipped = flips.unchecked<2>();
  Table<StageSample> result(target.shape(1));
  StageSample* const samples = result.mutable_data();
  for (i64 i = 0; i < target.shape(1); ++i) {
    StageSample& sample = samples[i] = {};
    sample.source_row_bytes = source(kRowBytes, i);
    sample.source_plane_bytes = source(kPlaneBytes, i);
    sample.source_offset =
        source(kOffset, i) + origin(kY, i) * sample.source_row_bytes + origin(kX, i) * column_bytes;
    sample.source_branch = source(kBranch, i);
    sample.target_offset = target(kOffset, i);
    sample.target_row_bytes = target(kRowBytes, i);
    sample.target_plane_bytes = target(kPlaneBytes, i);
    for (const int axis : {kY, kX}) {
      sample.source_size[axis] = source_size(axis, i);
      sample.scaled_size[axis] = scaled_size(axis, i);
      sample.first[axis] = first(axis, i) + (flipped(axis, i) ? count(axis, i) - 1 : 0);
      sample.direction[axis] = flipped(axis, i) ? -1 : 1;
      sample.target_size[axis] = target(kHeight + axis, i);
      sample.count[axis] = sample.target_size[axis] ? count(axis, i) : 0;
      sample.margin[axis] = margin(axis, i);
    }
  }
  return result;
}

// Sets each sample's tap counts and the place of its tap tables. Returns the tables' total words.
i64 plan_taps(Table<StageSample> table, Filter filter, bool antialias) {
  StageSample* const samples = table.mutable_data();
  i64 words = 0;
  for (i64 row = 0, rows = table.size(); row < rows; ++row) {
    StageSample& sample = samples[row];
    sample.taps_offset = words;
    for (const int axis : {kY, kX}) {
      sample.taps[axis] = AxisFilter(filter, antialias, sample, axis).taps();
      words += i64{sample.count[axis]} * (sample.taps[axis] + 1);
    }
  }
  return words;
}

}  // namespace

void bind_tables(py::module_& module) {
  module.def("lay_out", lay_out);
  module.def("choose_images", choose_images);
  module.def("stage_samples", stage_samples);
  module.def("plan_taps", plan_taps);
}

}  // namespace rocal
