/* libnvcuvid: the parser, which gets its pictures from libavcodec.
 *
 * NVIDIA's is closed. This one has the habits of its relative in Khronos's Vulkan-Video-Samples:
 * - If one of its first 16 pictures is shown while another with an earlier timestamp waits, it
 *   sorts timestamps from then on, and otherwise never. A flush does not change its mind.
 * - A picture that is never shown, as RASL pictures after an opening CRA are not, leaves its
 *   timestamp waiting.
 * - It shows pictures that lack their references.
 * - It obeys no_output_of_prior_pics_flag.
 * - A flush makes it forget the parameter sets, and announce the next sequence even if it is equal.
 */
#include "cuvid.h"

#include <libavutil/pixdesc.h>

enum { PICTURES_CHECKED = 16, MOST_STAMPS = 32 };

typedef struct {
    int64_t packet, stamp; /* a packet's number is its pts in libavcodec */
} Stamp;

typedef struct {
    CUVIDPARSERPARAMS client;
    AVCodecContext *codec;
    Syntax syntax;
    CUVIDEOFORMAT format;
    AVFrame *waiting[MOST_WAITING]; /* decoded, not yet displayed */
    int waiting_count;
    Stamp stamps[MOST_STAMPS]; /* of the packets whose pictures were not yet displayed */
    int stamp_count;
    int64_t packets;
    int checked, sorts;
    AVFrame *first; /* which an idle driver gives for every packet */
} Parser;

static int open_codec(Parser *parser) {
    static const enum AVCodecID codecs[] = {
        [cudaVideoCodec_H264] = AV_CODEC_ID_H264,
        [cudaVideoCodec_HEVC] = AV_CODEC_ID_HEVC,
        [cudaVideoCodec_VP8] = AV_CODEC_ID_VP8,
        [cudaVideoCodec_VP9] = AV_CODEC_ID_VP9,
        [cudaVideoCodec_AV1] = AV_CODEC_ID_AV1,
        [cudaVideoCodec_MPEG2] = AV_CODEC_ID_MPEG2VIDEO,
    };
    avcodec_free_context(&parser->codec);
    parser->codec = avcodec_alloc_context3(avcodec_find_decoder(codecs[parser->client.CodecType]));
    parser->codec->apply_cropping = 0;
    parser->codec->flags2 |= AV_CODEC_FLAG2_SHOW_ALL;
    parser->codec->idct_algo = FF_IDCT_INT; /* MPEG-2 leaves the rounding to each decoder */
    return avcodec_open2(parser->codec, NULL, NULL) ? NOT_SUPPORTED : 0;
}

int cuvidCreateVideoParser(Parser **made, CUVIDPARSERPARAMS *client) {
    MAY_FAIL;
    av_log_set_level(AV_LOG_QUIET);
    stand_in_is_idle = setting("STAND_IN_IDLE", 0);
    Parser *parser = *made = calloc(1, sizeof *parser);
    parser->client = *client;
    return open_codec(parser);
}

static void drop_waiting(Parser *parser) {
    while (parser->waiting_count) av_frame_free(&parser->waiting[--parser->waiting_count]);
}

int cuvidDestroyVideoParser(Parser *parser) {
    drop_waiting(parser);
    av_frame_free(&parser->first);
    avcodec_free_context(&parser->codec);
    free(parser);
    return 0;
}

static Stamp *earliest_stamp(Parser *parser) {
    Stamp *earliest = parser->stamps;
    for (Stamp *each = earliest; each < parser->stamps + parser->stamp_count; each++)
        if (each->stamp < earliest->stamp) earliest = each;
    return earliest;
}

static int64_t take_stamp(Parser *parser, Stamp *taken) {
    int64_t stamp = taken->stamp;
    *taken = parser->stamps[--parser->stamp_count];
    return stamp;
}

static int64_t stamp_of(Parser *parser, int64_t packet) {
    Stamp *own = parser->stamps, *end = own + parser->stamp_count;
    while (own < end && own->packet != packet) own++;
    if (own == end) return 0;
    Stamp *earliest = earliest_stamp(parser);
    if (parser->checked++ < PICTURES_CHECKED) parser->sorts |= earliest->stamp < own->stamp;
    if (parser->sorts) FFSWAP(int64_t, own->stamp, earliest->stamp);
    return take_stamp(parser, own);
}

static void display(Parser *parser, AVFrame *frame, int64_t stamp) {
    CUVIDPARSERDISPINFO picture = {.timestamp = stamp};
    picture.progressive_frame = !frame->interlaced_frame;
    on_display = frame;
    parser->client.pfnDisplayPicture(parser->client.pUserData, &picture);
}

