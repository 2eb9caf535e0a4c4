/* libcuda: modules and launches.
 *
 * A cubin is loaded but cannot be run. In its place runs what stand_in_kernels.py builds for this
 * processor from the same compiler output, once for each thread of the grid.
 */
#include "standin.h"

#include <dlfcn.h>
#include <elf.h>

enum { MOST_PARAMETERS = 256, THREAD = 0, BLOCK_SIZE = 3, BLOCK = 6, GRID_SIZE = 9 };

/* Keep in step with Kernel in stand_in_kernels.py. */
typedef struct {
    void (*run_thread)(uint64_t *parameters);
    uint32_t *registers;
    uint32_t parameter_count;
    uint8_t parameter_sizes[MOST_PARAMETERS];
    const char *cubin;
    uint64_t cubin_size;
    char name[];
} Kernel;

typedef struct {
    uint32_t grid[3], block[3], shared_bytes;
    CUstream stream;
} LaunchConfig;

typedef struct {
    Kernel *kernel;
    LaunchConfig config;
    uint64_t parameters[];
} Launch;

static size_t size_of(const char *cubin) {
    const Elf64_Ehdr *elf = (const void *)cubin;
    size_t sections = elf->e_shoff + elf->e_shnum * elf->e_shentsize;
    size_t segments = elf->e_phoff + elf->e_phnum * elf->e_phentsize;
    return sections > segments ? sections : segments;
}

int cuLibraryLoadData(char **library, const char *cubin) {
    if (memcmp(cubin, ELFMAG, SELFMAG)) return INVALID_IMAGE;
    *library = memcpy(malloc(size_of(cubin)), cubin, size_of(cubin));
    return 0;
}

int cuLibraryUnload(char *library) {
    free(library);
    return 0;
}

static int build(Kernel *kernel) {
    int (*take_gil)(void) = dlsym(RTLD_DEFAULT, "PyGILState_Ensure");
    int (*run_python)(const char *) = dlsym(RTLD_DEFAULT, "PyRun_SimpleString");
    void (*release_gil)(int) = dlsym(RTLD_DEFAULT, "PyGILState_Release");
    char code[128];
    snprintf(code, sizeof code, "__import__('stand_in_kernels').build(%p)", kernel);
    int state = take_gil(), failed = run_python(code);
    release_gil(state);
    return failed;
}

int cuLibraryGetKernel(Kernel **kernel, char *library, const char *name) {
    *kernel = calloc(1, sizeof **kernel + strlen(name) + 1);
    (*kernel)->cubin = library;
    (*kernel)->cubin_size = size_of(library);
    strcpy((*kernel)->name, name);
    return build(*kernel) ? INVALID_IMAGE : 0;
}

int cuModuleLoadData(char **module, const char *cubin) {
    NEEDS_CONTEXT;
    return cuLibraryLoadData(module, cubin);
}

int cuModuleGetFunction(Kernel **kernel, char *module, const char *name) {
    return cuLibraryGetKernel(kernel, module, name);
}

int cuKernelGetAttribute(int *value, int attribute, Kernel *kernel, int device) {
    enum { MOST_THREADS_PER_BLOCK = 0 };
    *value = attribute == MOST_THREADS_PER_BLOCK ? 1024 : 0;
    return 0;
}

static int advance(uint32_t *index, const uint32_t *size) {
    for (int axis = 0; axis < 3; axis++) {
        if (++index[axis] < size[axis]) return 1;
        index[axis] = 0;
    }
    return 0;
}

static void run_launch(void *argument) {
    Launch *launch = argument;
    uint32_t *registers = launch->kernel->registers;
    memcpy(registers + GRID_SIZE, launch->config.grid, sizeof launch->config.grid);
    memcpy(registers + BLOCK_SIZE, launch->config.block, sizeof launch->config.block);
    do launch->kernel->run_thread(launch->parameters);
    while (advance(registers + THREAD, launch->config.block) ||
           advance(registers + BLOCK, launch->config.grid));
    free(launch);
}

int cuLaunchKernelEx(const LaunchConfig *config, Kernel *kernel, void **parameters, void **extra) {
    NEEDS_CONTEXT;
    const uint32_t *grid = config->grid, *block = config->block;
    uint32_t threads = block[0] * block[1] * block[2];
    if (!threads || threads > 1024 || block[2] > 64 || !grid[0] || !grid[1] || !grid[2] ||
        grid[1] > 65535 || grid[2] > 65535)
        return INVALID_VALUE;
    COUNT(launches, 1);
    if (stand_in_is_idle || setting("STAND_IN_SKIP_KERNELS", 0)) return 0;
    Launch *launch = calloc(1, sizeof *launch + kernel->parameter_count * sizeof(uint64_t));
    *launch = (Launch){kernel, *config};
    for (uint32_t i = 0; i < kernel->parameter_count; i++)
        memcpy(&launch->parameters[i], parameters[i], kernel->parameter_sizes[i]);
    return cuLaunchHostFunc(config->stream, run_launch, launch);
}

int cuLaunchKernel(Kernel *kernel, unsigned across, unsigned down, unsigned deep, unsigned width,
                   unsigned height, unsigned depth, unsigned shared_bytes, CUstream stream,
                   void **parameters, void **extra) {
    LaunchConfig config = {{across, down, deep}, {width, height, depth}, shared_bytes, stream};
    return cuLaunchKernelEx(&config, kernel, parameters, extra);
}
