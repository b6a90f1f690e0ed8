// nvJPEG2000 on a batch of files that are alike, for comparison_gpu.py. It has no batch call, so threads share the files.
#include <cuda_runtime_api.h>
#include <nvjpeg2k.h>

#include <atomic>
#include <cstdint>
#include <cstring>
#include <thread>
#include <vector>

enum class Destination : uint32_t { Device, Host, Ht, Classic };

// The result is `width` by `height`, from `x` and `y`. It has all resolutions if their number is 0.
struct Request {
  uint32_t x, y, width, height, resolutions, channels, bits;
  Destination destination;

  size_t pitch() const { return size_t(width) * channels * (bits > 8 ? 2 : 1); }
  size_t bytes() const { return pitch() * height; }
};

// Every status of both libraries is 0 for success.
struct Library {
  nvjpeg2kHandle_t decoder;
  nvjpeg2kEncoder_t encoder;
  bool failed = nvjpeg2kCreateSimple(&decoder) || nvjpeg2kEncoderCreateSimple(&encoder);
};

// What a thread keeps from call to call.
struct Worker {
  cudaStream_t stream = nullptr;
  nvjpeg2kStream_t parsed;
  nvjpeg2kDecodeState_t decoding;
  nvjpeg2kEncodeState_t encoding;
  void *pixels = nullptr, *pinned = nullptr;
  size_t room = 0;
  std::vector<uint8_t> coded;

  bool fails_to_start(const Library& library, size_t bytes) {
    if (!stream && (cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) || nvjpeg2kStreamCreate(&parsed) ||
                    nvjpeg2kDecodeStateCreate(library.decoder, &decoding) ||
                    nvjpeg2kEncodeStateCreate(library.encoder, &encoding)))
      return true;
    if (bytes <= room) return false;
    room = bytes;
    return cudaFree(pixels) || cudaFreeHost(pinned) || cudaMalloc(&pixels, bytes) || cudaMallocHost(&pinned, bytes);
  }
};

// Lossless, with undula's defaults.
static bool fails_to_configure(nvjpeg2kEncodeParams_t params, const Request& request) {
  const nvjpeg2kImageComponentInfo_t component{request.width, request.height, uint8_t(request.bits), 0};
  std::vector components(request.channels, component);
  const bool is_ht = request.destination == Destination::Ht, is_rgb = request.channels == 3;
  nvjpeg2kEncodeConfig_t config{
      .stream_type = NVJPEG2K_STREAM_J2K,
      .color_space = is_rgb ? NVJPEG2K_COLORSPACE_SRGB : NVJPEG2K_COLORSPACE_GRAY,
      .rsiz = uint16_t(is_ht ? NVJPEG2K_RSIZ_HT : 0),
      .image_width = request.width,
      .image_height = request.height,
      .num_components = request.channels,
      .image_comp_info = components.data(),
      .prog_order = NVJPEG2K_RPCL,
      .num_layers = 1,
      .mct_mode = is_rgb,
      .num_resolutions = 6,
      .code_block_w = 64,
      .code_block_h = 64,
      .encode_modes = uint32_t(is_ht ? NVJPEG2K_MODE_HT : 0),
  };
  return nvjpeg2kEncodeParamsSetEncodeConfig(params, &config) ||
         nvjpeg2kEncodeParamsSetInputFormat(params, NVJPEG2K_FORMAT_INTERLEAVED);
}

// Says whether it succeeded. `host` has room for the pixels of all files, if they go there.
extern "C" bool run(const uint8_t** files, const size_t* sizes, int count, const Request& request, int threads, uint8_t* host) {
  static Library library;
  static std::vector<Worker> workers(32);
  const bool recodes = request.destination >= Destination::Ht;
  nvjpeg2kDecodeParams_t part;
  nvjpeg2kEncodeParams_t coding;
  if (library.failed || nvjpeg2kDecodeParamsCreate(&part) || nvjpeg2kEncodeParamsCreate(&coding) ||
      nvjpeg2kDecodeParamsSetOutputFormat(part, NVJPEG2K_FORMAT_INTERLEAVED) || (recodes && fails_to_configure(coding, request)))
    return false;
  const auto [x, y, width, height, resolutions, channels, bits, destination] = request;
  if (x && nvjpeg2kDecodeParamsSetDecodeArea(part, x, x + width, y, y + height)) return false;

  auto fails = [&](Worker& own, int index) -> bool {
    size_t pitch = request.pitch(), bytes = request.bytes(), length = 0;
    nvjpeg2kImage_t image{&own.pixels, &pitch, request.bits > 8 ? NVJPEG2K_UINT16 : NVJPEG2K_UINT8, request.channels};
    if (own.fails_to_start(library, bytes) || nvjpeg2kStreamParse(library.decoder, files[index], sizes[index], 0, 0, own.parsed))
      return true;
    if (request.resolutions
            ? nvjpeg2kDecodeTile(library.decoder, own.decoding, own.parsed, part, 0, request.resolutions, &image, own.stream)
            : nvjpeg2kDecodeImage(library.decoder, own.decoding, own.parsed, part, &image, own.stream))
      return true;
    if (request.destination == Destination::Host) {
      if (cudaMemcpyAsync(own.pinned, own.pixels, bytes, cudaMemcpyDeviceToHost, own.stream) || cudaStreamSynchronize(own.stream))
        return true;
      std::memcpy(host + index * bytes, own.pinned, bytes);
    } else if (recodes) {
      if (nvjpeg2kEncode(library.encoder, own.encoding, coding, &image, own.stream) ||
          nvjpeg2kEncodeRetrieveBitstream(library.encoder, own.encoding, nullptr, &length, own.stream))
        return true;
      own.coded.resize(length);
      if (nvjpeg2kEncodeRetrieveBitstream(library.encoder, own.encoding, own.coded.data(), &length, own.stream)) return true;
    }
    return cudaStreamSynchronize(own.stream);
  };
  std::atomic<int> next = 0, failures = 0;
  {
    std::vector<std::jthread> running;
    for (int thread = 0; thread < threads; ++thread)
      running.emplace_back([&, thread] {
        for (int index; (index = next++) < count;) failures += fails(workers.at(thread), index);
      });
  }
  return !(nvjpeg2kDecodeParamsDestroy(part) || nvjpeg2kEncodeParamsDestroy(coding) || failures);
}
