// Moves a batch's boxes, matches them to anchors, and draws crops that keep them in view.
#include "cpu/bindings/bindings.h"
#include "cpu/boxes/anchors.h"
#include "cpu/boxes/moved_box.h"
#include "cpu/boxes/windows.h"

namespace rocal {
namespace {

using Four = std::array<float, 4>;

// A batch's boxes. `corners` is [boxes, 4]. `bounds` has the index of each sample's first box, and
// then the total.
struct BoxLists {
  BoxLists(const Table<float>& corners, const Table<i64>& bounds)
      : items(reinterpret_cast<const Box*>(corners.data())),
        starts(bounds.data()),
        rows(bounds.size() - 1) {}

  Boxes operator[](int row) const {
    return {items + starts[row], int(starts[row + 1] - starts[row])};
  }

  const Box* items;
  const i64* starts;
  int rows;
};

// Makes a job that writes a Target for each anchor of each sample. `write(anchors, boxes, index of
// the first box, target)` does one sample.
template <class Target, class Write>
std::unique_ptr<JobHandle> target_job(py::object anchors, Table<float> corners, Table<i64> bounds,
                                      u64 address, py::object owned, Write write) {
  const BoxLists lists(corners, bounds);
  auto work = [lists, address, write, all = anchors.cast<const Anchors*>()](int row) {
    auto* const target = reinterpret_cast<Target*>(address) + i64{row} * all->size();
    write(*all, lists[row], lists.starts[row], target);
  };
  return std::make_unique<JobHandle>(lists.rows, work,
                                     py::make_tuple(anchors, corners, bounds, owned));
}

const int* assigned(const Anchors& anchors, Boxes boxes, float criteria) {
  thread_local std::vector<int> matches;
  matches.resize(anchors.size());
  anchors.assign(boxes, criteria, matches.data());
  return matches.data();
}

auto match_job(py::object anchors, Table<float> corners, Table<i64> bounds, float low, float high,
               bool spare_best, u64 address) {
  return target_job<int>(anchors, corners, bounds, address, py::none(),
                         [=](const Anchors& all, Boxes boxes, i64, int* target) {
                           all.match(boxes, low, high, spare_best, target);
                         });
}

auto label_job(py::object anchors, Table<float> corners, Table<i64> bounds, float criteria,
               Table<i64> labels, u64 address) {
  auto write = [criteria, labels = labels.data()](const Anchors& all, Boxes boxes, i64 first,
                                                  i64* target) {
    const int* const matches = assigned(all, boxes, criteria);
    for (int i = 0; i < all.size(); ++i)
      target[i] = matches[i] < 0 ? 0 : labels[first + matches[i]];
  };
  return target_job<i64>(anchors, corners, bounds, address, labels, write);
}

auto encode_job(py::object anchors, Table<float> corners, Table<i64> bounds, float criteria,
                bool offset, Four means, Four stds, u64 address) {
  auto write = [=](const Anchors& all, Boxes boxes, i64, Four* target) {
    const int* const matches = assigned(all, boxes, criteria);
    for (int i = 0; i < all.size(); ++i) {
      const Box &anchor = all[i], &box = matches[i] < 0 ? anchor : boxes.items[matches[i]];
      if (!offset) {
        target[i] = {box.centre_x(), box.centre_y(), box.width(), box.height()};
      } else if (matches[i] < 0) {
        target[i] = {};
      } else {
        const Four deltas = {(box.centre_x() - anchor.centre_x()) / anchor.width(),
                             (box.centre_y() - anchor.centre_y()) / anchor.height(),
                             std::log(box.width() / anchor.width()),
                             std::log(box.height() / anchor.height())};
        for (int k = 0; k < 4; ++k) target[i][k] = (deltas[k] - means[k]) / stds[k];
      }
    }
  };
  return target_job<Four>(anchors, corners, bounds, address, py::none(), write);
}

// `rules` has a WindowRule for each row, and `thresholds` a row for each too.
Table<i64> draw_windows(const BoxWindows& windows, u64 key, u32 epoch, Table<i64> indices,
                        Table<i64> sizes, Table<double> rules, Table<double> thresholds,
                        Table<float> corners, Table<i64> bounds) {
  const BoxLists lists(corners, bounds);
  Table<i64> result({4, lists.rows});
  for (int row = 0; row < lists.rows; ++row) {
    const Window window =
        windows.draw(key, epoch, indices.at(row), sizes.at(0, row), sizes.at(1, row),
                     *reinterpret_cast<const WindowRule*>(rules.data(row)), thresholds.data(row),
                     thresholds.shape(1), lists[row]);
    result.mutable_at(0, row) = window.top, result.mutable_at(1, row) = window.left;
    result.mutable_at(2, row) = window.height, result.mutable_at(3, row) = window.width;
  }
  return result;
}

// `matrices` is [motions, samples, 3, 3], `sizes` is [motions, 2, samples], and `flags` has
// `by_centres` and `warps` in that shape. Gives the corners, and the three shares of each box.
auto move_boxes(Table<double> corners, Table<i64> bounds, Table<double> matrices, Table<i64> sizes,
                Table<u8> flags, double nearest) {
  const i64 count = corners.shape(0);
  Table<double> moved({count, i64{4}}), shares({i64{3}, count});
  const auto* const given = reinterpret_cast<const MovedBox::Corners*>(corners.data());
  auto* const results = reinterpret_cast<MovedBox::Corners*>(moved.mutable_data());
  auto share = shares.mutable_unchecked<2>();
  const auto size = sizes.unchecked<3>();
  const auto flag = flags.unchecked<3>();
  const auto matrix = matrices.unchecked<4>();
  std::vector<MovedBox::Motion> motions(sizes.shape(0));
  for (i64 row = 0, i = 0; row < sizes.shape(2); ++row) {
    for (size_t m = 0; m < motions.size(); ++m) {
      motions[m] = {&matrix(m, row, 0, 0), double(size(m, 0, row)), double(size(m, 1, row)),
                    flag(m, 0, row) != 0,  flag(m, 1, row) != 0,    nearest};
    }
    for (const i64 end = lesser(bounds.at(row + 1), count); i < end; ++i) {
      MovedBox box(given[i]);
      for (const MovedBox::Motion& motion : motions) box.move(motion);
      results[i] = box.corners();
      share(0, i) = box.visibility, share(1, i) = box.least_share, share(2, i) = box.warped_share;
    }
  }
  return py::make_tuple(moved, shares);
}

// A mask for each image, which is 0 on its picture and 1 around it. `windows` is [images, 6]: the
// image's height and width, and the picture's left, top, right and bottom. If `packed`, a pixel is
// a bit, and each row starts at a whole byte.
std::unique_ptr<JobHandle> draw_padding(u64 address, Table<i64> windows, bool packed) {
  const auto bytes = [packed](i64 width) { return packed ? divide_up<i64>(width, 8) : width; };
  std::vector<u8*> targets;
  for (i64 i = 0; i < windows.shape(0); ++i) {
    targets.push_back(reinterpret_cast<u8*>(address));
    address += windows.at(i, 0) * bytes(windows.at(i, 1));
  }
  auto work = [=, windows = reinterpret_cast<const std::array<i64, 6>*>(windows.data())](int i) {
    const auto [height, width, left, top, right, bottom] = windows[i];
    const u8 ones = packed ? 255 : 1;
    std::vector<u8> picture_row(bytes(width), ones);
    for (i64 x = left; x < right; ++x) {
      if (packed) {
        picture_row[x / 8] ^= 1 << x % 8;
      } else {
        picture_row[x] = 0;
      }
    }
    for (i64 y = 0; y < height; ++y) {
      u8* const row = targets[i] + y * picture_row.size();
      if (y >= top && y < bottom) {
        std::copy(picture_row.begin(), picture_row.end(), row);
      } else {
        std::fill_n(row, picture_row.size(), ones);
      }
    }
  };
  return std::make_unique<JobHandle>(targets.size(), work, py::make_tuple(windows));
}

}  // namespace

void bind_boxes(py::module_& module) {
  module.def("move_boxes", move_boxes);
  module.def("draw_padding", draw_padding);
  py::class_<Anchors>(module, "Anchors")
      .def(py::init([](Table<float> corners) {
        return Anchors(reinterpret_cast<const Box*>(corners.data()), corners.shape(0));
      }))
      .def("match_job", match_job)
      .def("label_job", label_job)
      .def("encode_job", encode_job);
  py::enum_<Sizing>(module, "Sizing")
      .value("SIDES", Sizing::kSides)
      .value("AREA", Sizing::kArea)
      .value("FIXED", Sizing::kFixed);
  py::class_<BoxWindows>(module, "BoxWindows")
      .def(py::init<Sizing, bool, bool, bool, int, int>())
      .def("draw", draw_windows);
}

}  // namespace rocal
