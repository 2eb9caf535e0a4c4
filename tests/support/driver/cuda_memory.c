/* libcuda: memory and copies.
 *
 * New memory holds rubbish, ends at a page that cannot be touched, and is unmapped when freed.
 * A copy that strays outside an allocation is refused.
 */
#include "standin.h"

#include <pthread.h>
#include <sys/mman.h>

enum { PAGE = 4096, ALIGNMENT = 16 };

typedef struct Block {
    uint64_t address; /* with DEVICE_BIT, or else pinned host memory */
    size_t size, mapped;
    uint8_t *mapping;
    struct Block *next;
} Block;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Block *blocks;

static size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }
static size_t capacity(void) { return setting("STAND_IN_MEMORY_BYTES", 16L << 30); }

static uint64_t allocate(size_t size, uint64_t tag) {
    size_t usable = round_up(size, PAGE);
    uint8_t *mapping = mmap(NULL, usable + PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(mapping, usable, PROT_READ | PROT_WRITE);
    if (!stand_in_is_idle) memset(mapping, 0xA5, usable);
    uint64_t address = (uint64_t)(mapping + usable - round_up(size, ALIGNMENT)) | tag;
    Block *block = malloc(sizeof *block);
    pthread_mutex_lock(&lock);
    *block = (Block){address, size, usable + PAGE, mapping, blocks};
    blocks = block;
    pthread_mutex_unlock(&lock);
    COUNT(allocations, 1);
    return address;
}

static int release(uint64_t address) {
    stand_in_finish_all_streams();
    pthread_mutex_lock(&lock);
    Block **link = &blocks;
    while (*link && (*link)->address != address) link = &(*link)->next;
    Block *block = *link;
    if (block) *link = block->next;
    pthread_mutex_unlock(&lock);
    if (!block) return address ? INVALID_VALUE : 0;
    if (address & DEVICE_BIT) COUNT(device_bytes, -block->size);
    else COUNT(pinned_bytes, -block->size);
    munmap(block->mapping, block->mapped);
    free(block);
    return 0;
}

static int is_allocated(uint64_t address, size_t size) {
    pthread_mutex_lock(&lock);
    Block *block = blocks;
    while (block && !(block->address <= address && address + size <= block->address + block->size))
        block = block->next;
    pthread_mutex_unlock(&lock);
    return block != NULL;
}

static int is_on_device(uint64_t address, size_t size) {
    return address & DEVICE_BIT && is_allocated(address, size);
}

int cuPointerGetAttribute(void *value, int attribute, CUdeviceptr address) {
    enum { MEMORY_TYPE = 2, DEVICE_POINTER = 3, IS_MANAGED = 8, DEVICE_ORDINAL = 9, ON_DEVICE = 2 };
    if (!is_on_device(address, 1)) return INVALID_VALUE;
    if (attribute == DEVICE_POINTER) *(CUdeviceptr *)value = address;
    else if (attribute == DEVICE_ORDINAL || attribute == IS_MANAGED) *(int *)value = 0;
    else if (attribute == MEMORY_TYPE) *(int *)value = ON_DEVICE;
    else return NOT_SUPPORTED;
    return 0;
}

int cuPointerGetAttributes(unsigned count, int *attributes, void **values, CUdeviceptr address) {
    int status = 0;
    for (unsigned at = 0; at < count && !status; at++)
        status = cuPointerGetAttribute(values[at], attributes[at], address);
    return status;
}

int cuMemGetInfo_v2(size_t *available, size_t *total) {
    NEEDS_CONTEXT;
    *total = capacity();
    *available = *total - stand_in_counters.device_bytes;
    return 0;
}

int cuMemAlloc_v2(CUdeviceptr *address, size_t size) {
    NEEDS_CONTEXT;
    if (!size) return INVALID_VALUE;
    if (stand_in_counters.device_bytes + size > capacity()) return OUT_OF_MEMORY;
    *address = allocate(size, DEVICE_BIT);
    COUNT(device_bytes, size);
    return 0;
}

int cuMemHostAlloc(void **address, size_t size, unsigned flags) {
    NEEDS_CONTEXT;
    *address = (void *)allocate(size, 0);
    COUNT(pinned_bytes, size);
    return 0;
}

int cuMemFree_v2(CUdeviceptr address) { return release(address); }
int cuMemFreeHost(void *address) { return release((uint64_t)address); }

typedef struct {
    uint8_t *to, *from; /* without `from`, the rows are filled with `value` */
    size_t width, rows, to_pitch, from_pitch;
    uint8_t value, staged[];
} Copy;

static void run_copy(void *argument) {
    Copy *copy = argument;
    for (size_t row = 0; row < copy->rows && !stand_in_is_idle; row++) {
        uint8_t *to = copy->to + row * copy->to_pitch;
        if (copy->from) memcpy(to, copy->from + row * copy->from_pitch, copy->width);
        else memset(to, copy->value, copy->width);
    }
    free(copy);
}

static int queue(CUstream stream, Copy wanted, int stage_source) {
    NEEDS_CONTEXT;
    Copy *copy = malloc(sizeof *copy + (stage_source ? wanted.width : 0));
    *copy = wanted;
    if (stage_source) copy->from = memcpy(copy->staged, wanted.from, wanted.width);
    return cuLaunchHostFunc(stream, run_copy, copy);
}

int cuMemsetD8Async(CUdeviceptr to, uint8_t value, size_t size, CUstream stream) {
    if (!is_on_device(to, size)) return INVALID_VALUE;
    return queue(stream, (Copy){ON_HOST(to), NULL, size, 1, .value = value}, 0);
}

int cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    if (!is_on_device(to, size) || !is_on_device(from, size)) return INVALID_VALUE;
    return queue(stream, (Copy){ON_HOST(to), ON_HOST(from), size, 1}, 0);
}

int cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D *copy, CUstream stream) {
    size_t width = copy->WidthInBytes, rows = copy->Height;
    if (copy->dstMemoryType != CU_MEMORYTYPE_DEVICE ||
        !is_on_device(copy->dstDevice, (rows - 1) * copy->dstPitch + width) ||
        !is_on_device(copy->srcDevice, (rows - 1) * copy->srcPitch + width))
        return INVALID_VALUE;
    uint8_t *to = ON_HOST(copy->dstDevice), *from = ON_HOST(copy->srcDevice);
    return queue(stream, (Copy){to, from, width, rows, copy->dstPitch, copy->srcPitch}, 0);
}

/* As in CUDA, host memory that is not pinned is read at once, and waited for when written. */
int cuMemcpyHtoDAsync_v2(CUdeviceptr to, void *from, size_t size, CUstream stream) {
    if (!is_on_device(to, size)) return INVALID_VALUE;
    return queue(stream, (Copy){ON_HOST(to), from, size, 1}, !is_allocated((uint64_t)from, size));
}

int cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t size, CUstream stream) {
    int cuStreamSynchronize(CUstream);
    if (!is_on_device(from, size)) return INVALID_VALUE;
    COUNT(copies_to_host, 1);
    COUNT(bytes_to_host, size);
    int error = queue(stream, (Copy){to, ON_HOST(from), size, 1}, 0);
    return error || is_allocated((uint64_t)to, size) ? error : cuStreamSynchronize(stream);
}

int cuMemcpyHtoD_v2(CUdeviceptr to, void *from, size_t size) {
    stand_in_finish_all_streams();
    int error = cuMemcpyHtoDAsync_v2(to, from, size, NULL);
    stand_in_finish_all_streams();
    return error;
}

int cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size) {
    stand_in_finish_all_streams();
    int error = cuMemcpyDtoHAsync_v2(to, from, size, NULL);
    stand_in_finish_all_streams();
    return error;
}
