/* undula: JPEG 2000 and HTJ2K. See docs/c.md.
 *
 * Start each struct as {.struct_size = sizeof it}: 0 or NULL is the default of every other field.
 * Any thread may call any function at any time. */

#ifndef UNDULA_H
#define UNDULA_H

/* cbindgen makes this file: do not edit it. */

#include <stddef.h>
#include <stdint.h>

// What a call returns. Later versions may add other failures.
typedef enum {
  UNDULA_STATUS_OK = 0,
  // An argument is null, too short or out of range, or does not suit the image.
  UNDULA_STATUS_REQUEST = 1,
  // The file is empty, or of another format.
  UNDULA_STATUS_NOT_JPEG2000 = 2,
  // The file ends too early.
  UNDULA_STATUS_TRUNCATED = 3,
  // The file breaks the standard.
  UNDULA_STATUS_DAMAGED = 4,
  // The file is valid, with a feature that undula or the device lacks.
  UNDULA_STATUS_UNSUPPORTED = 5,
  // The image is past a limit, or there is no memory for it.
  UNDULA_STATUS_TOO_LARGE = 6,
  // The device is missing or has failed.
  UNDULA_STATUS_DEVICE = 7,
  // A bug in undula. The process can go on.
  UNDULA_STATUS_INTERNAL = 8,
} UndulaStatus;

// What is wanted of a file. A null pointer to it is the whole picture, interleaved, on the CPU.
typedef struct {
  size_t struct_size;
  // "cpu", which is the default, "auto", "cuda", "cuda:N" or "wgpu". A named device that is missing is an error.
  const char *device;
  // Converts to "grey8", "grey16", "rgb8", "rgb16", "rgba8" or "rgba16", and scales the samples to its range.
  const char *pixels;
  // 0 is one for each core, and 1 the caller's thread alone.
  uint32_t threads;
  // How many times to halve the width and the height.
  uint32_t reduce;
  // A window, in full-resolution pixels from the top left corner. All four are 0 for the whole picture.
  uint32_t region_x;
  uint32_t region_y;
  uint32_t region_width;
  uint32_t region_height;
  // How many quality layers to use, or 0 for all.
  uint32_t layers;
  // 1 for the codestream's own samples: no palette, channel order, upsampling or sYCC conversion.
  uint32_t raw;
  // 1 to store channel after channel.
  uint32_t planar;
  // 1 to decode what there is of a file that is cut short, with a warning.
  uint32_t partial;
} UndulaDecodeOptions;

// The buffer that decoding fills. Its rows have no padding, and its samples are in the host's byte order.
typedef struct {
  size_t struct_size;
  // Of the whole buffer.
  size_t bytes;
  // Both are 0 where raw components differ in size: `undula_channel` has each.
  uint32_t width;
  uint32_t height;
  uint32_t channels;
  // 1, 2 or 4.
  uint32_t sample_bytes;
  uint32_t is_signed;
  // 1 if it has channel after channel, and 0 if pixel after pixel.
  uint32_t is_planar;
} UndulaLayout;

// One channel of a layout. Its sample (x, y) has the index `offset + (y * width + x) * step`, counted in samples.
typedef struct {
  size_t struct_size;
  size_t offset;
  size_t step;
  uint32_t width;
  uint32_t height;
  // Of its values, which are not scaled to their type.
  uint32_t bits;
  uint32_t is_signed;
} UndulaChannel;

// Interleaved samples in host memory, in the host's byte order and aligned for their type.
typedef struct {
  size_t struct_size;
  const void *samples;
  // The bytes of `samples`.
  size_t size;
  // From the start of a row to that of the next, or 0 for rows without padding.
  size_t row_bytes;
  // "grey", "RGB", "sYCC", "CMYK" or "unspecified". By default, 1 to 4 channels are grey or RGB, and then alpha.
  const char *colour_space;
  uint32_t width;
  uint32_t height;
  uint32_t channels;
  // 1, which is the default, 2 or 4.
  uint32_t sample_bytes;
  uint32_t is_signed;
  // The depth of the samples, which are never scaled. The default is that of their type, or 24 of 4 bytes.
  uint32_t bits;
} UndulaImage;

