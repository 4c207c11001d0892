// Decodes video on NVIDIA's engines. NVIDIA's parser reads each packet's headers, and calls back
// with the stream's format, with each picture to decode, and with each one to show.
#include <algorithm>
#include <deque>
#include <set>
#include <utility>

#include "cpu/video/engine.h"
#include "cpu/video/nvdec_decoders.h"

namespace rocal {
namespace {

constexpr int kCodecs[] = {cuvid::kH264, cuvid::kHevc, cuvid::kVp9, cuvid::kAv1};  // By VideoCodec.
constexpr std::chrono::microseconds kPoll(250);
// A session's thread may wake late on a busy host, and the others then keep the engine fed.
constexpr int kSessionsForAnEngine = 4;
constexpr size_t kPicturesAhead = 3;  // Of the frame that a session waits for.
constexpr int kSpareDecoders = 12;    // For videos of several kinds.
constexpr int kMaxPolls = 40'000;

void require(bool regular, const char* problem) {
  if (!regular) throw BadSample(problem);
}

class NvdecSession : public VideoSession {
 public:
  NvdecSession(const GpuDriver& driver, NvdecDecoders& decoders, const VideoCoding& coding)
      : driver_(driver), current_(driver), decoders_(decoders), coding_(coding) {
    cuvid::ParserSettings settings = {kCodecs[int(coding.codec)], 1};
    settings.context = this;
    settings.on_format = callback<cuvid::Format, &NvdecSession::on_format>;
    settings.on_picture = callback<cuvid::Picture, &NvdecSession::on_picture>;
    settings.on_shown = callback<cuvid::Shown, &NvdecSession::on_shown>;
    cuvid::check(api_.create_parser(&parser_, &settings), "make a parser");
  }

  // A decoder that has met damage is not trusted with another video.
  ~NvdecSession() override {
    api_.destroy_parser(parser_);
    if (!decoder_) return;
    if (pictures_ && !finished_) decoder_.reset();
    decoders_.give_back(std::move(decoder_));
  }

  void decode(Bytes packet, u64 target) override {
    target_ = target;
    const bool is_first = !pictures_;
    parse({cuvid::kEndOfPicture, u64(packet.size()), packet.data()});
    // The parser drops a picture that needs others from before the key frame, and VP9 may hide one.
    require(!target_ || !(target || is_first), "a packet gave no picture");
    target_.reset();
  }

  void finish() override {
    parse({cuvid::kEndOfStream});
    while (!wanted_.empty()) hand_over_oldest();
    while (!unchecked_.empty()) check_picture(*unchecked_.begin());
    finished_ = true;
  }

 private:
  struct Wanted {
    int surface;
    u64 target;
  };

  // An exception must not pass through the parser.
  template <class Argument, int (NvdecSession::*Method)(Argument&)>
  static int callback(void* context, Argument* argument) {
    NvdecSession& self = *static_cast<NvdecSession*>(context);
    try {
      if (!self.failure_) return (self.*Method)(*argument);
    } catch (...) {
      self.failure_ = std::current_exception();
    }
    return 0;
  }

  void parse(cuvid::Packet packet) {
    const int status = api_.parse(parser_, &packet);
    if (failure_) std::rethrow_exception(failure_);
    cuvid::check(status, "parse a packet");
  }

  // In H.264 and HEVC a packet's frame is the picture that it codes, whenever that is shown. In VP9
  // and AV1 it is the one that the packet shows, which may have been coded earlier.
  bool reorders() const {
    return coding_.codec == VideoCodec::h264 || coding_.codec == VideoCodec::hevc;
  }

  int on_format(cuvid::Format& format) {
    require(format.progressive && format.chroma == cuvid::kChroma420 &&
                format.extra_luma_bits + 8 == coding_.bits &&
                format.extra_chroma_bits == format.extra_luma_bits &&
                format.right - format.left == coding_.width &&
                format.bottom - format.top == coding_.height,
            "its frames are not as the index says");
    if (!decoder_) decoder_ = decoders_.borrow(format);
    require(decoder_->is_set_for(format), "its format changes");
    left_ = format.left, top_ = format.top;
    return decoder_->surfaces();
  }

  int on_picture(cuvid::Picture& picture) {
    const std::pair size(picture.width_in_macroblocks, picture.height_in_macroblocks);
    if (!pictures_) {
      require(decoder_ && picture.is_intra, "it does not start with a whole picture");
      first_size_ = size;
    }
    require(size == first_size_ && !picture.is_field, "its pictures differ in size");
    const auto is_in_the_way = [&](const Wanted& each) { return each.surface == picture.surface; };
    while (std::any_of(wanted_.begin(), wanted_.end(), is_in_the_way)) hand_over_oldest();
    check_picture(picture.surface);
    ++pictures_;
    cuvid::check(api_.decode(decoder_->handle(), &picture), "decode a picture");
    unchecked_.insert(picture.surface);
    if (reorders()) note_frame(picture.surface, kPicturesAhead);
    return 1;
  }

