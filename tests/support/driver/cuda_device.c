/* libcuda: one card, its contexts, and the lookup of entry points. */
#include "standin.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/file.h>

Counters stand_in_counters;
int stand_in_is_idle, stand_in_waits_block;

static char primary_context, other_context;
static __thread CUcontext stack[64];
static __thread int depth;

#define ANSWER(name, parameters, effect) int name parameters { effect; return 0; }

int cuInit(unsigned flags) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    return visible && !*visible ? NO_DEVICE : setting("STAND_IN_INIT_ERROR", 0);
}

ANSWER(cuDriverGetVersion, (int *version), *version = setting("STAND_IN_CUDA_VERSION", 13000))
ANSWER(cuDeviceGetCount, (int *count), *count = 1)
ANSWER(cuDeviceGet, (int *device, int ordinal), *device = ordinal)
ANSWER(cuDeviceGetName, (char *name, int size, int device), snprintf(name, size, "Stand-in GPU"))
ANSWER(cuDeviceGetUuid, (char *uuid, int device), memset(uuid, 0, 16))

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    enum { CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76 };
    long capability = setting("STAND_IN_CAPABILITY", 75);
    *value = attribute == CAPABILITY_MAJOR   ? capability / 10
             : attribute == CAPABILITY_MINOR ? capability % 10
                                             : 0;
    return 0;
}

/* With STAND_IN_EXCLUSIVE_LOCK, which names a file, the card takes one process at a time. */
int cuDevicePrimaryCtxRetain(void **context, int device) {
    static int lock;
    const char *path = getenv("STAND_IN_EXCLUSIVE_LOCK");
    if (path && !lock) lock = open(path, O_CREAT | O_RDWR | O_CLOEXEC, 0600);
    if (path && flock(lock, LOCK_EX | LOCK_NB)) return DEVICE_UNAVAILABLE;
    *context = &primary_context;
    return 0;
}

ANSWER(cuDevicePrimaryCtxSetFlags_v2, (int device, unsigned flags),
       stand_in_waits_block = (flags & 7) == CU_CTX_SCHED_BLOCKING_SYNC)
ANSWER(cuDevicePrimaryCtxRelease_v2, (int device), )
ANSWER(cuCtxGetCurrent, (CUcontext * context), *context = depth ? stack[depth - 1] : NULL)
ANSWER(cuCtxGetDevice, (int *device), NEEDS_CONTEXT; *device = 0)
ANSWER(cuStreamGetCtx, (CUstream stream, CUcontext *context), *context = (void *)&primary_context)

int cuCtxPushCurrent_v2(CUcontext context) {
    if (!context || depth == sizeof stack / sizeof *stack) return INVALID_CONTEXT;
    stack[depth++] = context;
    return 0;
}

int cuCtxPopCurrent_v2(CUcontext *context) {
    if (!depth) return INVALID_CONTEXT;
    depth--;
    if (context) *context = stack[depth];
    return 0;
}

int cuCtxSetCurrent(CUcontext context) {
    if (depth) depth--;
    return context ? cuCtxPushCurrent_v2(context) : 0;
}

int cuCtxCreate_v2(CUcontext *context, unsigned flags, int device) {
    return cuCtxPushCurrent_v2(*context = (void *)&other_context);
}

int cuCtxDestroy_v2(CUcontext context) {
    if (depth && stack[depth - 1] == context) depth--;
    return 0;
}

int cuGetErrorName(int error, const char **name) {
    *name = error == NO_DEVICE       ? "CUDA_ERROR_NO_DEVICE"
            : error == OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY"
            : error == NOT_SUPPORTED ? "CUDA_ERROR_NOT_SUPPORTED"
                                     : "CUDA_ERROR_UNKNOWN";
    return 0;
}

int cuGetErrorString(int error, const char **text) { return cuGetErrorName(error, text); }

/* PyNvVideoCodec links to these, but decoding into device memory must not call them. */
#define REFUSED(name) int name(void) { return NOT_SUPPORTED; }
REFUSED(cuMemAllocAsync)
REFUSED(cuMemFreeAsync)
REFUSED(cuMemAllocPitch_v2)
REFUSED(cuMemGetAddressRange_v2)
REFUSED(cuMemcpy2D_v2)
REFUSED(cuStreamWaitEvent)

/* cuda.core insists on finding every function of CUDA 12, most of which it never calls. */
static REFUSED(any_other_function)

int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags,
                        int *status) {
    void *self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    char second_version[128];
    snprintf(second_version, sizeof second_version, "%s_v2", name);
    *function = dlsym(self, second_version) ?: dlsym(self, name) ?: any_other_function;
    if (status) *status = 0;
    return 0;
}
