// Stands in for libcuda: two cards whose memory is the host's, and whose kernels do nothing.
// It logs the calls that tests look at, as lines of JSON.
#include <dlfcn.h>
#include <sys/mman.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace {

using Word = uint64_t;

constexpr Word kMemory = Word{0x2000} << 32, kMemorySize = Word{1} << 40, kFirstContext = 0x100;
constexpr int kInvalidValue = 1, kOutOfMemory = 2, kInvalidContext = 201, kNotReady = 600;

struct Module {
  size_t argument_bytes;
  std::string kernel;
};

std::recursive_mutex guard;
std::string log_text, taken_text;
std::map<std::string, int> failures;
Word next_address = kMemory, allocations = 0, capturing_stream = 0, next_handle = 0x1000;
Word launch_count = 0;
std::map<Word, Word> launches_before_event;
bool capture_blocks = false, capture_spoiled = false;
thread_local std::vector<Word> contexts;
thread_local int capture_mode = 0;

// Returns the status that the call is to have.
int note(const char* call, std::vector<Word> words = {}, const std::string& more = "") {
  const std::lock_guard lock(guard);
  log_text += "{\"call\": \"" + std::string(call) + "\", \"context\": ";
  log_text += std::to_string(contexts.empty() ? 0 : contexts.back()) + ", \"words\": [";
  for (size_t i = 0; i < words.size(); ++i) log_text += (i ? "," : "") + std::to_string(words[i]);
  log_text += "]" + more + "}\n";
  if (failures["successes"] && failures[call]) return --failures["successes"], 0;
  return contexts.empty() ? kInvalidContext : failures[call];
}

template <class T>
int give(T* target, T value) {
  *target = value;
  return 0;
}

int new_handle(Word* handle) {
  const std::lock_guard lock(guard);
  return give(handle, ++next_handle);
}

int succeed() { return 0; }

// Such calls spoil a capture on any stream, unless the thread has relaxed its mode.
void touch_memory() { capture_spoiled |= capturing_stream && capture_mode != 2; }

bool joins_capture(Word stream) { return capturing_stream && capture_blocks && stream <= 1; }

int allocate(const char* call, Word* address, size_t bytes, Word pool, Word stream) {
  const std::lock_guard lock(guard);
  touch_memory();
  if (bytes > kMemory + kMemorySize - next_address) return kOutOfMemory;
  if (const int status = note(call, {next_address, bytes, pool, stream})) return status;
  *address = next_address, next_address += (bytes + 511) / 512 * 512, ++allocations;
  return 0;
}

int deallocate(const char* call, Word address, Word stream) {
  const std::lock_guard lock(guard);
  touch_memory();
  if (--allocations == 0) next_address = kMemory;
  return note(call, {address, stream});
}

}  // namespace

