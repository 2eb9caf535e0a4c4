/* libnvidia-ml: STAND_IN_CARDS has a letter for each board.
 *
 *   g  a working card      f  forbidden by a devices cgroup      l  lost
 *   m  split into MIG instances in slots 0 and 2                  s  shares the host's memory
 *
 * A test changes a running board N through files in the folder STAND_IN_CONTROL:
 *
 *   N.lost  it is lost      N.use  "GPU% DECODER% BYTES"      N.xids  "XID GPU_INSTANCE", a line each
 *
 * With STAND_IN_DEVICE_FILES, board N is also forbidden wherever /dev/nvidiaN is.
 */
#include "standin.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    NVML_NOT_SUPPORTED = 3,
    NVML_NO_PERMISSION = 4,
    NVML_NOT_FOUND = 6,
    NVML_TIMEOUT = 10,
    NVML_GPU_IS_LOST = 15,
};

/* A handle is a number: 16 for each board from 1, plus the MIG slot from 1. */
typedef uintptr_t Handle;
static unsigned board_of(Handle handle) { return handle / 16 - 1; }
static unsigned instance_of(Handle handle) { return handle % 16; }
static const char *boards(void) { return getenv("STAND_IN_CARDS") ?: "g"; }

static FILE *control(Handle handle, const char *suffix) {
    char path[4096];
    const char *folder = getenv("STAND_IN_CONTROL");
    if (!folder) return NULL;
    snprintf(path, sizeof path, "%s/%u.%s", folder, board_of(handle), suffix);
    return fopen(path, "r");
}

static char kind_of(Handle handle) {
    FILE *lost = control(handle, "lost");
    if (lost) fclose(lost);
    return lost ? 'l' : boards()[board_of(handle)];
}

typedef struct {
    unsigned gpu, decoder;
    unsigned long bytes;
} Use;

static Use use_of(Handle handle) {
    Use use = {0};
    FILE *file = control(handle, "use");
    if (!file) return use;
    if (fscanf(file, "%u %u %lu", &use.gpu, &use.decoder, &use.bytes) != 3) use = (Use){0};
    fclose(file);
    return use;
}

int nvmlInitWithFlags(unsigned flags) { return setting("STAND_IN_NVML_ERROR", 0); }
int nvmlShutdown(void) { return 0; }
const char *nvmlErrorString(int error) { return "stand-in error"; }

int nvmlSystemGetDriverVersion(char *version, unsigned size) {
    snprintf(version, size, "%s", getenv("STAND_IN_DRIVER") ?: "575.57.08");
    return 0;
}

int nvmlDeviceGetCount_v2(unsigned *count) {
    *count = strlen(boards());
    return 0;
}

static int is_denied(unsigned board) {
    char path[32];
    if (!setting("STAND_IN_DEVICE_FILES", 0)) return 0;
    snprintf(path, sizeof path, "/dev/nvidia%u", board);
    int file = open(path, O_RDWR); /* ENXIO where it is allowed, as no driver is behind it */
    if (file >= 0) close(file);
    return file < 0 && errno == EPERM;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Handle *handle) {
    *handle = (index + 1) * 16;
    char kind = is_denied(index) ? 'f' : kind_of(*handle);
    return kind == 'f' ? NVML_NO_PERMISSION : kind == 'l' ? NVML_GPU_IS_LOST : 0;
}

/* Mesos loads these. */
int nvmlInit_v2(void) { return nvmlInitWithFlags(0); }
int nvmlDeviceGetCount(unsigned *count) { return nvmlDeviceGetCount_v2(count); }

int nvmlDeviceGetHandleByIndex(unsigned index, Handle *handle) {
    return nvmlDeviceGetHandleByIndex_v2(index, handle);
}

int nvmlDeviceGetMinorNumber(Handle handle, unsigned *minor) {
    *minor = board_of(handle);
    return 0;
}

