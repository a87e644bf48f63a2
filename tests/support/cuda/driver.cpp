// A libcuda.so.1 for the real cuda-bindings to load. Its GPUs are threads of the CPU, and its cubins are
// shared libraries, each after its size. It refuses what the driver would: a call with no context, a handle
// or an address of another GPU, a copy past an allocation's end.

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

enum { OK = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NO_DEVICE = 100 };
enum { INVALID_IMAGE = 200, INVALID_CONTEXT = 201 };
enum { INVALID_HANDLE = 400, NOT_FOUND = 500, NOT_READY = 600, ILLEGAL_ADDRESS = 700, NOT_SUPPORTED = 801 };
enum { MULTIPROCESSOR_COUNT = 16, CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76, POOLS_SUPPORTED = 115 };
enum { MOST_GPUS = 4 };

// The tests set and read these, as `Settings` of cuda_stand_in.py. Masks have a bit for each GPU.
extern "C" {
struct {
    long version, gpus, capability, multiprocessors, memory, has_pools, hidden_use, faulty_mask, idle_mask;
    long held, last_blocks, running, most_running, launches[MOST_GPUS];
} settings;
}

namespace {

struct Stream {
    long gpu;
    std::thread kernel;
    std::atomic<bool> is_busy{false};
    int error = OK;
};
struct Module {
    long gpu;
    void *library;
};
struct Allocation {
    long gpu;
    size_t size;
};

std::mutex lock;
std::map<char *, Allocation> allocations;
thread_local std::vector<long> contexts;  // each is its GPU's number plus 1

long current() { return contexts.empty() ? -1 : contexts.back() - 1; }
int owned(long gpu) {
    if (contexts.empty()) return INVALID_CONTEXT;
    return gpu == current() ? OK : INVALID_HANDLE;
}

int cuStreamSynchronize(Stream *stream) {
    if (stream->kernel.joinable()) stream->kernel.join();
    return stream->error ? stream->error : owned(stream->gpu);
}

// A stream works in order, so whatever follows a kernel waits for it.
int may_touch(char *address, size_t size, Stream *stream) {
    if (int error = cuStreamSynchronize(stream)) return error;
    std::lock_guard guard(lock);
    auto found = allocations.upper_bound(address);
    if (found-- == allocations.begin()) return INVALID_VALUE;
    if (address + size > found->first + found->second.size) return INVALID_VALUE;
    return owned(found->second.gpu);
}

int cuDriverGetVersion(int *version) { return *version = settings.version, OK; }
int cuInit(unsigned flags) { return settings.gpus && !flags ? OK : NO_DEVICE; }
int cuDeviceGetCount(int *count) { return *count = settings.gpus, OK; }
int cuDeviceGet(int *device, int number) { return *device = number, OK; }
int cuDeviceGetName(char *name, int size, int) { return strncpy(name, "stand-in", size), OK; }
int cuDevicePrimaryCtxRetain(long *context, int device) { return *context = device + 1, OK; }
int cuCtxPushCurrent(long context) { return contexts.push_back(context), OK; }

int cuCtxPopCurrent(long *context) {
    if (contexts.empty()) return INVALID_CONTEXT;
    return *context = contexts.back(), contexts.pop_back(), OK;
}

int cuDeviceGetAttribute(int *value, int attribute, int) {
    if (attribute == MULTIPROCESSOR_COUNT) return *value = settings.multiprocessors, OK;
    if (attribute == CAPABILITY_MAJOR) return *value = settings.capability / 10, OK;
    if (attribute == CAPABILITY_MINOR) return *value = settings.capability % 10, OK;
    if (attribute == POOLS_SUPPORTED) return *value = settings.has_pools, OK;
    return INVALID_VALUE;
}

int cuStreamCreate(Stream **stream, unsigned) { return *stream = new Stream{current()}, owned(current()); }
int cuStreamQuery(Stream *stream) { return stream->is_busy ? NOT_READY : cuStreamSynchronize(stream); }

int cuMemGetInfo(size_t *free, size_t *total) {
    return *free = settings.memory - settings.held, *total = settings.memory, owned(current());
}

int cuMemAlloc(char **address, size_t size) {
    if (int error = owned(current())) return error;
    std::lock_guard guard(lock);
    if (settings.held + settings.hidden_use + (long)size > settings.memory) return OUT_OF_MEMORY;
    *address = (char *)memset(malloc(size), 0x7b, size);
    allocations[*address] = {current(), size};
    return settings.held += size, OK;
}

int cuMemFree(char *address) {
    std::lock_guard guard(lock);
    settings.held -= allocations.at(address).size;
    return allocations.erase(address), free(address), owned(current());
}

int cuMemAllocAsync(char **address, size_t size, Stream *stream) {
    if (int error = cuStreamSynchronize(stream)) return error;
    return settings.has_pools ? cuMemAlloc(address, size) : NOT_SUPPORTED;
}

int cuMemFreeAsync(char *address, Stream *stream) {
    if (!settings.has_pools) return NOT_SUPPORTED;
    int error = cuStreamSynchronize(stream);
    return cuMemFree(address), error;
}

int cuMemcpyHtoDAsync(char *to, const void *from, size_t size, Stream *stream) {
    if (int error = may_touch(to, size, stream)) return error;
    return memcpy(to, from, size), OK;
}

int cuMemcpyDtoHAsync(void *to, char *from, size_t size, Stream *stream) {
    if (int error = may_touch(from, size, stream)) return error;
    return memcpy(to, from, size), OK;
}

int cuMemsetD8Async(char *to, unsigned char byte, size_t size, Stream *stream) {
    if (int error = may_touch(to, size, stream)) return error;
    return memset(to, byte, size), OK;
}

int cuModuleLoadData(Module **module, const long *image) {
    int file = memfd_create("cubin", MFD_CLOEXEC);  // it stays open, or the next would get the same path
    if (write(file, image + 1, *image) != *image) return INVALID_IMAGE;
    *module = new Module{current(), dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW)};
    return (*module)->library ? owned(current()) : INVALID_IMAGE;
}