// How to code. A null pointer to it gives a lossless HT codestream, on the CPU.
typedef struct {
  size_t struct_size;
  // As for decoding.
  const char *device;
  // "jph" or "jhc" for HT, "jp2" or "j2k" for the classic coder, or "j2c", which is the default, for either.
  const char *format;
  // "ht" or "classic". The default is that of the format, or "ht".
  const char *coder;
  // Codes with loss, on a scale like JPEG's from 1 to 100.
  double quality;
  // In place of a quality: the most bits a pixel. If lossless coding fits, there is no loss.
  double rate;
  // As for decoding. The bytes do not depend on it.
  uint32_t threads;
  // The side of a tile. The default is one tile, or 1,024 for a huge picture.
  uint32_t tile;
} UndulaEncodeOptions;

// What a file holds. The coding is that of its first component.
typedef struct {
  size_t struct_size;
  // In bytes, or 0 if there is none.
  size_t icc_profile_size;
  uint32_t width;
  uint32_t height;
  // Of the decoded picture, with its palette applied.
  uint32_t channels;
  // Of the codestream, as a raw request gets them.
  uint32_t components;
  // Of the deepest channel.
  uint32_t bits;
  // 1 if any channel is.
  uint32_t is_signed;
  // The largest `reduce`.
  uint32_t levels;
  uint32_t layers;
  uint32_t tile_width;
  uint32_t tile_height;
  // 1 for the 5/3 wavelet. The file is then lossless, unless it was cut to a rate.
  uint32_t is_reversible;
  // The channel that holds alpha, or -1.
  int32_t alpha_channel;
  // "codestream", "jp2", "jph" or "jpx".
  char container[16];
  // "ht", "classic" or "mixed".
  char coder[16];
  // Of the decoded picture: "grey", "RGB", "CMYK", "CIELab", "unspecified" or another.
  char colour_space[32];
} UndulaInfo;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The version of the library, as in "0.1.0".
const char *undula_version(void);

// Sets a limit on what files may ask for, in the whole process. `name` is "samples", "expansion", "components",
// "tiles", "packets", "blocks", "nesting" or "memory".
UndulaStatus undula_set_limit(const char *name, uint64_t value);

// Gives the value of a limit.
UndulaStatus undula_get_limit(const char *name, uint64_t *value);

// Tells what `undula_decode` will give with these options. It reads only the header.
UndulaStatus undula_layout(const void *file, size_t size, const UndulaDecodeOptions *options, UndulaLayout *layout);

// Tells the size, the depth and the place of one channel of that layout, counted from 0.
UndulaStatus undula_channel(const void *file,
                            size_t size,
                            const UndulaDecodeOptions *options,
                            uint32_t index,
                            UndulaChannel *channel);

// Decodes into `out`, in host memory on every device. It has at least the layout's `bytes`, is aligned for its
// samples, and does not overlap `file`. After a failure it holds no picture.
UndulaStatus undula_decode(const void *file,
                           size_t size,
                           const UndulaDecodeOptions *options,
                           void *out,
                           size_t out_size);

// Encodes an image into new memory, which `undula_free` takes back. After a failure `*file` is null and `*size` is 0.
UndulaStatus undula_encode(const UndulaImage *image, const UndulaEncodeOptions *options, uint8_t **file, size_t *size);

// Frees what `undula_encode` gave, with the size that it gave. A null pointer is ignored.
void undula_free(uint8_t *file, size_t size);

// Reads the header of a JPEG 2000 file or a bare codestream of `size` bytes.
UndulaStatus undula_info(const void *file, size_t size, UndulaInfo *info);

// Copies a file's ICC profile, which decoding never applies. `out` has at least `icc_profile_size` bytes.
UndulaStatus undula_icc_profile(const void *file, size_t size, void *out, size_t out_size);

// Why this thread's last call failed, in one line of UTF-8, or "" if it did not. It is never null, and is valid until
// the thread's next call that returns a status.
const char *undula_error_message(void);

// Where in the file this thread's last call failed, in bytes, or -1.
int64_t undula_error_offset(void);

// A fault of the file that this thread's last call went past, counted from 0, or null after the last one. It is valid
// as long as an error's message.
const char *undula_warning(size_t index);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* UNDULA_H */