extern "C" {

const char* take_log() {
  const std::lock_guard lock(guard);
  taken_text = log_text;
  log_text.clear();
  return taken_text.c_str();
}
void fail(const char* call, int status) { failures[call] = status; }
void capture(int stream, bool blocks) { capturing_stream = stream, capture_blocks = blocks; }
int is_capture_spoiled() { return capture_spoiled; }

int cuInit(unsigned) {
  static const void* memory = mmap((void*)kMemory, kMemorySize, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return Word(memory) == kMemory ? 0 : kOutOfMemory;
}
int cuGetErrorName(int status, const char** name) {
  return give(name, status == 719 ? "CUDA_ERROR_LAUNCH_FAILED" : "CUDA_ERROR_UNKNOWN");
}
int cuDriverGetVersion(int* version) { return give(version, 13000); }
int cuDeviceGetCount(int* count) { return give(count, 2); }
int cuDeviceGet(int* device, int index) { return give(device, index); }
int cuDeviceGetName(char* name, int size, int) { return snprintf(name, size, "Stand-in") < 0; }
int cuDeviceTotalMem_v2(Word* bytes, int) { return give(bytes, Word{80} << 30); }
int cuDeviceCanAccessPeer(int* can, int, int) { return give(can, int(!failures["peers"])); }
int stand_in_attribute(int attribute) {
  // Multiprocessors, compute capability, and shared memory: those of an H100.
  std::map<int, int> known = {{16, 132}, {75, 9}, {76, 0}, {97, 227 << 10}};
  known.insert({{13, 1980000}, {36, 3201000}, {37, 6016}});  // An H200's clocks and bus.
  known[115] = !failures["pools"];
  return known.count(attribute) ? known[attribute] : 1;
}
int cuDeviceGetAttribute(int* value, int key, int) { return give(value, stand_in_attribute(key)); }

int cuDevicePrimaryCtxRetain(Word* context, int device) {
  return give(context, kFirstContext + device);
}
int cuDevicePrimaryCtxGetState(int, unsigned*, int* is_open) { return give(is_open, 1); }
int cuCtxGetId(Word context, Word* identity) {
  return give(identity, context + failures["resets"]);
}
int cuCtxGetCurrent(Word* context) { return give(context, contexts.empty() ? 0 : contexts.back()); }
int cuCtxGetDevice(int* device) {
  return contexts.empty() ? kInvalidContext : give(device, int(contexts.back() & 1));
}
int cuCtxPushCurrent_v2(Word context) { return contexts.push_back(context), 0; }
int cuCtxPopCurrent_v2(Word* context) {
  if (context) *context = contexts.back();
  return contexts.pop_back(), 0;
}
int cuCtxSynchronize() {
  capture_spoiled |= capturing_stream != 0;
  return note("synchronize");
}
int cuCtxEnablePeerAccess(Word peer, unsigned) { return note("open peer", {peer}); }

// An image is the size of its kernel's arguments, as text.
int cuModuleLoadData(Module** module, const char* image) {
  *module = new Module{size_t(atoi(image)), ""};
  return note("load");
}
int cuModuleGetFunction(Module** function, Module* module, const char* name) {
  module->kernel = name;
  return give(function, module);
}
int cuFuncSetAttribute(Module*, int, int) { return 0; }
int cuModuleUnload(Module* module) {
  const int status = note("unload", {}, ", \"kernel\": \"" + module->kernel + "\"");
  delete module;
  return status;
}
struct LaunchConfiguration {
  unsigned grid[3], block[3], shared_memory;
  Word stream;
  const unsigned (*attributes)[18];
  unsigned count;
};
int cuLaunchKernelEx(const LaunchConfiguration* launch, Module* function, uint8_t** parameters,
                     void**) {
  std::map<unsigned, unsigned> attributes = {{4, 1}, {6, 0}};  // The cluster, and the overlap.
  for (unsigned i = 0; i < launch->count; ++i) {
    attributes.at(launch->attributes[i][0]) = launch->attributes[i][2];
  }
  if (launch->grid[0] % attributes[4]) return kInvalidValue;
  std::string more = ", \"kernel\": \"" + function->kernel + "\", \"arguments\": \"";
  for (size_t i = 0; i < function->argument_bytes; ++i) {
    more += {"0123456789abcdef"[parameters[0][i] / 16], "0123456789abcdef"[parameters[0][i] % 16]};
  }
  {
    const std::lock_guard lock(guard);
    ++launch_count;
  }
  more += "\", \"cluster\": " + std::to_string(attributes[4]);
  more += ", \"overlaps\": " + std::to_string(attributes[6]);
  return note("launch", {launch->grid[0], launch->block[0], launch->shared_memory, launch->stream},
              more);
}

// The map is what was asked for: the address, the type, then sizes, strides, the box and options.
int cuTensorMapEncodeTiled(Word* map, int type, unsigned rank, Word address, const Word* sizes,
                           const Word* strides, const unsigned* box, const unsigned* steps,
                           int interleave, int swizzle, int promotion, int fill) {
  if (rank != 3 || address % 16 || (steps[0] | steps[1] | steps[2]) != 1) return kInvalidValue;
  const Word words[16] = {address,       Word(type),       sizes[0],        sizes[1],  sizes[2],
                          strides[0],    strides[1],       box[0],          box[1],    box[2],
                          Word(swizzle), Word(interleave), Word(promotion), Word(fill)};
  memcpy(map, words, sizeof words);
  return note("encode", {Word(map) % 64});
}

int cuMemPoolCreate(Word* pool, const int* properties) {
  *pool = 0x900 + properties[3];
  return note("create pool");
}
int cuMemPoolSetAttribute(Word, int, void*) { return 0; }
int cuMemPoolSetAccess(Word pool, const int* access, size_t) {
  return note("open pool", {pool, Word(access[1])}), 0;
}
int cuMemPoolTrimTo(Word pool, size_t) { return note("trim", {pool}); }
int cuMemAllocFromPoolAsync(Word* address, size_t bytes, Word pool, Word stream) {
  return allocate("allocate", address, bytes, pool, stream);
}
int cuMemFreeAsync(Word address, Word stream) {
  capture_spoiled |= joins_capture(stream);
  return deallocate("free", address, stream);
}
int cuMemAlloc_v2(Word* address, size_t bytes) {
  return allocate("allocate plain", address, bytes, 0, 0);
}
int cuMemFree_v2(Word address) { return deallocate("free plain", address, 0); }
int cuMemHostAlloc(void** address, size_t bytes, unsigned) { return give(address, malloc(bytes)); }
int cuMemFreeHost(void* address) { return touch_memory(), free(address), 0; }
int cuMemcpyAsync(void* target, const void* source, size_t bytes, Word stream) {
  memmove(target, source, bytes);
  return note("copy", {Word(target), Word(source), bytes, stream});
}
int cuPointerGetAttribute(int* device, int, Word) { return give(device, 0); }
int cuPointerGetAttributes(unsigned, int*, void**, Word) { return kInvalidValue; }

int cuStreamCreate(Word* stream, unsigned) { return new_handle(stream); }
int cuStreamIsCapturing(Word stream, int* status) {
  if (joins_capture(stream)) return 906;
  return give(status, int(stream && stream == capturing_stream));
}
int cuThreadExchangeStreamCaptureMode(int* mode) { return std::swap(*mode, capture_mode), 0; }
int cuStreamSynchronize(Word stream) { return note("wait for stream", {stream}); }
int cuStreamWaitEvent(Word stream, Word, unsigned) { return note("wait", {stream}); }
int cuEventCreate(Word* event, unsigned) { return new_handle(event); }
int cuEventDestroy_v2(Word) { return 0; }
int cuEventRecord(Word event, Word stream) {
  const std::lock_guard lock(guard);
  launches_before_event[event] = launch_count;
  return note("record", {stream});
}
int cuEventQuery(Word) { return failures["keeping ahead"] ? 0 : kNotReady; }
// Each launch takes 5 microseconds.
int cuEventElapsedTime(float* milliseconds, Word start, Word end) {
  const std::lock_guard lock(guard);
  return give(milliseconds, 0.005f * (launches_before_event[end] - launches_before_event[start]));
}

// How cuda-bindings finds each call. Those that are not here succeed, and do nothing.
int cuGetProcAddress_v2(const char* name, void** address, int, Word, int* found) {
  void* self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  *address = dlsym(self, name);
  if (!*address) *address = dlsym(self, (name + std::string("_v2")).c_str());
  if (!*address) *address = (void*)succeed;
  if (found) *found = 0;
  return 0;
}

}  // extern "C"