int cuModuleGetFunction(Module **function, Module *module, const char *name) {
    return *function = module, dlsym(module->library, name) ? owned(module->gpu) : NOT_FOUND;
}

int cuModuleGetGlobal(char **address, size_t *size, Module *module, const char *name) {
    if (!(*address = (char *)dlsym(module->library, name))) return NOT_FOUND;
    std::lock_guard guard(lock);
    allocations[*address] = {module->gpu, *size = 8};
    return owned(module->gpu);
}

int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, Module *function, int threads, size_t) {
    return *blocks = 128 / threads, owned(function->gpu);
}

int cuLaunchKernel(Module *function, unsigned blocks, unsigned y, unsigned z, unsigned threads, unsigned rows,
                   unsigned layers, unsigned, Stream *stream, void **arguments, void **extra) {
    if (!blocks || threads != 32 || y * z * rows * layers != 1 || extra) return INVALID_VALUE;
    char *workspaces = *(char **)arguments[1];
    long bytes = blocks * *(long *)dlsym(function->library, "bytes_a_warp"), gpu = current();
    if (int error = may_touch(workspaces, bytes, stream)) return error;
    if (int error = owned(function->gpu)) return error;
    std::lock_guard guard(lock);
    settings.launches[gpu]++, settings.last_blocks = blocks;
    if (settings.faulty_mask >> gpu & 1) return stream->error = ILLEGAL_ADDRESS, OK;
    if (settings.idle_mask >> gpu & 1) return OK;

    settings.most_running = std::max(settings.most_running, ++settings.running);
    std::string job((char *)arguments[0], *(long *)dlsym(function->library, "job_bytes"));
    stream->is_busy = true;
    stream->kernel = std::thread([=]() mutable {
        void *copies[] = {job.data(), &workspaces};
        ((void (*)(void **, unsigned))dlsym(function->library, "launch"))(copies, blocks);
        std::lock_guard guard(lock);
        settings.running--, stream->is_busy = false;
    });
    return OK;
}

}  // namespace

#define ENTRY(function) {#function, (void *)function}

extern "C" int cuGetProcAddress_v2(const char *name, void **function, int, unsigned long, int *) {
    static const std::map<std::string, void *> functions = {
        ENTRY(cuDriverGetVersion), ENTRY(cuInit), ENTRY(cuDeviceGetCount), ENTRY(cuDeviceGet),
        ENTRY(cuDeviceGetName), ENTRY(cuDeviceGetAttribute), ENTRY(cuDevicePrimaryCtxRetain),
        ENTRY(cuCtxPushCurrent), ENTRY(cuCtxPopCurrent), ENTRY(cuStreamCreate), ENTRY(cuStreamQuery),
        ENTRY(cuStreamSynchronize), ENTRY(cuMemGetInfo), ENTRY(cuMemAllocAsync), ENTRY(cuMemFreeAsync),
        ENTRY(cuMemcpyHtoDAsync), ENTRY(cuMemcpyDtoHAsync), ENTRY(cuMemsetD8Async), ENTRY(cuModuleLoadData),
        ENTRY(cuModuleGetFunction), ENTRY(cuModuleGetGlobal), ENTRY(cuLaunchKernel),
        ENTRY(cuMemAlloc), ENTRY(cuMemFree), ENTRY(cuOccupancyMaxActiveBlocksPerMultiprocessor),
    };
    auto found = functions.find(name);
    return *function = found == functions.end() ? nullptr : found->second, OK;
}
