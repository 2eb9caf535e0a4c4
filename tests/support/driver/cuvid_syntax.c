/* libnvcuvid: the little of H.264's and HEVC's syntax that libavcodec does not tell the parser. */
#include "cuvid.h"

typedef struct {
    const uint8_t *next, *end;
    int left; /* bits of the byte before `next` */
} Bits;

static unsigned take(Bits *bits, int count) {
    unsigned value = 0;
    while (count--) {
        if (!bits->left) {
            bits->next += bits->next < bits->end && !memcmp(bits->next - 2, "\0\0\3", 3);
            if (bits->next >= bits->end) return 1;
            bits->next++, bits->left = 8;
        }
        value = value << 1 | (bits->next[-1] >> --bits->left & 1);
    }
    return value;
}

static unsigned number(Bits *bits) {
    int zeros = 0;
    while (!take(bits, 1) && zeros < 31) zeros++;
    return (1U << zeros) - 1 + take(bits, zeros);
}

static void skip_numbers(Bits *bits, unsigned count) {
    for (count = FFMIN(count, 256); count; count--) number(bits);
}

static void skip_scaling_list(Bits *bits, int length) {
    for (uint8_t scale = 8; length-- && scale;) {
        unsigned code = number(bits);
        scale += code % 2 ? (code + 1) / 2 : -(code / 2);
    }
}

static void read_sps(Syntax *syntax, Bits *bits) {
    int profile = take(bits, 24) >> 16;
    number(bits);
    if (profile >= 100) {
        int is_444 = number(bits) == 3;
        take(bits, is_444), skip_numbers(bits, 2), take(bits, 1);
        int lists = take(bits, 1) ? 8 + 4 * is_444 : 0;
        for (int i = 0; i < lists; i++)
            if (take(bits, 1)) skip_scaling_list(bits, i < 6 ? 16 : 64);
    }
    syntax->frame_num_bits = number(bits) % 13 + 4;
    syntax->order_type = number(bits);
    syntax->order_bits = syntax->order_type == 0 ? number(bits) % 13 + 4 : 0;
    syntax->has_order_deltas = syntax->order_type == 1 && !take(bits, 1);
    if (syntax->order_type == 1) skip_numbers(bits, 2), skip_numbers(bits, number(bits));
    number(bits), take(bits, 1), skip_numbers(bits, 2);
    syntax->has_fields = !take(bits, 1);
}

static void read_pps(Syntax *syntax, Bits *bits) {
    skip_numbers(bits, 2), take(bits, 1);
    syntax->has_bottom_order = take(bits, 1);
    skip_numbers(bits, 3), take(bits, 3), skip_numbers(bits, 3), take(bits, 2);
    syntax->has_redundant_count = take(bits, 1);
}

static int read_idr(const Syntax *syntax, Bits *bits) {
    skip_numbers(bits, 3), take(bits, syntax->frame_num_bits);
    int is_field = syntax->has_fields && take(bits, 1);
    take(bits, is_field), number(bits), take(bits, syntax->order_bits);
    int has_order = syntax->order_type == 0 || syntax->has_order_deltas;
    skip_numbers(bits, syntax->has_order_deltas + syntax->has_redundant_count);
    skip_numbers(bits, has_order && syntax->has_bottom_order && !is_field);
    return take(bits, 1);
}

int drops_prior_pictures(Syntax *syntax, cudaVideoCodec codec, const uint8_t *data, size_t size) {
    const uint8_t *end = data + size;
    while ((data = memmem(data, end - data, "\0\0\1", 3)) && (data += 3) + 2 < end) {
        if (codec == cudaVideoCodec_HEVC) {
            int type = *data >> 1;
            if (type < 32) return type >= 16 && type <= 20 && data[2] & 0x40;
        } else if (codec == cudaVideoCodec_H264) {
            Bits bits = {data + 1, end};
            int type = *data & 31;
            if (type == 7) read_sps(syntax, &bits);
            if (type == 8) read_pps(syntax, &bits);
            if (type <= 5) return type == 5 && read_idr(syntax, &bits);
        }
    }
    return 0;
}
