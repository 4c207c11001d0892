// Runs a batch's decoders and stages on the CPU, as one job. Each thread takes one sample through
// all of them, from its file to its output.
#include "cpu/bindings/bindings.h"
#include "cpu/codecs/class_map.h"
#include "cpu/codecs/convert_frame.h"
#include "cpu/codecs/decode_image.h"
#include "cpu/io/file_reader.h"
#include "cpu/runtime/scratch.h"
#include "cpu/stage/simd_levels.h"
#include "cpu/stage/stage.h"
#include "ops/ranks.h"

namespace rocal {
namespace {

// Where some images are. If the flag is false, the number is an address. If it is true, the number
// is an offset into the running thread's scratch memory.
using Location = std::pair<u64, bool>;

u8* resolve(Location place, u8* scratch) {
  return place.second ? scratch + place.first : reinterpret_cast<u8*>(place.first);
}

void decode_in_python(py::handle decode, int row, const u8* target) {
  WithGil locked;
  try {
    const py::object problem = decode(row, reinterpret_cast<u64>(target));
    if (!problem.is_none()) throw BadSample(problem.cast<std::string>());
  } catch (const py::error_already_set& error) {
    if (error.matches(PyExc_MemoryError)) throw std::bad_alloc();
    throw std::runtime_error(error.what());  // It must hold nothing that needs the GIL.
  }
}

// A list of tasks, which Python fills in and then turns into a job.
class Work {
 public:
  explicit Work(int rows) : rows_(rows) {}

  Location reserve_scratch(i64 bytes) {
    const Location place = {scratch_bytes_, true};
    scratch_bytes_ += (bytes / 64 + 2) * 64;  // Kernels may read a word past the data.
    return place;
  }

  // If there is a `type`, decode_image decodes the files that it can. The Python function
  // `fallback(row, address)` decodes the rest. If there is a `class_map`, it then turns the pixels
  // into class ids.
  void add_decode(u64 files, Table<EncodedSample> encoded, Table<DecodeSample> samples,
                  std::optional<PixelType> type, py::function fallback,
                  std::shared_ptr<ClassMap> class_map, Location target) {
    owned_.append(py::make_tuple(encoded, samples, fallback));
    add(samples.size(),
        [files, type, class_map, target, encoded = encoded.data(), samples = samples.data(),
         fallback = py::handle(fallback)](int row, u8* scratch) {
          u8* const pixels = resolve(target, scratch);
          const EncodedSample& file = encoded[row];
          const DecodeSample& sample = samples[row];
          const Bytes bytes(reinterpret_cast<const u8*>(files) + file.offset, file.size);
          if (!type || !decode_image(bytes, file.header, sample, *type, pixels)) {
            decode_in_python(fallback, row, pixels + sample.target_offset);
          }
          if (class_map) {
            class_map->apply(pixels + sample.target_offset, sample.target_row_bytes,
                             sample.size[kY], sample.size[kX]);
          }
        });
  }

  void add_convert(Table<YuvFrame> table, Table<DecodeSample> samples, int channels,
                   int element_bytes, Location target) {
    owned_.append(py::make_tuple(table, samples));
    add(samples.size(), [=, table = table.data(), samples = samples.data()](int i, u8* scratch) {
      convert_frame(table[i], samples[i], channels, element_bytes, resolve(target, scratch));
    });
  }

  // If samples took different branches, `sources` and `others` have a buffer for each branch.
  void add_stage(const Stage& stage, Table<StageSample> samples, Table<float> args,
                 std::vector<Location> sources, std::vector<Location> others, Location target) {
    owned_.append(py::make_tuple(samples, args));
    add(samples.size(), [stage, sources, others, target, samples = samples.data(),
                         args = args.data(), arg_count = args.shape(1)](int row, u8* scratch) {
      const StageSample& sample = samples[row];
      const u8* const other =
          !others.empty() ? resolve(others[sample.other_branch], scratch) + sample.other_offset
                          : nullptr;
      run_stage({stage, sample, args + row * arg_count,
                 resolve(sources[sample.source_branch], scratch) + sample.source_offset, other,
                 resolve(target, scratch) + sample.target_offset});
    });
  }

  std::unique_ptr<JobHandle> job(py::object owned) {
    auto work = [tasks = tasks_, scratch_bytes = scratch_bytes_](int row) {
      thread_local Scratch between_tasks;
      u8* const scratch = between_tasks.take(scratch_bytes);
      for (const Task& task : tasks) task(row, scratch);
    };
    return std::make_unique<JobHandle>(rows_, work, py::make_tuple(owned_, owned));
  }

 private:
  using Task = std::function<void(int, u8*)>;

  // A row may be a sequence of several images.
  void add(i64 images, Task task) {
    const int number = tasks_.size(), frames = images / rows_;
    tasks_.push_back([task, number, frames](int row, u8* scratch) {
      if (number) SpanLog::next_task();
      for (int frame = 0; frame < frames; ++frame) {
        try {
          task(row * frames + frame, scratch);
        } catch (BadSample& bad) {
          bad.task = number, bad.frame = frame;
          throw;
        }
      }
    });
  }

