/* Uses the library through its header. The first check that fails ends it. */

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <undula.h>

#define CHECK(holds) \
    ((holds) ? (void)0 : (fprintf(stderr, "line %d: %s: %s\n", __LINE__, #holds, undula_error_message()), exit(1)))
#define OK(call) CHECK((call) == UNDULA_STATUS_OK && !*undula_error_message())
#define FAILS(call, status, words) CHECK((call) == UNDULA_STATUS_##status && strstr(undula_error_message(), words))
#define NEW(type, ...) (&(type){.struct_size = sizeof(type), __VA_ARGS__})
#define WANT(...) NEW(UndulaDecodeOptions, __VA_ARGS__)
#define CODE(...) NEW(UndulaEncodeOptions, __VA_ARGS__)

enum { WIDTH = 70, HEIGHT = 50 };
/* Signed 12 bits, in rows with padding. */
static int16_t samples[HEIGHT][WIDTH + 3][3];
static const UndulaImage image = {.struct_size = sizeof image, .samples = samples, .size = sizeof samples,
    .row_bytes = sizeof *samples, .width = WIDTH, .height = HEIGHT, .channels = 3,
    .sample_bytes = 2, .is_signed = 1, .bits = 12};
static uint8_t *file;
static size_t size;

static void decodes_exactly(const uint8_t *coded, size_t length, const UndulaDecodeOptions *options) {
    int16_t out[HEIGHT][WIDTH][3];
    OK(undula_decode(coded, length, options, out, sizeof out));
    for (int y = 0; y < HEIGHT; y++)
        CHECK(memcmp(out[y], samples[y], sizeof out[y]) == 0);
}

static void coding(void) {
    const struct { const char *format, *asked, *container, *coder; } cases[] = {
        {NULL, NULL, "codestream", "ht"}, {"j2c", "classic", "codestream", "classic"},
        {"jph", NULL, "jph", "ht"}, {"jp2", NULL, "jp2", "classic"}};
    UndulaInfo info = {.struct_size = sizeof info};
    uint8_t *coded;
    size_t length;
    for (int at = 0; at < 4; at++) {
        const UndulaEncodeOptions *options = CODE(.format = cases[at].format, .coder = cases[at].asked, .tile = 32);
        OK(undula_encode(&image, options, &coded, &length));
        OK(undula_info(coded, length, &info));
        CHECK(!strcmp(info.container, cases[at].container) && !strcmp(info.coder, cases[at].coder));
        CHECK(info.width == WIDTH && info.height == HEIGHT && info.channels == 3 && info.bits == 12 && info.is_signed);
        CHECK(info.is_reversible && info.tile_width == 32 && info.alpha_channel == -1);
        decodes_exactly(coded, length, NULL);
        undula_free(coded, length);
    }
    OK(undula_encode(&image, CODE(.rate = 4), &coded, &length));
    CHECK(length <= WIDTH * HEIGHT / 2 && length > WIDTH * HEIGHT / 4);
    undula_free(coded, length);
    OK(undula_encode(&image, CODE(.quality = 50), &coded, &length));
    OK(undula_info(coded, length, &info));
    CHECK(!info.is_reversible && length < size / 2);
    undula_free(coded, length);

    FAILS(undula_encode(&image, CODE(.quality = 50, .rate = 1), &coded, &length), REQUEST, "not both");
    CHECK(!coded && !length);
    FAILS(undula_encode(&image, CODE(.format = "jph", .coder = "classic"), &coded, &length), REQUEST, "HT coder");
    UndulaImage wrong = image;
    wrong.bits = 8;
    FAILS(undula_encode(&wrong, NULL, &coded, &length), REQUEST, "8 bits hold only");
    wrong = image, wrong.size -= 3 * 6 + 1;
    FAILS(undula_encode(&wrong, NULL, &coded, &length), REQUEST, "needs 21882");
    wrong = image, wrong.width = wrong.height = UINT32_MAX, wrong.row_bytes = 0;
    FAILS(undula_encode(&wrong, NULL, &coded, &length), REQUEST, "needs");
    wrong = image, wrong.samples = NULL;
    FAILS(undula_encode(&wrong, NULL, &coded, &length), REQUEST, "null");
}

static void requests(void) {
    UndulaLayout layout = {.struct_size = sizeof layout};
    OK(undula_layout(file, size, WANT(.reduce = 1, .pixels = "rgba8"), &layout));
    CHECK(layout.width == 35 && layout.height == 25 && layout.sample_bytes == 1 && layout.bytes == 35 * 25 * 4);
    const UndulaDecodeOptions *window =
        WANT(.region_x = 5, .region_y = 7, .region_width = 9, .region_height = 4, .planar = 1, .raw = 1, .layers = 1);
    int16_t out[3 * 4 * 9 + 1] = {[108] = 77};
    UndulaChannel channel = {.struct_size = sizeof channel};
    OK(undula_channel(file, size, window, 2, &channel));
    CHECK(channel.offset == 72 && channel.step == 1 && channel.width == 9 && channel.bits == 12);
    OK(undula_decode(file, size, window, out, sizeof out));
    for (int at = 0; at < 108; at++)
        CHECK(out[at] == samples[7 + at / 9 % 4][5 + at % 9][at / 36]);
    CHECK(out[108] == 77);
    FAILS(undula_channel(file, size, window, 3, &channel), REQUEST, "no channel 3");
    FAILS(undula_decode(file, size, window, out, 215), REQUEST, "needs 216");
    FAILS(undula_decode(file, size, window, (char *)out + 1, 216), REQUEST, "aligned");
    FAILS(undula_layout(file, size, WANT(.region_x = 1), &layout), REQUEST, "region");
}

static void faults(void) {
    static int16_t out[HEIGHT][WIDTH][3];
    FAILS(undula_decode("GIF89a", 6, NULL, out, sizeof out), NOT_JPEG2000, "");
    FAILS(undula_decode(file, 999, NULL, out, sizeof out), TRUNCATED, "cut short");
    CHECK(undula_error_offset() == 999);
    OK(undula_decode(file, 999, WANT(.partial = 1), out, sizeof out));
    CHECK(strstr(undula_warning(0), "cut short") && !undula_warning(99) && undula_error_offset() == -1);
    FAILS(undula_decode(file, size, WANT(.device = "cuda:999"), out, sizeof out), DEVICE, "");
    CHECK(!undula_warning(0));
    FAILS(undula_decode(file, size, WANT(.device = "\xFF"), out, sizeof out), REQUEST, "unknown device");

    uint64_t usual;
    OK(undula_get_limit("samples", &usual));
    OK(undula_set_limit("samples", 1000));
    FAILS(undula_decode(file, size, NULL, out, sizeof out), TOO_LARGE, "samples");
    OK(undula_set_limit("samples", usual));
    FAILS(undula_set_limit("pixels", 1), REQUEST, "the limits are");

    uint8_t *coded;
    size_t length;
    FAILS(undula_info(NULL, size, NEW(UndulaInfo, .width = 0)), REQUEST, "null");
    FAILS(undula_info(file, SIZE_MAX, NEW(UndulaInfo, .width = 0)), REQUEST, "size");
    FAILS(undula_info(file, size, NULL), REQUEST, "null");
    FAILS(undula_icc_profile(file, size, NULL, 0), REQUEST, "null");
    FAILS(undula_layout(file, size, NULL, NULL), REQUEST, "null");
    FAILS(undula_channel(file, size, NULL, 0, NULL), REQUEST, "null");
    FAILS(undula_decode(NULL, size, NULL, out, sizeof out), REQUEST, "null");
    FAILS(undula_decode(file, size, NULL, NULL, sizeof out), REQUEST, "null");
    FAILS(undula_encode(NULL, NULL, &coded, &length), REQUEST, "null");
    FAILS(undula_encode(&image, NULL, NULL, &length), REQUEST, "null");
    FAILS(undula_encode(&image, NULL, &coded, NULL), REQUEST, "null");
    FAILS(undula_set_limit(NULL, 1), REQUEST, "");
    FAILS(undula_get_limit("samples", NULL), REQUEST, "null");
    undula_free(NULL, 0);
}

static void other_versions(void) {
    UndulaInfo older = {.struct_size = offsetof(UndulaInfo, channels), .channels = 77};
    OK(undula_info(file, size, &older));
    CHECK(older.height == HEIGHT && older.channels == 77 && older.struct_size == offsetof(UndulaInfo, channels));
    UndulaDecodeOptions shorter = {.struct_size = offsetof(UndulaDecodeOptions, threads), .reduce = 1};
    decodes_exactly(file, size, &shorter);

    struct { UndulaDecodeOptions known; uint64_t added; } options = {.known.struct_size = sizeof options};
    struct { UndulaLayout known; uint64_t added; } layout = {.known.struct_size = sizeof layout, .added = 77};
    OK(undula_layout(file, size, &options.known, &layout.known));
    CHECK(layout.known.width == WIDTH && layout.added == 0);
    options.added = 1;
    FAILS(undula_layout(file, size, &options.known, &layout.known), REQUEST, "this version");
    FAILS(undula_info(file, size, &(UndulaInfo){.struct_size = 0}), REQUEST, "sizeof(UndulaInfo)");
}

/* Each thread fails at an offset of its own, and sees no other's. */
static void *work(void *number) {
    int16_t out[HEIGHT][WIDTH][3];
    for (uint32_t round = 0; round < 20; round++) {
        size_t cut = 500 + (size_t)number;
        uint8_t *coded;
        size_t length;
        OK(undula_encode(&image, CODE(.threads = round % 3), &coded, &length));
        CHECK(length == size && memcmp(coded, file, size) == 0);
        undula_free(coded, length);
        decodes_exactly(file, size, WANT(.threads = round % 3));
        FAILS(undula_decode(file, cut, NULL, out, sizeof out), TRUNCATED, "");
        sched_yield();
        CHECK(undula_error_offset() == (int64_t)cut);
    }
    return NULL;
}

/* The arguments are more devices to decode on. */
int main(int argc, char **argv) {
    for (int at = 0; at < HEIGHT * WIDTH * 3; at++)
        samples[at / 3 / WIDTH][at / 3 % WIDTH][at % 3] =
            (int16_t)(at / 3 % WIDTH * 50 + at * 7919 % 61 * (at % 3 + 1) - 2000);
    OK(undula_encode(&image, NULL, &file, &size));
    coding();
    requests();
    faults();
    other_versions();
    for (int at = 1; at < argc; at++)
        decodes_exactly(file, size, WANT(.device = argv[at]));
    pthread_t threads[4];
    for (size_t at = 0; at < 4; at++)
        CHECK(pthread_create(&threads[at], NULL, work, (void *)at) == 0);
    for (size_t at = 0; at < 4; at++)
        CHECK(pthread_join(threads[at], NULL) == 0);
    undula_free(file, size);
    return 0;
}
