/* What the stand-in driver libraries share. They are set up through STAND_IN_* variables. */
#pragma once
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ffnvcodec/dynlink_cuda.h>

enum {
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    DEVICE_UNAVAILABLE = 46,
    NO_DEVICE = 100,
    INVALID_IMAGE = 200,
    INVALID_CONTEXT = 201,
    LAUNCH_FAILED = 719,
    NOT_SUPPORTED = 801,
};

/* A device address is a host address with this bit set, so the host crashes if it reads one. */
#define DEVICE_BIT (1ULL << 55)
#define ON_HOST(address) ((uint8_t *)((address) & ~DEVICE_BIT))

/* Read by tests through ctypes: keep in step with Counters in __init__.py. */
typedef struct {
    int64_t device_bytes, pinned_bytes, allocations, streams, launches;
    int64_t copies_to_host, bytes_to_host, decoders_made, decoders_alive, pictures_decoded;
    int64_t spinning_waits;
} Counters;
extern Counters stand_in_counters;
#define COUNT(name, amount) __atomic_add_fetch(&stand_in_counters.name, amount, __ATOMIC_RELAXED)

static inline long setting(const char *name, long otherwise) {
    const char *value = getenv(name);
    return value ? atol(value) : otherwise;
}

/* With STAND_IN_IDLE, from the first video on, the driver accepts all work and does none. That
 * leaves only the host's cost to measure. */
extern int stand_in_is_idle;

/* As in CUDA, a thread spins while it waits for the card unless the context says otherwise. */
extern int stand_in_waits_block;
void stand_in_wait_until(int64_t nanoseconds);
int64_t stand_in_now(void);

int cuCtxGetCurrent(CUcontext *context);
int cuMemAlloc_v2(CUdeviceptr *address, size_t size);
int cuMemFree_v2(CUdeviceptr address);
int cuLaunchHostFunc(CUstream stream, void (*run)(void *), void *argument);
void stand_in_finish_all_streams(void);

#define NEEDS_CONTEXT                                                                              \
    do {                                                                                           \
        CUcontext current;                                                                         \
        cuCtxGetCurrent(&current);                                                                 \
        if (!current) return INVALID_CONTEXT;                                                      \
    } while (0)
