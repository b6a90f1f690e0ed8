/* Makes a small, lossy JPH file of any JPEG 2000 file: thumbnail IN OUT.jph. docs/c.md says how to build it. */

#include <stdio.h>
#include <stdlib.h>
#include <undula.h>

static void need(int holds, const char *what) {
    if (!holds) {
        perror(what);
        exit(1);
    }
}

static void check(UndulaStatus status) {
    if (status != UNDULA_STATUS_OK) {
        fprintf(stderr, "%s\n", undula_error_message());
        exit(1);
    }
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: thumbnail IN OUT.jph\n", stderr);
        return 2;
    }
    FILE *in = fopen(argv[1], "rb");
    need(in && fseek(in, 0, SEEK_END) == 0, argv[1]);
    size_t size = (size_t)ftell(in);
    rewind(in);
    void *file = malloc(size);
    need(file && fread(file, 1, size, in) == size && fclose(in) == 0, argv[1]);

    UndulaInfo info = {.struct_size = sizeof info};
    check(undula_info(file, size, &info));

    /* Only the coarse resolutions are decoded. */
    UndulaDecodeOptions wanted = {.struct_size = sizeof wanted, .pixels = "rgb8"};
    while (wanted.reduce < info.levels && (uint64_t)info.width >> wanted.reduce > 256)
        wanted.reduce++;
    UndulaLayout layout = {.struct_size = sizeof layout};
    check(undula_layout(file, size, &wanted, &layout));
    void *pixels = malloc(layout.bytes);
    need(pixels != NULL, "malloc");
    check(undula_decode(file, size, &wanted, pixels, layout.bytes));
    for (size_t index = 0; undula_warning(index); index++)
        fprintf(stderr, "warning: %s\n", undula_warning(index));

    UndulaImage image = {.struct_size = sizeof image, .samples = pixels, .size = layout.bytes,
                         .width = layout.width, .height = layout.height, .channels = layout.channels};
    UndulaEncodeOptions coding = {.struct_size = sizeof coding, .format = "jph", .quality = 85};
    uint8_t *coded;
    size_t coded_size;
    check(undula_encode(&image, &coding, &coded, &coded_size));

    FILE *out = fopen(argv[2], "wb");
    need(out && fwrite(coded, 1, coded_size, out) == coded_size && fclose(out) == 0, argv[2]);
    printf("%u x %u became %u x %u, in %zu bytes\n", info.width, info.height, image.width, image.height, coded_size);
    undula_free(coded, coded_size);
    free(pixels);
    free(file);
    return 0;
}
