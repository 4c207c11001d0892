// nvJPEG's bare decode rate, from files already in pinned memory to RGB on the GPU.
//
//   nvjpeg SECONDS HARDWARE_THREADS GPU_THREADS CPU_THREADS FILE...
//
// The three kinds of thread run together. They use the GPU's JPEG engines, Huffman decoding on the
// GPU's cores, and Huffman decoding on the host.
#include <cuda_runtime.h>
#include <nvjpeg.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <thread>
#include <vector>

#define CHECK(call)                                             \
  if (const int status = (call)) {                              \
    std::fprintf(stderr, "%s failed with %d\n", #call, status); \
    std::_Exit(1);                                              \
  }

struct Files {
  std::vector<const unsigned char*> data;
  std::vector<size_t> sizes;
  std::vector<int> widths, heights;
};

Files files;
std::atomic<long> decoded = 0;
std::atomic<int> warm = 0;

void load(nvjpegHandle_t library, const char* path) {
  const size_t size = std::filesystem::file_size(path);
  unsigned char* data;
  CHECK(cudaMallocHost(&data, size));
  std::ifstream(path).read(reinterpret_cast<char*>(data), size);
  int components, widths[NVJPEG_MAX_COMPONENT], heights[NVJPEG_MAX_COMPONENT];
  nvjpegChromaSubsampling_t sampling;
  CHECK(nvjpegGetImageInfo(library, data, size, &components, &sampling, widths, heights));
  files.data.push_back(data);
  files.sizes.push_back(size);
  files.widths.push_back(widths[0]);
  files.heights.push_back(heights[0]);
}

std::vector<nvjpegImage_t> allocate_images() {
  std::vector<nvjpegImage_t> images(files.data.size());
  for (size_t i = 0; i < images.size(); ++i) {
    images[i].pitch[0] = 3 * files.widths[i];
    CHECK(cudaMalloc(&images[i].channel[0], images[i].pitch[0] * files.heights[i]));
  }
  return images;
}

cudaStream_t new_stream() {
  cudaStream_t stream;
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

void decode_batches(nvjpegHandle_t library, std::vector<nvjpegImage_t> images) {
  const cudaStream_t stream = new_stream();
  nvjpegJpegState_t state;
  CHECK(nvjpegJpegStateCreate(library, &state));
  CHECK(nvjpegDecodeBatchedInitialize(library, state, images.size(), 1, NVJPEG_OUTPUT_RGBI));
  for (int round = 0;; ++round) {
    CHECK(nvjpegDecodeBatched(library, state, files.data.data(), files.sizes.data(), images.data(),
                              stream));
    CHECK(cudaStreamSynchronize(stream));
    decoded += images.size();
    warm += round == 1;
  }
}

// Two sets of buffers let the host decode one image while the GPU finishes the last.
void decode_singly(nvjpegHandle_t library, std::vector<nvjpegImage_t> images) {
  const cudaStream_t stream = new_stream();
  nvjpegJpegDecoder_t decoder;
  nvjpegDecodeParams_t params;
  nvjpegBufferDevice_t device_buffer;
  CHECK(nvjpegDecoderCreate(library, NVJPEG_BACKEND_HYBRID, &decoder));
  CHECK(nvjpegDecodeParamsCreate(library, &params));
  CHECK(nvjpegDecodeParamsSetOutputFormat(params, NVJPEG_OUTPUT_RGBI));
  CHECK(nvjpegBufferDeviceCreate(library, nullptr, &device_buffer));
  struct Turn {
    nvjpegJpegState_t state;
    nvjpegJpegStream_t parsed;
    nvjpegBufferPinned_t pinned;
    cudaEvent_t uploaded;
  } turns[2];
  for (Turn& turn : turns) {
    CHECK(nvjpegDecoderStateCreate(library, decoder, &turn.state));
    CHECK(nvjpegJpegStreamCreate(library, &turn.parsed));
    CHECK(nvjpegBufferPinnedCreate(library, nullptr, &turn.pinned));
    CHECK(nvjpegStateAttachPinnedBuffer(turn.state, turn.pinned));
    CHECK(nvjpegStateAttachDeviceBuffer(turn.state, device_buffer));
    CHECK(cudaEventCreateWithFlags(&turn.uploaded, cudaEventDisableTiming));
  }
  for (size_t count = 0;; ++count, ++decoded) {
    Turn& turn = turns[count % 2];
    const size_t i = count % images.size();
    CHECK(cudaEventSynchronize(turn.uploaded));
    CHECK(nvjpegJpegStreamParse(library, files.data[i], files.sizes[i], 0, 0, turn.parsed));
    CHECK(nvjpegDecodeJpegHost(library, decoder, turn.state, params, turn.parsed));
    CHECK(nvjpegDecodeJpegTransferToDevice(library, decoder, turn.state, turn.parsed, stream));
    CHECK(cudaEventRecord(turn.uploaded, stream));
    CHECK(nvjpegDecodeJpegDevice(library, decoder, turn.state, &images[i], stream));
    warm += count == 2 * images.size();
  }
}

int main(int argc, char** argv) {
  const nvjpegBackend_t backends[] = {NVJPEG_BACKEND_HARDWARE, NVJPEG_BACKEND_GPU_HYBRID,
                                      NVJPEG_BACKEND_DEFAULT};
  nvjpegHandle_t library;
  CHECK(nvjpegCreateSimple(&library));
  for (int i = 5; i < argc; ++i) load(library, argv[i]);
  const std::vector<nvjpegImage_t> images = allocate_images();  // Nobody reads them.
  int threads = 0;
  for (int kind = 0; kind < 3; ++kind) {
    const int count = std::atoi(argv[2 + kind]);
    if (count) CHECK(nvjpegCreateEx(backends[kind], nullptr, nullptr, 0, &library));
    for (int i = 0; i < count; ++i, ++threads) {
      std::thread(kind == 2 ? decode_singly : decode_batches, library, images).detach();
    }
  }
  while (warm < threads) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  const long before = decoded;
  const auto start = std::chrono::steady_clock::now();
  std::this_thread::sleep_for(std::chrono::duration<double>(std::atof(argv[1])));
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  std::printf("%.0f\n", (decoded - before) / elapsed.count());
  std::fflush(stdout);
  std::_Exit(0);
}