  int on_shown(cuvid::Shown& shown) {
    // With film grain, the next picture may overwrite a surface that the parser does not name.
    if (!reorders()) note_frame(shown.surface, 0);
    return 1;
  }

  // Sleeps until the picture in a surface, if there is one, has been decoded.
  void check_picture(int surface) {
    if (!unchecked_.erase(surface)) return;
    for (int polls = 0; polls < kMaxPolls; ++polls) {
      cuvid::PictureStatus found{};
      // It tells nothing of VP9 and AV1. Handing over a frame then waits for it.
      if (api_.status(decoder_->handle(), surface, &found)) return;
      if (found.status != cuvid::kInProgress) {
        return require(found.status == cuvid::kSound, "a picture is damaged");
      }
      std::this_thread::sleep_for(kPoll);
    }
    throw BadSample("a picture never finishes");
  }

  // Records that the packet's frame will be in this surface. Frames are then copied out until at
  // most `max_waiting` are left.
  void note_frame(int surface, size_t max_waiting) {
    require(decoder_ && target_, "a packet gave several pictures");
    if (*target_) wanted_.push_back({surface, *target_});
    target_.reset();
    while (wanted_.size() > max_waiting) hand_over_oldest();
  }

  void hand_over_oldest() {
    const auto [surface, target] = wanted_.front();
    wanted_.pop_front();
    check_picture(surface);
    cuvid::Mapping mapping = {/*progressive=*/1, {}, decoder_->stream()};
    u64 source = 0;
    u32 row_bytes = 0;
    cuvid::check(api_.map(decoder_->handle(), surface, &source, &row_bytes, &mapping),
                 "hand over a frame");
    try {
      copy_frame(target, source, row_bytes);
    } catch (...) {
      api_.unmap(decoder_->handle(), source);
      throw;
    }
    cuvid::check(api_.unmap(decoder_->handle(), source), "take back a frame");
  }

  void copy_frame(u64 target, u64 source, u64 source_row_bytes) {
    const u64 sample_bytes = coding_.bits > 8 ? 2 : 1, stream = decoder_->stream();
    const auto copy_plane = [&](u64 top, u64 rows, u64 samples) {
      cuvid::CopyOfRows copy{};
      copy.source.address = source + top * source_row_bytes + left_ * sample_bytes;
      copy.source.row_bytes = source_row_bytes;
      copy.target.address = target;
      copy.target.row_bytes = copy.bytes_in_a_row = samples * sample_bytes;
      copy.rows = rows;
      target += rows * copy.bytes_in_a_row;
      return api_.copy_rows(&copy, stream);
    };
    const int luma = copy_plane(top_, coding_.height, coding_.width);
    const int chroma = copy_plane(decoder_->output_height() + top_ / 2,
                                  divide_up(coding_.height, 2), 2 * divide_up(coding_.width, 2));
    copied_.record(stream);
    copied_.wait();
    cuvid::check(luma ? luma : chroma, "copy a frame");
  }

  const cuvid::Library& api_ = *cuvid::library();
  const GpuDriver& driver_;
  const GpuDriver::Current current_;
  GpuDriver::Event copied_{driver_, /*timed=*/false};
  NvdecDecoders& decoders_;
  const VideoCoding coding_;
  cuvid::Handle parser_ = nullptr;
  std::unique_ptr<NvdecDecoder> decoder_;
  int left_ = 0, top_ = 0;     // Of what is shown, in the coded picture.
  std::optional<u64> target_;  // Of the packet that is being parsed, until it gives its frame.
  std::deque<Wanted> wanted_;  // The frames that have yet to be copied out.
  std::set<int> unchecked_;    // The surfaces whose pictures may yet turn out to be damaged.
  int pictures_ = 0;
  std::pair<int, int> first_size_;
  std::exception_ptr failure_;
  bool finished_ = false;
};

class Nvdec : public VideoEngine {
 public:
  Nvdec(const GpuDriver& driver, int engines)
      : driver_(driver),
        sessions_(kSessionsForAnEngine * engines),
        decoders_(sessions_ + kSpareDecoders) {}

  int useful_sessions() const override { return sessions_; }
  std::unique_ptr<VideoSession> start(const VideoCoding& coding) override {
    return std::make_unique<NvdecSession>(driver_, decoders_, coding);
  }
  std::pair<i64, i64> decoders() const override { return decoders_.made_and_kept(); }
  void close() override {
    const GpuDriver::Current current(driver_);
    decoders_.close();
  }

 private:
  const GpuDriver driver_;
  const int sessions_;
  NvdecDecoders decoders_;
};

}  // namespace

std::shared_ptr<VideoEngine> open_nvdec(const GpuDriver& driver) {
  if (!cuvid::library()) return nullptr;
  const GpuDriver::Current current(driver);
  cuvid::Capabilities can = {cuvid::kH264, cuvid::kChroma420};
  if (cuvid::library()->capabilities(&can) || !can.supported) return nullptr;
  return std::make_shared<Nvdec>(driver, greater<int>(can.engines, 1));
}

}  // namespace rocal
