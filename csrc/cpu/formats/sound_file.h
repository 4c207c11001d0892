// Reads WAV, FLAC, Vorbis and their like through libsndfile, from a disk or from memory.
#pragma once

#include <exception>
#include <optional>
#include <vector>

#include "cpu/codecs/flac_frames.h"
#include "cpu/codecs/libsndfile.h"
#include "cpu/io/file_reader.h"

namespace rocal {

// Where a sound's bytes are: all or part of a file. If `path` is empty, they are in memory and
// `start` is their address.
struct SoundPlace {
  std::string path;
  i64 start, size;  // A size of -1 is the rest of the file.
};

struct SoundHeader {
  i64 length, channels, rate;  // All are 0 for a file that is left to FFmpeg.

  bool operator!=(const SoundHeader& other) const {
    return length != other.length || channels != other.channels || rate != other.rate;
  }
};

// Whether a file that starts like this may be one that SoundFile reads or checks.
bool suits_libsndfile(Bytes start);

// An open audio file. Its methods throw BadSample if the file cannot be read or is damaged.
class SoundFile {
 public:
  SoundFile(const libsndfile::Library& library, const SoundPlace& place);
  SoundFile(const SoundFile&) = delete;

  const SoundHeader& header() const { return header_; }
  // Verifies the checksum of every page of an Ogg file, whatever its codec. Does nothing for other
  // files.
  void check_ogg_pages();
  // This may be called only before the first `read`.
  void seek(i64 sample);
  // The next samples, with their channels interleaved.
  void read(float* target, i64 count);

 private:
  static const libsndfile::Callbacks kCallbacks;

  i64 read_bytes(u8* target, i64 count);
  Bytes bytes_at(i64 offset, i64 count);
  SoundHeader open_in_library();
  bool begin_flac();
  void leave_flac_to_library();
  i64 read_flac(float* target, i64 count);
  void check_not_cut_short();
  void check(bool succeeded);

  const libsndfile::Library& library_;
  std::optional<OpenFile> file_;
  i64 start_, size_, position_ = 0;
  std::vector<u8> buffer_;  // libsndfile reads a few bytes at a time.
  i64 buffer_start_ = 0;
  std::exception_ptr failure_;  // An exception cannot pass through libsndfile.
  std::unique_ptr<void, int (*)(void*)> sound_;
  SoundHeader header_ = {};
  bool seeks_exactly_ = false;  // In Vorbis, libsndfile can miss by hundreds of samples.
  i64 samples_read_ = 0;

  // Our own FLAC decoder. It is used for a file that is read from its start, until it meets a frame
  // that it cannot decode.
  std::optional<FlacFrames> flac_;
  i64 next_frame_ = 0;  // In bytes.
  int used_of_frame_ = 0;
};

}  // namespace rocal
