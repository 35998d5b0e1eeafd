// The calls of libcuda that make the card run kernels. A launch has ended when its call returns.
//
// All other calls are those of support/stand_in_driver.cpp, which this library links to.
#include <dlfcn.h>

#include <cstring>
#include <mutex>

#include "machine/memory.h"
#include "machine/tensor_map.h"

extern "C" {
const char* take_log();
int stand_in_attribute(int attribute);
}

namespace sim {
namespace {

constexpr int kInvalidValue = 1, kOutOfMemory = 2, kLaunchFailed = 719;
constexpr size_t kCardMemory = size_t{8} << 30;

std::mutex driver_guard;
thread_local std::string last_error;

int fail_with(int status, const std::string& why) {
  last_error = "simulated GPU: " + why;
  return status;
}

struct LaunchConfiguration {
  unsigned grid[3], block[3], shared_memory;
  Word stream;
  const unsigned (*attributes)[18];
  unsigned count;
};

const char* refusal_of(const Launch& asked) {
  if (asked.blocks == 0 || asked.blocks >> 31) return "its number of blocks";
  if (asked.threads == 0 || asked.threads > asked.kernel->most_threads) return "its threads";
  if (asked.dynamic_memory > asked.kernel->most_dynamic_memory) return "its shared memory";
  if (asked.blocks % asked.cluster || asked.cluster > (card.major < 9 ? 1 : 8))
    return "its cluster";
  return nullptr;
}

// The rules that the documentation of cuTensorMapEncodeTiled gives.
const char* refusal_of(const TensorMap& map) {
  if (map.address % 16) return "its address is no multiple of 16";
  for (u32 i = 0; i < map.rank; ++i) {
    if (map.sizes[i] == 0 || map.sizes[i] > Word{1} << 32) return "a size is 0, or over 2^32";
    if (i && map.strides[i] % 16) return "a stride is no multiple of 16";
    if (map.strides[i] >> 40) return "a stride is negative, or 2^40 or more";
    if (map.box[i] == 0 || map.box[i] > 256) return "a side of its box is 0, or over 256";
  }
  const u32 line = map.box[0] * map.itemsize;
  if (line % 16) return "a line of its box is no multiple of 16 bytes";
  if (map.swizzle && line > map.swizzle) return "a line of its box is longer than the swizzle";
  return nullptr;
}

}  // namespace

extern "C" {

void insert_card(const Card* description) { card = *description; }
void set_patience(double seconds) { patience = seconds; }

int cuInit(unsigned) { return 0; }
int cuDeviceGetCount(int* count) { return *count = 1, 0; }
int cuDeviceGetName(char* name, int size, int) { return snprintf(name, size, "Simulated GPU") < 0; }
int cuDeviceTotalMem_v2(size_t* bytes, int) { return *bytes = kCardMemory, 0; }
int cuGetErrorName(int, const char** name) {
  return *name = last_error.empty() ? nullptr : last_error.c_str(), 0;
}

int cuDeviceGetAttribute(int* value, int attribute, int) {
  const std::map<int, int> own = {{10, card.lanes},
                                  {16, card.multiprocessors},
                                  {75, card.major},
                                  {76, card.minor},
                                  {97, card.shared_memory}};
  return *value = own.count(attribute) ? own.at(attribute) : stand_in_attribute(attribute), 0;
}

int cuMemAlloc_v2(char** address, size_t bytes) {
  const std::lock_guard lock(driver_guard);
  *address = bytes <= kCardMemory ? allocate(bytes, 256) : nullptr;
  return *address ? 0 : kOutOfMemory;
}
int cuMemFree_v2(char* address) {
  const std::lock_guard lock(driver_guard);
  return release(address), 0;
}
int cuMemAllocFromPoolAsync(char** address, size_t bytes) { return cuMemAlloc_v2(address, bytes); }
int cuMemFreeAsync(char* address) { return cuMemFree_v2(address); }

int cuPointerGetAttribute(int* device, int, const char* address) {
  const std::lock_guard lock(driver_guard);
  return *device = 0, is_allocated(address, 0) ? 0 : kInvalidValue;
}

// An image is the path of a library, which stays loaded.
int cuModuleLoadData(void** module, const char* image) {
  *module = dlopen(image, RTLD_NOW);
  return *module ? 0 : fail_with(kInvalidValue, dlerror());
}
int cuModuleUnload(void*) { return 0; }

int cuModuleGetFunction(Kernel** kernel, void* module, const char* name) {
  return *kernel = new Kernel(kernel_in(module, name)), 0;
}

int cuFuncSetAttribute(Kernel* kernel, int, int most_dynamic_memory) {
  if (most_dynamic_memory > card.shared_memory) {
    return fail_with(kInvalidValue, kernel->name + " wants more shared memory than there is");
  }
  return kernel->most_dynamic_memory = most_dynamic_memory, 0;
}

int cuLaunchKernelEx(const LaunchConfiguration* asked, Kernel* kernel, void** parameters, void**) {
  constexpr unsigned kCluster = 4;
  const std::lock_guard lock(driver_guard);
  take_log();  // Nobody reads it.
  launch = {kernel, asked->grid[0], asked->block[0], asked->shared_memory, 1, parameters[0]};
  for (unsigned i = 0; i < asked->count; ++i) {
    if (asked->attributes[i][0] == kCluster) launch.cluster = asked->attributes[i][2];
  }
  if (const char* cause = refusal_of(launch)) {
    return fail_with(kInvalidValue, "a launch of " + kernel->name + " is refused for " + cause);
  }
  const std::string failure = run_launch();
  return failure.empty() ? 0 : fail_with(kLaunchFailed, failure);
}

int cuTensorMapEncodeTiled(void* target, unsigned type, unsigned rank, Word address,
                           const Word* sizes, const Word* strides, const unsigned* box,
                           const unsigned* steps, int interleave, unsigned swizzle, int, int fill) {
  constexpr u32 kItemsizes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2};
  if (Word(target) % 64 || rank < 1 || rank > 5) {
    return fail_with(kInvalidValue, "a tensor map is misaligned, or has a bad rank");
  }
  TensorMap map{TensorMap::kSignature, rank, 0, swizzle ? 16u << swizzle : 0, address};
  bool is_plain = type < std::size(kItemsizes) && swizzle <= 3 && !interleave && !fill;
  map.itemsize = is_plain ? kItemsizes[type] : 0;
  for (unsigned i = 0; i < rank; ++i) {
    map.sizes[i] = sizes[i], map.strides[i] = i ? strides[i - 1] : map.itemsize;
    map.box[i] = std::min(box[i], 257u), is_plain &= steps[i] == 1;
  }
  if (const char* cause = is_plain ? refusal_of(map) : "its options are not simulated") {
    return fail_with(kInvalidValue, std::string("a tensor map is refused, as ") + cause);
  }
  return memcpy(target, &map, sizeof map), 0;
}

}  // extern "C"

}  // namespace sim
