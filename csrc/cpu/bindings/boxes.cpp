#include "cpu/bindings/bindings.h"
#include "cpu/boxes/anchors.h"
#include "cpu/boxes/windows.h"

namespace rocal {
namespace {

using Four = std::array<float, 4>;

// A batch's boxes: float32 [boxes, 4], and where each sample's start and the last one's end.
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

// `write(anchors, boxes, first box's number, target)` fills one sample's row of Targets.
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

}  // namespace

void bind_boxes(py::module_& module) {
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
