// Stands in for libamdhip64, with two simulated cards. HIP's own header declares every call.
//
// Work on a stream runs as late as it may: when something waits for it. So a missing wait shows.
#include <dlfcn.h>
#include <elf.h>
#include <hip/hip_runtime_api.h>

#include <cstring>
#include <deque>
#include <mutex>
#include <utility>

#include "machine/machine.h"
#include "machine/memory.h"

struct ihipGraph {
  std::vector<sim::Effect> work;
};

struct ihipStream_t {
  int device;
  std::deque<sim::Effect> work = {};
  size_t done = 0;
  ihipGraph* capture = nullptr;

  size_t queued() const { return done + work.size(); }

  void run_until(size_t count) {
    while (done < count) {
      const sim::Effect next = std::move(work.front());
      work.pop_front(), ++done;
      next();
    }
  }
};

struct ihipEvent_t {
  int device;
  bool is_timed;
  ihipStream_t* stream = nullptr;
  size_t position = 0, launches_before = 0;

  bool has_passed() const { return !stream || stream->done >= position; }
};

struct ihipModule_t {
  int device;
};

struct ihipModuleSymbol_t {
  int device;
  size_t argument_bytes;
  sim::Kernel kernel;
};

namespace {

constexpr int kDevices = 2;
constexpr size_t kDeviceMemory = size_t{8} << 30;

struct Memory {
  size_t bytes;
  hipMemoryType type;
  int device;
};

// Never destroyed, as arrays may be freed while the process ends.
auto& guard = *new std::recursive_mutex;
auto& memories = *new std::map<const char*, Memory, std::greater<>>;
auto& streams = *new std::vector<ihipStream_t*>{new ihipStream_t{0}, new ihipStream_t{1}};
auto& functions = *new std::map<std::string, ihipModuleSymbol_t>;
auto& fault = *new std::string;  // Of a kernel, until a wait has reported it.
char target[32];
unsigned target_number, captures;
size_t launches;

thread_local int device;
thread_local hipError_t last_error;
thread_local hipStreamCaptureMode capture_mode = hipStreamCaptureModeGlobal;
thread_local std::string reported_fault;

#define LOCK const std::lock_guard lock(guard)
#define REQUIRE(condition, error) \
  if (!(condition)) return last_error = error
#define REQUIRE_DEVICE(index) REQUIRE(index >= 0 && index < kDevices, hipErrorInvalidDevice)
#define REQUIRE_NO_CAPTURE                                          \
  REQUIRE(!captures || capture_mode == hipStreamCaptureModeRelaxed, \
          hipErrorStreamCaptureUnsupported)

template <class T, class U>
hipError_t give(T* answer, U value) {
  return *answer = value, hipSuccess;
}

ihipStream_t& stream_of(hipStream_t stream) { return stream ? *stream : *streams[device]; }

hipError_t queue(hipStream_t handle, sim::Effect effect) {
  ihipStream_t& stream = stream_of(handle);
  stream.capture ? stream.capture->work.push_back(effect) : stream.work.push_back(effect);
  return hipSuccess;
}

hipError_t after_waiting() {
  if (fault.empty()) return hipSuccess;
  reported_fault = "simulated GPU: " + std::exchange(fault, "");
  return last_error = hipErrorLaunchFailure;
}

void finish(int index) {
  for (ihipStream_t* each : streams) {
    if (each->device == index) each->run_until(each->queued());
  }
}

const std::pair<const char* const, Memory>* memory_at(const void* address) {
  const char* byte = static_cast<const char*>(address);
  const auto found = memories.lower_bound(byte);
  return found != memories.end() && byte < found->first + found->second.bytes ? &*found : nullptr;
}

hipError_t allocate(void** address, size_t bytes, hipMemoryType type) {
  LOCK;
  REQUIRE_NO_CAPTURE;
  char* start = bytes <= kDeviceMemory ? sim::allocate(bytes, 256) : nullptr;
  REQUIRE(start, hipErrorOutOfMemory);
  memories[start] = {bytes, type, device};
  return give(address, start);
}

hipError_t release(void* address, hipMemoryType type) {
  LOCK;
  REQUIRE_NO_CAPTURE;
  const auto found = memories.find(static_cast<char*>(address));
  REQUIRE(found != memories.end() && found->second.type == type, hipErrorInvalidValue);
  finish(found->second.device);
  memories.erase(found);
  return sim::release(address), hipSuccess;
}

}  // namespace

