// OpenJPH and OpenJPEG from memory to memory, on one thread, for peers.py. Each call says whether it succeeded.
#include <openjpeg.h>
#include <openjph/ojph_codestream.h>
#include <openjph/ojph_file.h>
#include <openjph/ojph_mem.h>
#include <openjph/ojph_message.h>
#include <openjph/ojph_params.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <vector>

// The samples of a component. `size` is in bytes, and `step` and `pitch` are in samples.
struct Plane {
  void* samples;
  unsigned size, step, pitch, width, height, bits, is_signed, subsampling;

  template <class Work>
  void with_row(size_t y, Work work) const {
    if (size == 1) work(static_cast<uint8_t*>(samples) + y * pitch);
    else if (size == 2) work(static_cast<uint16_t*>(samples) + y * pitch);
    else work(static_cast<uint32_t*>(samples) + y * pitch);
  }

  void store(size_t y, const int* from) const {
    const int least = is_signed ? -(1 << (bits - 1)) : 0, most = least + (1 << bits) - 1, count = width;
    with_row(y, [=](auto* row) {
      for (int x = 0; x < count; ++x) row[x] = std::clamp(from[x], least, most);
    });
  }

  void load(size_t y, int* to) const {
    with_row(y, [=, count = size_t{width}, apart = size_t{step}](auto* row) {
      if (apart == 1) std::copy_n(row, count, to);
      else for (size_t x = 0; x < count; ++x) to[x] = row[x * apart];
    });
  }
};

// Zero stands for the default. Without a `step` (OpenJPH) or a `ratio` (OpenJPEG), there is no loss.
struct Options {
  int reduce, region[4], layers, block[2], tile, precinct, style;
  float step, ratio;
};

struct Bytes {
  uint8_t* data;
  size_t size, at;
};

static bool has_colours(const Plane* planes, unsigned count) { return count == 3 && planes[1].subsampling == 1; }

extern "C" bool openjph_decode(Bytes* in, const Plane* planes, unsigned count, const Options* options) try {
  ojph::set_message_level(ojph::OJPH_MSG_NO_MSG);
  ojph::codestream codec;
  ojph::mem_infile file;
  file.open(in->data, in->size);
  codec.read_headers(&file);
  codec.restrict_input_resolution(options->reduce, options->reduce);
  auto siz = codec.access_siz();
  size_t rows = 0;
  for (unsigned c = 0; c < count; rows += planes[c++].height)
    if (siz.get_recon_width(c) != planes[c].width || siz.get_recon_height(c) != planes[c].height) return false;
  codec.set_planar(!codec.access_cod().is_using_color_transform());
  codec.create();
  std::vector<size_t> done(count);
  for (ojph::ui32 c; rows--;) {
    const int* row = codec.pull(c)->i32;
    planes[c].store(done[c]++, row);
  }
  return true;
} catch (...) {
  return false;
}

extern "C" bool openjph_encode(Bytes* out, const Plane* planes, unsigned count, const Options* options) try {
  static ojph::mem_outfile file;
  ojph::codestream codec;
  auto siz = codec.access_siz();
  siz.set_image_extent(ojph::point(planes->width, planes->height));
  siz.set_num_components(count);
  size_t rows = 0;
  for (unsigned c = 0; c < count; rows += planes[c++].height)
    siz.set_component(c, ojph::point(planes[c].subsampling, planes[c].subsampling), planes[c].bits, false);
  siz.set_tile_size(ojph::size(options->tile, options->tile));
  auto cod = codec.access_cod();
  ojph::size precinct(options->precinct, options->precinct);
  if (options->precinct) cod.set_precinct_size(1, &precinct);
  if (options->block[0]) cod.set_block_dims(options->block[0], options->block[1]);
  cod.set_color_transform(has_colours(planes, count));
  cod.set_reversible(!options->step);
  if (options->step) codec.access_qcd().set_irrev_quant(options->step);
  codec.set_planar(!has_colours(planes, count));
  file.open();
  codec.write_headers(&file);
  std::vector<size_t> done(count);
  ojph::ui32 c;
  for (auto* line = codec.exchange(nullptr, c); rows--; line = codec.exchange(line, c))
    planes[c].load(done[c]++, line->i32);
  codec.flush();
  *out = {const_cast<uint8_t*>(file.get_data()), size_t(file.tell()), 0};
  codec.close();
  return true;
} catch (...) {
  return false;
}

template <class T>
static auto owned(T* pointer, void (*destroy)(T*)) { return std::unique_ptr<T, void (*)(T*)>(pointer, destroy); }

