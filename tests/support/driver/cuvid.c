/* libnvcuvid: the decoder, which shows what the parser had libavcodec decode.
 *
 * Surfaces have the coded size and a wider pitch, are written on the caller's stream, and are used
 * again. A decoder keeps its target size when the stream's changes, and blends a picture's fields
 * unless it was told to weave them.
 */
#include "cuvid.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SURFACES = 2, PITCH_ALIGNMENT = 256, MOST_ENGINES = 16, SECOND = 1000000000 };

typedef struct {
    CUVIDDECODECREATEINFO info;
    CUdeviceptr surfaces[SURFACES];
    unsigned pitch, maps, pictures;
    int64_t busy_until, done_at[MOST_WAITING]; /* in nanoseconds, by picture */
} Decoder;

__thread AVFrame *on_display;

static long engines(void) { return FFMIN(setting("STAND_IN_ENGINES", 2), MOST_ENGINES); }

/* A Turing card, or with STAND_IN_CAPABILITY of 100 or more a Blackwell. */
static int is_supported(const CUVIDDECODECAPS *caps) {
    int is_blackwell = setting("STAND_IN_CAPABILITY", 75) >= 100;
    int is_420 = caps->eChromaFormat == cudaVideoChromaFormat_420;
    int is_422 = caps->eChromaFormat == cudaVideoChromaFormat_422;
    switch (caps->eCodecType) {
    case cudaVideoCodec_H264:
        return is_blackwell ? is_420 || is_422 : is_420 && !caps->nBitDepthMinus8;
    case cudaVideoCodec_HEVC: return is_blackwell || !is_422;
    case cudaVideoCodec_AV1: return is_blackwell && is_420;
    default: return is_420;
    }
}

int cuvidGetDecoderCaps(CUVIDDECODECAPS *caps) {
    NEEDS_CONTEXT;
    MAY_FAIL;
    caps->bIsSupported = engines() && is_supported(caps);
    if (!caps->bIsSupported) return 0;
    caps->nNumNVDECs = engines();
    caps->nOutputFormatMask = 0x3F;
    caps->nMinWidth = 48;
    caps->nMinHeight = 16;
    caps->nMaxWidth = caps->nMaxHeight = 4096;
    caps->nMaxMBCount = 65536;
    return 0;
}

int cuvidCreateDecoder(Decoder **made, CUVIDDECODECREATEINFO *info) {
    NEEDS_CONTEXT;
    MAY_FAIL;
    if (info->ulWidth < 48 || info->ulHeight < 16) return NOT_SUPPORTED;
    Decoder *decoder = calloc(1, sizeof *decoder);
    decoder->info = *info;
    decoder->pitch = FFALIGN(info->ulTargetWidth * (info->bitDepthMinus8 ? 2 : 1), PITCH_ALIGNMENT);
    size_t rows = FFALIGN(info->ulTargetHeight, 2) * 3;
    size_t size = decoder->pitch * rows;
    int error = cuMemAlloc_v2(decoder->surfaces, SURFACES * size);
    if (error) return free(decoder), error;
    for (int i = 1; i < SURFACES; i++) decoder->surfaces[i] = decoder->surfaces[0] + i * size;
    COUNT(decoders_made, 1);
    COUNT(decoders_alive, 1);
    *made = decoder;
    return 0;
}

int cuvidDestroyDecoder(Decoder *decoder) {
    cuMemFree_v2(decoder->surfaces[0]);
    free(decoder);
    COUNT(decoders_alive, -1);
    return 0;
}

typedef struct {
    Decoder decoder;
    uint8_t *surface;
    AVFrame *frame;
    int blends;
} Paint;

/* U and V are interleaved, except in 4:4:4. Deep samples sit in the high bits. */
static void paint(void *argument) {
    Paint *job = argument;
    const AVFrame *frame = job->frame;
    const CUVIDDECODECREATEINFO *info = &job->decoder.info;
    int shift = info->bitDepthMinus8 ? 8 - info->bitDepthMinus8 : 0;
    for (int plane = 0; plane < 3; plane++) {
        int half = plane && info->ChromaFormat != cudaVideoChromaFormat_444;
        int low = plane && info->ChromaFormat == cudaVideoChromaFormat_420;
        int width = (info->ulTargetWidth + half) >> half;
        int rows = (info->ulTargetHeight + low) >> low;
        int have_width = (frame->width + half) >> half, have_rows = (frame->height + low) >> low;
        size_t first_row = FFALIGN(info->ulTargetHeight, 2) * (half ? 1 : plane);
        for (int y = 0; y < rows; y++) {
            uint8_t *to = job->surface + (first_row + y) * job->decoder.pitch;
            uint8_t *from = frame->data[plane] + FFMIN(y, have_rows - 1) * frame->linesize[plane];
            uint8_t *above = job->blends && y % 2 ? from - frame->linesize[plane] : from;
            for (int x = 0; x < width; x++) {
                int source = FFMIN(x, have_width - 1), target = half ? 2 * x + plane - 1 : x;
                if (shift) ((uint16_t *)to)[target] = ((uint16_t *)from)[source] << shift;
                else to[target] = (from[source] + above[source]) / 2;
            }
        }
    }
    av_frame_free(&job->frame);
    free(job);
}