  int rows_;
  i64 scratch_bytes_ = 0;
  std::vector<Task> tasks_;
  py::list owned_;
};

std::unique_ptr<JobHandle> copy_bytes(Table<i64> targets, Table<i64> sources, Table<i64> sizes,
                                      py::object owned) {
  auto work = [targets = targets.data(), sources = sources.data(), sizes = sizes.data()](int row) {
    std::memcpy(reinterpret_cast<u8*>(targets[row]), reinterpret_cast<u8*>(sources[row]),
                sizes[row]);
  };
  return std::make_unique<JobHandle>(sizes.size(), work,
                                     py::make_tuple(targets, sources, sizes, owned));
}

// Fills rows of `width` floats with zeros, and then adds each row's `values` at its `columns`.
std::unique_ptr<JobHandle> scatter_rows(u64 address, i64 width, Table<i64> columns,
                                        Table<float> values) {
  constexpr i64 kRowsAtOnce = 256;
  const i64 rows = columns.shape(0), each = columns.shape(1);
  auto work = [=, columns = columns.data(), values = values.data()](int part) {
    const i64 first = part * kRowsAtOnce, end = lesser(first + kRowsAtOnce, rows);
    float* const target = reinterpret_cast<float*>(address);
    std::fill(target + first * width, target + end * width, 0.f);
    for (i64 i = first * each; i < end * each; ++i)
      target[i / each * width + columns[i]] += values[i];
  };
  return std::make_unique<JobHandle>(divide_up(rows, kRowsAtOnce), work,
                                     py::make_tuple(columns, values));
}

void bind_enums(py::module_& module) {
  py::enum_<Color>(module, "Color")
      .value("rgb", Color::rgb)
      .value("bgr", Color::bgr)
      .value("gray", Color::gray);
  py::enum_<Filter>(module, "Filter")
      .value("nearest", Filter::nearest)
      .value("triangle", Filter::triangle)
      .value("cubic", Filter::cubic)
      .value("lanczos", Filter::lanczos)
      .value("gaussian", Filter::gaussian)
      .value("box", Filter::box)
      .value("hamming", Filter::hamming)
      .value("byte_cubic", Filter::byte_cubic)
      .value("byte_lanczos", Filter::byte_lanczos);
#define ROCAL_ELEMENT(name) .value(#name, ElementId::name)
  py::enum_<ElementId>(module, "Element") ROCAL_FOR_EACH_ELEMENT(ROCAL_ELEMENT);
#define ROCAL_STEP_ID(name) .value(#name, StepId::name)
  py::enum_<StepId>(module, "Step") ROCAL_FOR_EACH_STEP(ROCAL_STEP_ID);
#define ROCAL_MAP_ID(name) .value(#name, MapId::name)
  py::enum_<MapId>(module, "Map") ROCAL_FOR_EACH_MAP(ROCAL_MAP_ID);
#define ROCAL_GATHER(name) .value(#name, Gather::name)
  py::enum_<Gather>(module, "Gather") ROCAL_FOR_EACH_GATHER(ROCAL_GATHER);
  py::enum_<Edges>(module, "Edges")
      .value("hard", Edges::hard)
      .value("soft", Edges::soft)
      .value("reflect", Edges::reflect)
      .value("repeat", Edges::repeat);
}

}  // namespace

void bind_work(py::module_& module) {
  bind_enums(module);
  PYBIND11_NUMPY_DTYPE(DecodeSample, target_offset, target_row_bytes, start, size, eighths,
                       orientation);
  PYBIND11_NUMPY_DTYPE(StageSample, source_offset, source_row_bytes, source_plane_bytes,
                       other_offset, other_row_bytes, other_plane_bytes, source_branch,
                       other_branch, target_offset, target_row_bytes, target_plane_bytes,
                       taps_offset, source_size, scaled_size, taps, first, direction, count, margin,
                       target_size);
  PYBIND11_NUMPY_DTYPE(YuvFrame, address, from_engine, size, chroma_shift, bits, matrix, to_rgb,
                       transfer, to_bt709, to_channels);
  module.attr("MAX_CONVOLUTION") = kMaxConvolution;
  module.attr("MAX_MEDIAN_SIDE") = kMaxMedianSide;
  module.attr("MAX_CHANNELS") = kMaxChannels;
#define ROCAL_NAME(name) #name,
  module.attr("COLOR_STEPS") = std::set<std::string>{ROCAL_FOR_EACH_COLOR_STEP(ROCAL_NAME)};
  module.attr("YUV_FRAME") = py::dtype::of<YuvFrame>();
  module.attr("DECODE_SAMPLE") = py::dtype::of<DecodeSample>();
  module.attr("STAGE_SAMPLE") = py::dtype::of<StageSample>();

  py::class_<Stage::Format>(module, "StageFormat").def(py::init<ElementId, bool, int>());
  py::class_<Stage::Gathering>(module, "StageGather")
      .def(py::init<Gather, Filter, bool, MapId, Edges, int, int, int>());
  py::class_<Stage::Step>(module, "StageStep").def(py::init<StepId, int, int, u64>());
  py::class_<Stage>(module, "Stage")
      .def(py::init<Stage::Format, Stage::Format, Stage::Format, bool, Stage::Gathering, int,
                    std::vector<Stage::Step>>());
  py::class_<ClassMap, std::shared_ptr<ClassMap>>(module, "ClassMap")
      .def(py::init<std::vector<u32>, std::vector<float>, std::string>());
  py::class_<Work>(module, "Work")
      .def(py::init<int>())
      .def("reserve_scratch", &Work::reserve_scratch)
      .def("add_decode", &Work::add_decode)
      .def("add_convert", &Work::add_convert)
      .def("add_stage", &Work::add_stage)
      .def("job", &Work::job);
  module.def("scatter_rows", scatter_rows);
  module.def("copy_bytes", copy_bytes);
  module.def("simd_levels", simd_levels);
  module.def("simd_level", simd_level);
  module.def("set_simd_level", set_simd_level);
}

}  // namespace rocal