static auto stream_of(Bytes* bytes, bool is_input) {
  static auto copy = [](bool is_input, void* buffer, size_t count, void* user) {
    auto& [data, size, at] = *static_cast<Bytes*>(user);
    if (at >= size) return size_t(-1);
    count = std::min(count, size - at);
    memcpy(is_input ? buffer : data + at, is_input ? data + at : buffer, count);
    return at += count, count;
  };
  auto* stream = opj_stream_create(1 << 16, is_input);
  bytes->at = 0;
  opj_stream_set_user_data(stream, bytes, nullptr);
  opj_stream_set_user_data_length(stream, bytes->size);
  opj_stream_set_read_function(stream, [](void* to, size_t count, void* user) { return copy(true, to, count, user); });
  opj_stream_set_write_function(stream, [](void* from, size_t count, void* user) { return copy(false, from, count, user); });
  opj_stream_set_skip_function(stream, [](OPJ_OFF_T by, void* user) { return static_cast<Bytes*>(user)->at += by, by; });
  opj_stream_set_seek_function(stream, [](OPJ_OFF_T to, void* user) { return static_cast<Bytes*>(user)->at = to, 1; });
  return owned(stream, opj_stream_destroy);
}

extern "C" bool openjpeg_decode(Bytes* in, const Plane* planes, unsigned count, const Options* options) {
  opj_dparameters_t settings;
  opj_set_default_decoder_parameters(&settings);
  settings.cp_reduce = options->reduce, settings.cp_layer = options->layers;
  auto stream = stream_of(in, true);
  auto codec = owned(opj_create_decompress(OPJ_CODEC_J2K), opj_destroy_codec);
  opj_image_t* read = nullptr;
  if (!opj_setup_decoder(codec.get(), &settings) || !opj_read_header(stream.get(), codec.get(), &read)) return false;
  auto image = owned(read, opj_image_destroy);
  auto [x, y, width, height] = options->region;
  if (width && !opj_set_decode_area(codec.get(), read, x, y, x + width, y + height)) return false;
  if (!opj_decode(codec.get(), stream.get(), read) || image->numcomps != count) return false;
  for (unsigned c = 0; c < count; ++c) {
    const auto& from = image->comps[c];
    if (from.w != planes[c].width || from.h != planes[c].height) return false;
    for (size_t y = 0; y < from.h; ++y) planes[c].store(y, from.data + y * from.w);
  }
  return true;
}

extern "C" bool openjpeg_encode(Bytes* out, const Plane* planes, unsigned count, const Options* options) {
  static std::unique_ptr<uint8_t[]> file(new uint8_t[1 << 28]);
  opj_cparameters_t settings;
  opj_set_default_encoder_parameters(&settings);
  settings.tcp_mct = has_colours(planes, count), settings.irreversible = options->ratio > 0;
  settings.mode = options->style, settings.cp_disto_alloc = 1, settings.tcp_numlayers = std::max(options->layers, 1);
  // Each layer doubles the bytes before it, and the last of a lossless file has the rest.
  for (int layer = 0, last = settings.tcp_numlayers - 1; layer <= last; ++layer)
    settings.tcp_rates[layer] = (layer < last && !options->ratio ? 2 : options->ratio) * (1 << (last - layer));
  if (options->block[0]) settings.cblockw_init = options->block[0], settings.cblockh_init = options->block[1];
  settings.tile_size_on = options->tile > 0, settings.cp_tdx = settings.cp_tdy = options->tile;
  for (int level = 0; options->precinct && level < settings.numresolution; settings.res_spec = ++level)
    settings.csty |= 1, settings.prcw_init[level] = settings.prch_init[level] = options->precinct;
  std::vector<opj_image_cmptparm_t> forms;
  for (auto* plane = planes; plane < planes + count; ++plane)
    forms.push_back({plane->subsampling, plane->subsampling, plane->width, plane->height, 0, 0, plane->bits});
  auto image = owned(opj_image_create(count, forms.data(), OPJ_CLRSPC_UNSPECIFIED), opj_image_destroy);
  image->x1 = planes->width, image->y1 = planes->height;
  for (unsigned c = 0; c < count; ++c)
    for (size_t y = 0; y < planes[c].height; ++y) planes[c].load(y, image->comps[c].data + y * planes[c].width);
  *out = {file.get(), 1 << 28, 0};
  auto stream = stream_of(out, false);
  auto codec = owned(opj_create_compress(OPJ_CODEC_J2K), opj_destroy_codec);
  const bool done = opj_setup_encoder(codec.get(), &settings, image.get()) &&
                    opj_start_compress(codec.get(), image.get(), stream.get()) &&
                    opj_encode(codec.get(), stream.get()) && opj_end_compress(codec.get(), stream.get());
  return out->size = out->at, done;
}