int cuvidMapVideoFrame64(Decoder *decoder, int index, unsigned long long *surface, unsigned *pitch,
                         CUVIDPROCPARAMS *parameters) {
    NEEDS_CONTEXT;
    MAY_FAIL;
    stand_in_wait_until(decoder->done_at[decoder->maps % MOST_WAITING]);
    *surface = decoder->surfaces[decoder->maps++ % SURFACES];
    *pitch = decoder->pitch;
    if (stand_in_is_idle) return 0;
    Paint *job = malloc(sizeof *job);
    int weaves = decoder->info.DeinterlaceMode == cudaVideoDeinterlaceMode_Weave;
    int blends = !weaves && !parameters->progressive_frame;
    *job = (Paint){*decoder, ON_HOST(*surface), av_frame_clone(on_display), blends};
    return cuLaunchHostFunc(parameters->output_stream, paint, job);
}

/* When each engine will be free. All processes share the card, through a file beside this one. */
static int64_t *busy_until;

static void share_engines(void) {
    Dl_info library;
    char path[PATH_MAX];
    dladdr(share_engines, &library);
    snprintf(path, sizeof path, "%s.engines", library.dli_fname);
    size_t size = MOST_ENGINES * sizeof *busy_until;
    int file = open(path, O_RDWR | O_CREAT, 0666);
    if (file < 0 || ftruncate(file, size)) perror(path), abort();
    busy_until = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
}

/* When a picture that cannot start before `earliest` is done, on whichever engine is free first. */
static int64_t schedule(int64_t earliest, long pictures_per_second) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, share_engines);
    for (long count = engines();;) {
        int64_t *chosen = busy_until, free_at = *chosen;
        for (int64_t *engine = busy_until; engine < busy_until + count; engine++) {
            int64_t at = __atomic_load_n(engine, __ATOMIC_RELAXED);
            if (free_at <= earliest ? at <= earliest && at > free_at : at < free_at)
                chosen = engine, free_at = at;
        }
        int64_t done_at = FFMAX(free_at, earliest) + SECOND / pictures_per_second;
        if (__sync_bool_compare_and_swap(chosen, free_at, done_at)) return done_at;
    }
}

/* With STAND_IN_PICTURES_PER_SECOND the engines take time, and mapping a picture waits for it. */
int cuvidDecodePicture(Decoder *decoder, CUVIDPICPARAMS *picture) {
    MAY_FAIL;
    long rate = setting("STAND_IN_PICTURES_PER_SECOND", 0);
    if (rate) decoder->busy_until = schedule(FFMAX(decoder->busy_until, stand_in_now()), rate);
    decoder->done_at[decoder->pictures++ % MOST_WAITING] = decoder->busy_until;
    return COUNT(pictures_decoded, 1) == setting("STAND_IN_FAIL_AT_PICTURE", 0) ? INVALID_VALUE : 0;
}

int cuvidGetDecodeStatus(Decoder *decoder, int index, CUVIDGETDECODESTATUS *status) {
    cudaVideoCodec codec = decoder->info.CodecType;
    int has_status = codec == cudaVideoCodec_H264 || codec == cudaVideoCodec_HEVC;
    if (!has_status && codec != cudaVideoCodec_JPEG) return NOT_SUPPORTED;
    int is_wrong = on_display->decode_error_flags || fails_in(__func__);
    status->decodeStatus = is_wrong ? cuvidDecodeStatus_Error_Concealed : cuvidDecodeStatus_Success;
    return 0;
}

#define ACCEPTED(name) int name(void) { return 0; }
ACCEPTED(cuvidUnmapVideoFrame64)
ACCEPTED(cuvidReconfigureDecoder)
ACCEPTED(cuvidCtxLockCreate)
ACCEPTED(cuvidCtxLockDestroy)
ACCEPTED(cuvidCtxLock)
ACCEPTED(cuvidCtxUnlock)
ACCEPTED(cuvidCreateVideoSource)
ACCEPTED(cuvidCreateVideoSourceW)
ACCEPTED(cuvidDestroyVideoSource)
ACCEPTED(cuvidSetVideoSourceState)
ACCEPTED(cuvidGetVideoSourceState)
ACCEPTED(cuvidGetSourceVideoFormat)
ACCEPTED(cuvidGetSourceAudioFormat)