static void display_all_but(Parser *parser, int held) {
    while (parser->waiting_count > held) {
        AVFrame *frame = parser->waiting[0];
        display(parser, frame, stamp_of(parser, frame->pts));
        memmove(parser->waiting, parser->waiting + 1, --parser->waiting_count * sizeof frame);
        av_frame_free(&frame);
    }
}

static void announce_if_new(Parser *parser, const AVFrame *frame) {
    const AVPixFmtDescriptor *pixels = av_pix_fmt_desc_get(frame->format);
    CUVIDEOFORMAT format;
    memset(&format, 0, sizeof format);
    format.codec = parser->client.CodecType;
    format.frame_rate.numerator = format.frame_rate.denominator = 1;
    format.progressive_sequence = !parser->syntax.has_fields && !frame->interlaced_frame;
    format.bit_depth_luma_minus8 = format.bit_depth_chroma_minus8 = pixels->comp[0].depth - 8;
    format.min_num_decode_surfaces = 4;
    format.coded_width = FFALIGN(frame->width, 16);
    format.coded_height = FFALIGN(frame->height, 16);
    format.display_area.left = frame->crop_left;
    format.display_area.top = frame->crop_top;
    format.display_area.right = frame->width - frame->crop_right;
    format.display_area.bottom = frame->height - frame->crop_bottom;
    format.chroma_format = 3 - pixels->log2_chroma_w - pixels->log2_chroma_h;
    if (memcmp(&format, &parser->format, sizeof format)) {
        display_all_but(parser, 0);
        memcpy(&parser->format, &format, sizeof format);
        parser->client.pfnSequenceCallback(parser->client.pUserData, &format);
    }
}

static void start_picture(Parser *parser, const AVFrame *frame) {
    static CUVIDPICPARAMS picture;
    announce_if_new(parser, frame);
    parser->client.pfnDecodePicture(parser->client.pUserData, &picture);
}

static void send(Parser *parser, const CUVIDSOURCEDATAPACKET *data) {
    AVPacket packet = {.pts = parser->packets};
    if (data) packet.data = (uint8_t *)data->payload, packet.size = data->payload_size;
    avcodec_send_packet(parser->codec, &packet);
}

static AVFrame *receive(Parser *parser) {
    AVFrame *frame = av_frame_alloc();
    if (avcodec_receive_frame(parser->codec, frame)) av_frame_free(&frame);
    return frame;
}

/* With STAND_IN_LOSE_PACKET, that one of each stream is never shown, as no known parser would. */
static void parse(Parser *parser, const CUVIDSOURCEDATAPACKET *data) {
    cudaVideoCodec codec = parser->client.CodecType;
    if (data && drops_prior_pictures(&parser->syntax, codec, data->payload, data->payload_size)) {
        drop_waiting(parser);
        avcodec_flush_buffers(parser->codec);
    }
    send(parser, data);
    for (AVFrame *frame; (frame = receive(parser));) {
        start_picture(parser, frame);
        if (frame->pts == setting("STAND_IN_LOSE_PACKET", 0)) av_frame_free(&frame);
        else parser->waiting[parser->waiting_count++] = frame;
        display_all_but(parser, parser->client.ulMaxDisplayDelay);
    }
    if (!data) {
        display_all_but(parser, 0);
        open_codec(parser);
    }
}

/* Only the first picture is decoded. It stands for all, as late as reordering would make them. */
static void parse_idly(Parser *parser, const CUVIDSOURCEDATAPACKET *data) {
    if (data && !parser->first) {
        send(parser, data), send(parser, NULL);
        parser->first = receive(parser);
    }
    if (!parser->first) return;
    if (data) start_picture(parser, parser->first);
    int held = data ? parser->codec->has_b_frames + parser->client.ulMaxDisplayDelay : 0;
    while (parser->stamp_count > held)
        display(parser, parser->first, take_stamp(parser, earliest_stamp(parser)));
}

int cuvidParseVideoData(Parser *parser, CUVIDSOURCEDATAPACKET *data) {
    MAY_FAIL;
    if (data->flags & CUVID_PKT_ENDOFSTREAM) data = NULL;
    if (parser->stamp_count == MOST_STAMPS) take_stamp(parser, earliest_stamp(parser));
    if (data) parser->stamps[parser->stamp_count++] = (Stamp){++parser->packets, data->timestamp};
    (stand_in_is_idle ? parse_idly : parse)(parser, data);
    if (!data) {
        parser->packets = parser->stamp_count = 0;
        memset(&parser->format, 0, sizeof parser->format);
    }
    return 0;
}
