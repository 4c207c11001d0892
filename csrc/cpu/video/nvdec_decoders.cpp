#include "cpu/video/nvdec_decoders.h"

#include <algorithm>

#include "cpu/video/engine.h"

namespace rocal {
namespace {

// A decoder is made a little larger than it need be, so that it also takes most similar videos.
constexpr u32 kSideStep = 256, kSurfaceStep = 4;
constexpr u32 kNonBlockingStream = 1;

u32 round_up(u32 value, u32 step) { return divide_up(value, step) * step; }

// Frames come out at their coded size, unscaled. Sessions copy the part that is shown.
void set_size(cuvid::DecoderSettings& settings, const cuvid::Format& format) {
  settings.width = format.coded_width, settings.height = format.coded_height;
  settings.output_width = round_up(format.coded_width, 2);
  settings.output_height = round_up(format.coded_height, 2);
  settings.shown = {0, 0, i16(settings.output_width), i16(settings.output_height)};
}

void check_can_decode(const cuvid::Capabilities& can, const cuvid::Format& format) {
  const u32 width = format.coded_width, height = format.coded_height;
  if (!can.supported || width < can.least_width || height < can.least_height ||
      width > can.max_width || height > can.max_height ||
      divide_up(width, 16u) * divide_up(height, 16u) > can.max_macroblocks) {
    throw BadSample(kUnsupportedCoding);
  }
}

}  // namespace

NvdecDecoder::NvdecDecoder(const cuvid::Format& format, const cuvid::Capabilities& can) {
  set_size(settings_, format);
  settings_.max_width = round_up(format.coded_width, kSideStep);
  settings_.max_height = round_up(format.coded_height, kSideStep);
  if (settings_.max_width > can.max_width || settings_.max_height > can.max_height ||
      settings_.max_width * settings_.max_height / 256 > can.max_macroblocks) {
    settings_.max_width = settings_.width, settings_.max_height = settings_.height;
  }
  settings_.codec = format.codec, settings_.chroma = format.chroma;
  settings_.extra_bits = format.extra_luma_bits;
  settings_.output_format = format.extra_luma_bits ? cuvid::kP016 : cuvid::kNv12;
  settings_.surfaces = round_up(format.least_surfaces + 2, kSurfaceStep);
  settings_.output_surfaces = 1;
  settings_.flags = cuvid::kOnEngines;
  const cuvid::Library& api = *cuvid::library();
  cuvid::check(api.create_stream(&stream_, kNonBlockingStream), "have a stream");
  if (const int status = api.create_decoder(&handle_, &settings_)) {
    api.destroy_stream(stream_);
    cuvid::check(status, "make a decoder");
  }
}

NvdecDecoder::~NvdecDecoder() {
  cuvid::library()->destroy_decoder(handle_);
  cuvid::library()->destroy_stream(stream_);
}

bool NvdecDecoder::can_take(const cuvid::Format& format) const {
  return format.codec == settings_.codec && format.extra_luma_bits == settings_.extra_bits &&
         format.least_surfaces <= settings_.surfaces && format.coded_width <= settings_.max_width &&
         format.coded_height <= settings_.max_height;
}

bool NvdecDecoder::is_set_for(const cuvid::Format& format) const {
  return can_take(format) && format.coded_width == settings_.width &&
         format.coded_height == settings_.height;
}

void NvdecDecoder::set_for(const cuvid::Format& format) {
  if (is_set_for(format)) return;
  set_size(settings_, format);
  cuvid::NewSize size = {format.coded_width, format.coded_height, u32(settings_.output_width),
                         u32(settings_.output_height), u32(settings_.surfaces)};
  size.shown = settings_.shown;
  cuvid::check(cuvid::library()->resize_decoder(handle_, &size), "change a decoder's size");
}

std::unique_ptr<NvdecDecoder> NvdecDecoders::borrow(const cuvid::Format& format) {
  const cuvid::Capabilities can = capabilities_for(format);
  check_can_decode(can, format);
  std::unique_ptr<NvdecDecoder> decoder = take_idle(format);
  try {
    if (decoder && decoder->can_take(format)) {
      decoder->set_for(format);
      return decoder;
    }
    decoder.reset();
    decoder = std::make_unique<NvdecDecoder>(format, can);
  } catch (...) {
    give_back(nullptr);
    throw;
  }
  const std::lock_guard lock(mutex_);
  ++made_;
  return decoder;
}

// Asking takes many milliseconds, during which no other session can start.
cuvid::Capabilities NvdecDecoders::capabilities_for(const cuvid::Format& format) {
  const std::pair kind(format.codec, format.extra_luma_bits);
  const std::lock_guard lock(mutex_);
  if (!capabilities_.count(kind)) {
    cuvid::Capabilities can = {format.codec, format.chroma, format.extra_luma_bits};
    cuvid::check(cuvid::library()->capabilities(&can), "tell what it decodes");
    capabilities_[kind] = can;
  }
  return capabilities_[kind];
}

// Returns an idle decoder that can take the format. If there is none, it returns null or, when the
// pool is full, the oldest idle decoder, for the caller to replace.
std::unique_ptr<NvdecDecoder> NvdecDecoders::take_idle(const cuvid::Format& format) {
  const std::lock_guard lock(mutex_);
  ++on_loan_;
  const auto first = [&](auto test) {
    return std::find_if(idle_.begin(), idle_.end(),
                        [&](const auto& decoder) { return (*decoder.*test)(format); });
  };
  auto found = first(&NvdecDecoder::is_set_for);
  if (found == idle_.end()) found = first(&NvdecDecoder::can_take);
  if (found == idle_.end()) {
    if (idle_.empty() || idle_.size() + on_loan_ <= capacity_) return nullptr;
    --found;
  }
  std::unique_ptr<NvdecDecoder> decoder = std::move(*found);
  idle_.erase(found);
  return decoder;
}

void NvdecDecoders::give_back(std::unique_ptr<NvdecDecoder> decoder) {
  const std::lock_guard lock(mutex_);
  --on_loan_;
  if (decoder && capacity_) idle_.push_front(std::move(decoder));
}

void NvdecDecoders::close() {
  const std::lock_guard lock(mutex_);
  capacity_ = 0;
  idle_.clear();
}

std::pair<i64, i64> NvdecDecoders::made_and_kept() const {
  const std::lock_guard lock(mutex_);
  return {made_, idle_.size() + on_loan_};
}

}  // namespace rocal
