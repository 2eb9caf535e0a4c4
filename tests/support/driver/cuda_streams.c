/* libcuda: streams and events.
 *
 * Queued work runs as late as CUDA allows: only when the host waits for it. So a missing wait, or
 * work on the wrong stream, gives wrong values every time instead of once in a while.
 */
#include "standin.h"

#include <pthread.h>
#include <time.h>

enum { SECOND = 1000000000 };

typedef struct Work {
    void (*run)(void *);
    void *argument;
    struct Work *next;
} Work;

typedef struct Stream {
    Work *first, *last;
    uint64_t queued, finished;
    struct Stream *next;
} Stream;

typedef struct {
    Stream *stream;
    uint64_t position;
    int blocks;
} Event;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Stream default_stream, *streams = &default_stream;

int64_t stand_in_now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

void stand_in_wait_until(int64_t nanoseconds) {
    struct timespec then = {nanoseconds / SECOND, nanoseconds % SECOND};
    COUNT(spinning_waits, !stand_in_waits_block);
    while (stand_in_now() < nanoseconds)
        if (stand_in_waits_block) clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &then, NULL);
}

static Stream *stream_of(CUstream handle) {
    return (uintptr_t)handle <= 2 ? &default_stream : (Stream *)handle;
}

static void finish(Stream *stream, uint64_t position) {
    pthread_mutex_lock(&lock);
    for (Work *work; stream->finished < position && (work = stream->first); stream->finished++) {
        stream->first = work->next;
        work->run(work->argument);
        free(work);
    }
    pthread_mutex_unlock(&lock);
}

void stand_in_finish_all_streams(void) {
    for (Stream *stream = streams; stream; stream = stream->next) finish(stream, UINT64_MAX);
}

int cuLaunchHostFunc(CUstream handle, void (*run)(void *), void *argument) {
    Stream *stream = stream_of(handle);
    Work *work = malloc(sizeof *work);
    *work = (Work){run, argument};
    pthread_mutex_lock(&lock);
    *(stream->first ? &stream->last->next : &stream->first) = work;
    stream->last = work;
    stream->queued++;
    pthread_mutex_unlock(&lock);
    return 0;
}

int cuStreamCreate(Stream **made, unsigned flags) {
    NEEDS_CONTEXT;
    *made = calloc(1, sizeof **made);
    pthread_mutex_lock(&lock);
    (*made)->next = streams;
    streams = *made;
    pthread_mutex_unlock(&lock);
    COUNT(streams, 1);
    return 0;
}

int cuStreamSynchronize(CUstream handle) {
    long lost_at = setting("STAND_IN_FAIL_AT_PICTURE", 0) * setting("STAND_IN_FAILS_FOR_GOOD", 0);
    if (lost_at && stand_in_counters.pictures_decoded >= lost_at) return LAUNCH_FAILED;
    COUNT(spinning_waits, !stand_in_waits_block);
    finish(stream_of(handle), UINT64_MAX);
    return 0;
}

int cuStreamDestroy_v2(CUstream handle) {
    COUNT(streams, -1);
    return cuStreamSynchronize(handle);
}

int cuCtxSynchronize(void) {
    NEEDS_CONTEXT;
    stand_in_finish_all_streams();
    return 0;
}

int cuEventCreate(Event **made, unsigned flags) {
    NEEDS_CONTEXT;
    *made = calloc(1, sizeof **made);
    (*made)->blocks = flags & CU_EVENT_BLOCKING_SYNC;
    return 0;
}

int cuEventRecord(Event *event, CUstream handle) {
    *event = (Event){stream_of(handle), stream_of(handle)->queued, event->blocks};
    return 0;
}

int cuEventSynchronize(Event *event) {
    COUNT(spinning_waits, !event->blocks);
    if (event->stream) finish(event->stream, event->position);
    return 0;
}

int cuEventDestroy_v2(Event *event) {
    free(event);
    return 0;
}
