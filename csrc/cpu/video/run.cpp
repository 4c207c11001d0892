#include "cpu/video/run.h"

#include "cpu/video/bitstream.h"

namespace rocal {

void decode_run(VideoEngine& engine, const VideoRun& run) {
  std::optional<OpenFile> file;
  if (!run.path.empty()) file.emplace(run.path.c_str());
  std::vector<u8> buffer;
  const auto read = [&](const VideoPacket& packet) {
    if (!file) return Bytes(reinterpret_cast<const u8*>(packet.offset), packet.size);
    buffer.resize(packet.size);
    file->read(packet.offset, packet.size, buffer.data());
    return Bytes(buffer.data(), packet.size);
  };

  Bitstream stream(run.coding.codec, bytes_of(run.extradata));
  const std::unique_ptr<VideoSession> session = engine.start(run.coding);
  for (const VideoPacket& packet : run.packets) {
    const Bytes bytes = read(packet);
    if (packet.target || !stream.can_skip(bytes))
      session->decode(stream.convert(bytes), packet.target);
  }
  session->finish();
  if (file && file->version() != run.version) throw BadSample("the file has changed");
}

}  // namespace rocal
