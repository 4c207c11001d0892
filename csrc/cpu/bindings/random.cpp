// Random draws and permutations for a whole batch at once.
#include "cpu/runtime/random.h"

#include "cpu/bindings/bindings.h"

namespace rocal {

void bind_random(py::module_& module) {
  module.def("uniform", [](u64 key, u32 epoch, Table<i64> indices, int count) {
    const i64 rows = indices.size();
    Table<double> draws({i64{count}, rows});
    const i64* const index = indices.data();
    double* const out = draws.mutable_data();
    for (i64 row = 0; row < rows; ++row) {
      double block[4];
      for (int i = 0; i < count; ++i) {
        if (i % 4 == 0) draw_block(key, epoch, index[row], i / 4, block);
        out[i * rows + row] = block[i % 4];
      }
    }
    return draws;
  });
  module.def(
      "random_windows", [](u64 key, u32 epoch, Table<i64> indices, Table<i64> sizes,
                           std::array<double, 2> area, std::array<double, 2> ratio, int attempts) {
        const RandomWindows windows = {area, ratio, attempts};
        Table<i64> result({i64{4}, i64{indices.size()}});
        const auto index = indices.unchecked<1>();
        const auto size = sizes.unchecked<2>();
        auto out = result.mutable_unchecked<2>();
        for (i64 row = 0; row < index.size(); ++row) {
          const Window window = windows.draw(key, epoch, index[row], size(0, row), size(1, row));
          out(0, row) = window.top, out(1, row) = window.left;
          out(2, row) = window.height, out(3, row) = window.width;
        }
        return result;
      });
  module.def("symmetric_beta", py::vectorize([](u64 key, u32 epoch, i64 index, double alpha) {
               return symmetric_beta(key, epoch, index, alpha);
             }));
  module.def("permute", [](u64 key, u64 size, Table<i64> positions) {
    const Permutation permutation(key, size);
    Table<i64> result(positions.size());
    const i64* const position = positions.data();
    i64* const out = result.mutable_data();
    for (i64 i = 0, count = positions.size(); i < count; ++i) {
      if (u64(position[i]) >= size) throw std::out_of_range("position outside the permutation");
      out[i] = permutation(position[i]);
    }
    return result;
  });
  // For each of some numbers below `size`: how often it has come before.
  module.def("occurrences", [](Table<i64> numbers, i64 size) {
    std::vector<u32> seen(size);
    Table<i64> result(numbers.size());
    const i64* const number = numbers.data();
    i64* const out = result.mutable_data();
    for (i64 i = 0, count = numbers.size(); i < count; ++i) out[i] = seen.at(number[i])++;
    return result;
  });
}

}  // namespace rocal