extern "C" {

// `number` is the architecture's in an ELF header.
void insert_card(const sim::Card* description, const char* name, unsigned number) {
  sim::card = *description, target_number = number;
  snprintf(target, sizeof target, "%s", name);
}
void set_patience(double seconds) { sim::patience = seconds; }
size_t count_allocations() { return memories.size(); }

// Says which library has a kernel's code for the host. It runs in place of hiprtc's.
void provide(const char* name, const char* path, size_t argument_bytes) {
  LOCK;
  if (void* module = dlopen(path, RTLD_NOW)) {
    functions[name] = {0, argument_bytes, sim::kernel_in(module, name)};
  }
}

const char* hipGetErrorName(hipError_t error) {
  if (error == hipErrorLaunchFailure) return reported_fault.c_str();
  return (reported_fault = "HIP error " + std::to_string(error)).c_str();
}
hipError_t hipGetLastError() { return std::exchange(last_error, hipSuccess); }
hipError_t hipRuntimeGetVersion(int* version) { return give(version, HIP_VERSION); }

hipError_t hipGetDeviceCount(int* count) { return give(count, kDevices); }
hipError_t hipGetDevice(int* index) { return give(index, device); }
hipError_t hipSetDevice(int index) {
  REQUIRE_DEVICE(index);
  return give(&device, index);
}
hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int index) {
  REQUIRE_DEVICE(index);
  memset(properties, 0x55, sizeof *properties);
  strcpy(properties->name, "Simulated AMD GPU");
  snprintf(properties->gcnArchName, sizeof properties->gcnArchName, "%s:xnack-", target);
  return give(&properties->totalGlobalMem, kDeviceMemory);
}
hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int index) {
  const std::map<hipDeviceAttribute_t, int> known = {
      {hipDeviceAttributeMultiprocessorCount, sim::card.multiprocessors},
      {hipDeviceAttributeWarpSize, sim::card.lanes},
      {hipDeviceAttributeMaxSharedMemoryPerBlock, sim::card.shared_memory},
      {hipDeviceAttributeMaxSharedMemoryPerMultiprocessor, 2 * sim::card.shared_memory},
      {hipDeviceAttributeMaxRegistersPerBlock, 1 << 16},
      {hipDeviceAttributeMaxRegistersPerMultiprocessor, 1 << 17},
      {hipDeviceAttributeMaxThreadsPerBlock, 1024},
      {hipDeviceAttributeL2CacheSize, 8 << 20},
      {hipDeviceAttributeClockRate, 1700000},
      {hipDeviceAttributeMemoryClockRate, 1600000},
      {hipDeviceAttributeMemoryBusWidth, 4096}};
  REQUIRE_DEVICE(index);
  REQUIRE(known.count(attribute), hipErrorInvalidValue);
  return give(value, known.at(attribute));
}
hipError_t hipDeviceCanAccessPeer(int* can, int index, int peer) {
  return give(can, index != peer);
}
// As if a framework had been first.
hipError_t hipDeviceEnablePeerAccess(int, unsigned) {
  return last_error = hipErrorPeerAccessAlreadyEnabled;
}
hipError_t hipDeviceSynchronize() {
  LOCK;
  return finish(device), after_waiting();
}

hipError_t hipMalloc(void** address, size_t bytes) {
  return allocate(address, bytes, hipMemoryTypeDevice);
}
hipError_t hipHostMalloc(void** address, size_t bytes, unsigned flags) {
  REQUIRE(flags == hipHostMallocPortable, hipErrorInvalidValue);
  return allocate(address, bytes, hipMemoryTypeHost);
}
hipError_t hipFree(void* address) { return release(address, hipMemoryTypeDevice); }
hipError_t hipHostFree(void* address) { return release(address, hipMemoryTypeHost); }

hipError_t hipPointerGetAttributes(hipPointerAttribute_t* attributes, const void* address) {
  LOCK;
  *attributes = {hipMemoryTypeUnregistered, hipInvalidDeviceId};
  if (const auto* found = memory_at(address)) {
    attributes->type = found->second.type, attributes->device = found->second.device;
  }
  return hipSuccess;
}
hipError_t hipMemGetAddressRange(hipDeviceptr_t* start, size_t* bytes, hipDeviceptr_t address) {
  LOCK;
  const auto* found = memory_at(address);
  REQUIRE(found, hipErrorNotFound);
  return *start = const_cast<char*>(found->first), give(bytes, found->second.bytes);
}

hipError_t hipMemcpyAsync(void* to, const void* from, size_t bytes, hipMemcpyKind kind,
                          hipStream_t stream) {
  LOCK;
  REQUIRE(kind <= hipMemcpyDefault && kind != hipMemcpyHostToHost, hipErrorInvalidMemcpyDirection);
  for (const void* end : {const_cast<const void*>(to), from}) {
    const auto* found = memory_at(end);
    REQUIRE(!found || memory_at(static_cast<const char*>(end) + bytes - !!bytes) == found,
            hipErrorInvalidValue);
  }
  (void)queue(stream, [=] { memmove(to, from, bytes); });
  // Pageable memory is done with when the call returns.
  return memory_at(to) && memory_at(from) ? hipSuccess : hipStreamSynchronize(stream);
}

hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned flags) {
  LOCK;
  REQUIRE(flags == hipStreamNonBlocking, hipErrorNotSupported);
  return give(stream, streams.emplace_back(new ihipStream_t{device}));
}
hipError_t hipStreamDestroy(hipStream_t stream) { return hipStreamSynchronize(stream); }
hipError_t hipStreamSynchronize(hipStream_t handle) {
  LOCK;
  ihipStream_t& stream = stream_of(handle);
  return stream.run_until(stream.queued()), after_waiting();
}
hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned) {
  LOCK;
  return queue(stream, [mark = *event] {
    if (mark.stream) mark.stream->run_until(mark.position);
  });
}

hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned flags) {
  REQUIRE(flags == hipEventDefault || flags == hipEventDisableTiming, hipErrorInvalidValue);
  return give(event, new ihipEvent_t{device, flags == hipEventDefault});
}
hipError_t hipEventDestroy(hipEvent_t event) { return delete event, hipSuccess; }
hipError_t hipEventRecord(hipEvent_t event, hipStream_t handle) {
  LOCK;
  ihipStream_t& stream = stream_of(handle);
  REQUIRE(stream.device == event->device, hipErrorInvalidHandle);
  event->stream = &stream, event->position = stream.queued(), event->launches_before = launches;
  return hipSuccess;
}
hipError_t hipEventQuery(hipEvent_t event) {
  LOCK;
  REQUIRE(event->has_passed(), hipErrorNotReady);
  return hipSuccess;
}
hipError_t hipEventSynchronize(hipEvent_t event) {
  LOCK;
  if (event->stream) event->stream->run_until(event->position);
  return after_waiting();
}
// Each launch takes 5 microseconds.
hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t start, hipEvent_t end) {
  REQUIRE(start->is_timed && end->is_timed, hipErrorInvalidHandle);
  REQUIRE(start->has_passed() && end->has_passed(), hipErrorNotReady);
  return give(milliseconds, 0.005f * (end->launches_before - start->launches_before));
}

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode* mode) {
  return std::swap(*mode, capture_mode), hipSuccess;
}
hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode) {
  return ++captures, give(&stream->capture, new ihipGraph);
}
hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t* graph) {
  return --captures, give(graph, std::exchange(stream->capture, nullptr));
}
hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus* status) {
  return give(status, stream_of(stream).capture ? hipStreamCaptureStatusActive
                                                : hipStreamCaptureStatusNone);
}
// A graph serves as its own instance.
hipError_t hipGraphLaunch(hipGraphExec_t graph, hipStream_t stream) {
  LOCK;
  for (const sim::Effect& each : reinterpret_cast<ihipGraph*>(graph)->work) {
    (void)queue(stream, each);
  }
  return hipSuccess;
}

hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
  constexpr unsigned kArchitectureBits = 0xff;
  REQUIRE_NO_CAPTURE;
  Elf64_Ehdr header;
  memcpy(&header, image, sizeof header);
  REQUIRE(!memcmp(header.e_ident, ELFMAG, SELFMAG) && header.e_machine == EM_AMDGPU,
          hipErrorInvalidImage);
  REQUIRE((header.e_flags & kArchitectureBits) == target_number, hipErrorNoBinaryForGpu);
  return give(module, new ihipModule_t{device});
}
hipError_t hipModuleUnload(hipModule_t module) { return delete module, hipSuccess; }
hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name) {
  LOCK;
  REQUIRE(functions.count(name), hipErrorNotFound);
  *function = new ihipModuleSymbol_t(functions.at(name));
  return give(&(*function)->device, module->device);
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned blocks, unsigned blocks_y,
                                 unsigned blocks_z, unsigned threads, unsigned threads_y,
                                 unsigned threads_z, unsigned shared_memory, hipStream_t stream,
                                 void** parameters, void** extra) {
  LOCK;
  REQUIRE(function->device == device && stream_of(stream).device == device, hipErrorInvalidDevice);
  REQUIRE(blocks_y == 1 && blocks_z == 1 && threads_y == 1 && threads_z == 1 && !extra,
          hipErrorNotSupported);
  REQUIRE(blocks && threads && threads <= function->kernel.most_threads &&
              uint64_t{blocks} * threads < uint64_t{1} << 32 &&
              shared_memory <= sim::card.shared_memory,
          hipErrorInvalidConfiguration);
  std::vector<std::max_align_t> arguments(function->argument_bytes / sizeof(std::max_align_t) + 1);
  memcpy(arguments.data(), parameters[0], function->argument_bytes);
  ++launches;
  return queue(stream, [=] {
    sim::launch = {&function->kernel, blocks, threads, shared_memory, 1, arguments.data()};
    if (fault.empty()) fault = sim::run_launch();
  });
}

// Only CuPy calls these.
hipError_t hipDriverGetVersion(int* version) { return hipRuntimeGetVersion(version); }
const char* hipGetErrorString(hipError_t error) { return hipGetErrorName(error); }
hipError_t hipStreamCreateWithPriority(hipStream_t* stream, unsigned flags, int) {
  return hipStreamCreateWithFlags(stream, flags);
}
hipError_t hipMemcpy(void* to, const void* from, size_t bytes, hipMemcpyKind kind) {
  const hipError_t error = hipMemcpyAsync(to, from, bytes, kind, nullptr);
  return error ? error : hipStreamSynchronize(nullptr);
}

}  // extern "C"
