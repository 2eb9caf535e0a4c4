/* What the parts of libnvcuvid share. */
#pragma once
#include "standin.h"

#include <ffnvcodec/dynlink_nvcuvid.h>
#include <libavcodec/avcodec.h>

enum { MOST_WAITING = 64 };

/* Mapping happens inside the display callback, on the parser's thread. */
extern __thread AVFrame *on_display;

/* The function that STAND_IN_FAILING names returns the code STAND_IN_FAILING_WITH. */
static inline int fails_in(const char *function) {
    const char *name = stand_in_is_idle ? NULL : getenv("STAND_IN_FAILING");
    return name && !strcmp(name, function) ? setting("STAND_IN_FAILING_WITH", INVALID_VALUE) : 0;
}

#define MAY_FAIL                                                                                   \
    do {                                                                                           \
        int error = fails_in(__func__);                                                            \
        if (error) return error;                                                                   \
    } while (0)

/* What the latest H.264 parameter sets say about the fields of a slice's header. */
typedef struct {
    int frame_num_bits, order_type, order_bits, has_fields;
    int has_order_deltas, has_bottom_order, has_redundant_count;
} Syntax;

/* Whether the packet is a keyframe with no_output_of_prior_pics_flag. */
int drops_prior_pictures(Syntax *syntax, cudaVideoCodec codec, const uint8_t *data, size_t size);
