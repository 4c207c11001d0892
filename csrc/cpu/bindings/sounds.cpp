// Reads the headers of a batch's audio files, and then a window of the samples of each.
#include "cpu/bindings/bindings.h"
#include "cpu/formats/sound_file.h"

namespace rocal {
namespace {

using SoundPlaces = std::vector<std::tuple<std::string, i64, i64>>;
// The addresses of libsndfile's functions, in the order of its Library.
using SoundFunctions = std::array<u64, sizeof(libsndfile::Library) / sizeof(u64)>;

libsndfile::Library library_of(const SoundFunctions& functions) {
  return __builtin_bit_cast(libsndfile::Library, functions);
}

SoundPlace sound_place(const SoundPlaces& places, int row) {
  const auto& [path, start, size] = places[row];
  return {path, start, size};
}

// `headers` is [files, the fields of a SoundHeader].
std::unique_ptr<JobHandle> read_sound_headers(SoundFunctions functions, SoundPlaces places,
                                              Table<i64> headers, py::object owned) {
  auto work = [library = library_of(functions), places,
               headers = reinterpret_cast<SoundHeader*>(headers.mutable_data())](int row) {
    SoundFile file(library, sound_place(places, row));
    file.check_ogg_pages();
    headers[row] = file.header();
  };
  return std::make_unique<JobHandle>(places.size(), work, py::make_tuple(headers, owned));
}

// The part of one sound that is wanted, and where to write it.
struct SoundWindow {
  SoundHeader header;
  i64 is_decoded;     // Whether its place has float32 samples, and not a file.
  i64 start, length;  // What lies outside the file is silent.
  float* target;
};

void mix_down(const float* samples, i64 channels, i64 count, float* target) {
  for (i64 i = 0; i < count; ++i) {
    float sum = samples[i * channels];
    for (i64 channel = 1; channel < channels; ++channel) sum += samples[i * channels + channel];
    target[i] = sum / channels;
  }
}

void decode_sound(const libsndfile::Library& library, const SoundPlace& place,
                  const SoundWindow& window, bool downmix) {
  constexpr i64 kValuesAtOnce = 1 << 14;
  const i64 channels = window.header.channels, kept = downmix ? 1 : channels;
  const i64 lead = clamp<i64>(-window.start, 0, window.length), first = window.start + lead;
  const i64 count = clamp<i64>(window.header.length - first, 0, window.length - lead);
  float* const target = window.target + lead * kept;
  std::fill(window.target, target, 0.f);
  std::fill(target + count * kept, window.target + window.length * kept, 0.f);
  if (!count) return;
  if (window.is_decoded) {
    const float* const samples = reinterpret_cast<const float*>(place.start) + first * channels;
    if (kept < channels) return mix_down(samples, channels, count, target);
    return void(std::copy_n(samples, count * channels, target));
  }
  SoundFile file(library, place);
  if (file.header() != window.header) throw BadSample("the file changed while it was read");
  file.seek(first);
  if (kept == channels) return file.read(target, count);
  const i64 each = divide_up(kValuesAtOnce, channels);
  std::vector<float> samples(each * channels);
  for (i64 done = 0; done < count; done += each) {
    file.read(samples.data(), lesser(each, count - done));
    mix_down(samples.data(), channels, lesser(each, count - done), target + done);
  }
}

// `windows` is [files, the fields of a SoundWindow].
std::unique_ptr<JobHandle> decode_sounds(SoundFunctions functions, SoundPlaces places,
                                         Table<i64> windows, bool downmix, py::object owned) {
  auto work = [library = library_of(functions), places, downmix,
               windows = reinterpret_cast<const SoundWindow*>(windows.data())](int row) {
    decode_sound(library, sound_place(places, row), windows[row], downmix);
  };
  return std::make_unique<JobHandle>(places.size(), work, py::make_tuple(windows, owned));
}

}  // namespace

void bind_sounds(py::module_& module) {
  module.def("suits_libsndfile",
             [](Table<u8> start) { return suits_libsndfile({start.data(), start.size()}); });
  module.def("read_sound_headers", read_sound_headers);
  module.def("decode_sounds", decode_sounds);
}

}  // namespace rocal