int nvmlDeviceGetUUID(Handle handle, char *uuid, unsigned size) {
    snprintf(uuid, size, "%s-a%x%x00000-0000-0000-0000-000000000000",
             instance_of(handle) ? "MIG" : "GPU", board_of(handle), instance_of(handle));
    return 0;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, Handle *handle) {
    unsigned board, instance;
    if (sscanf(uuid + 4, "a%1x%1x", &board, &instance) != 2) return NVML_NOT_FOUND;
    *handle = (board + 1) * 16 + instance;
    return kind_of(*handle) == 'l' ? NVML_GPU_IS_LOST : 0;
}

int nvmlDeviceGetIndex(Handle handle, unsigned *index) {
    *index = board_of(handle);
    return instance_of(handle) ? NVML_NOT_SUPPORTED : 0;
}

int nvmlDeviceGetCudaComputeCapability(Handle handle, int *major, int *minor) {
    long capability = setting("STAND_IN_CAPABILITY", 75);
    *major = capability / 10;
    *minor = capability % 10;
    return 0;
}

int nvmlDeviceGetName(Handle handle, char *name, unsigned size) {
    snprintf(name, size, "Stand-in GPU%s", instance_of(handle) ? " MIG 1g.4gb" : "");
    return 0;
}

int nvmlDeviceGetMemoryInfo(Handle handle, uint64_t *total_free_used) {
    if (kind_of(handle) == 's') return NVML_NOT_SUPPORTED;
    if (kind_of(handle) == 'm' && !instance_of(handle)) return NVML_NO_PERMISSION;
    total_free_used[0] = total_free_used[1] = (instance_of(handle) ? 4ULL : 16ULL) << 30;
    total_free_used[2] = use_of(handle).bytes;
    return 0;
}

static int refusal_of_rates(Handle handle) {
    return kind_of(handle) == 'l' ? NVML_GPU_IS_LOST : kind_of(handle) == 'm' ? NVML_NOT_SUPPORTED : 0;
}

int nvmlDeviceGetUtilizationRates(Handle handle, unsigned *gpu_and_memory) {
    gpu_and_memory[0] = use_of(handle).gpu;
    return refusal_of_rates(handle);
}

int nvmlDeviceGetDecoderUtilization(Handle handle, unsigned *percent, unsigned *period) {
    *percent = use_of(handle).decoder;
    return refusal_of_rates(handle);
}

int nvmlDeviceGetMigMode(Handle handle, unsigned *current, unsigned *pending) {
    *current = *pending = 1;
    return kind_of(handle) == 'm' ? 0 : NVML_NOT_SUPPORTED;
}

int nvmlDeviceGetMaxMigDeviceCount(Handle handle, unsigned *count) {
    *count = 7;
    return 0;
}

int nvmlDeviceGetMigDeviceHandleByIndex(Handle board, unsigned slot, Handle *handle) {
    *handle = board + slot + 1;
    return slot == 0 || slot == 2 ? 0 : NVML_NOT_FOUND;
}

int nvmlDeviceGetGpuInstanceId(Handle handle, unsigned *id) {
    *id = instance_of(handle);
    return 0;
}

int nvmlDeviceGetComputeInstanceId(Handle handle, unsigned *id) {
    *id = 0;
    return 0;
}

int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(Handle instance, Handle *board) {
    *board = instance - instance_of(instance);
    return 0;
}

typedef struct {
    Handle board;
    long told; /* how far N.xids has been read */
} Events;

typedef struct {
    Handle board;
    uint64_t type, xid;
    unsigned gpu_instance, compute_instance;
} Event;

int nvmlEventSetCreate(Events **events) { return !(*events = calloc(1, sizeof **events)); }

int nvmlEventSetWait_v2(Events *events, Event *event, unsigned milliseconds) {
    FILE *file = control(events->board, "xids");
    int found = file && !fseek(file, events->told, SEEK_SET) &&
                fscanf(file, "%lu %u", &event->xid, &event->gpu_instance) == 2;
    if (found) events->told = ftell(file);
    if (file) fclose(file);
    if (!found) usleep(milliseconds * 1000);
    return found ? 0 : NVML_TIMEOUT;
}

int nvmlDeviceRegisterEvents(Handle board, uint64_t types, Events *events) {
    if (instance_of(board)) return NVML_NOT_SUPPORTED;
    events->board = board;
    for (Event earlier; !nvmlEventSetWait_v2(events, &earlier, 0);) continue;
    return 0;
}
