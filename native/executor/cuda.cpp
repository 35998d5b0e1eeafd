// The Runtime on NVIDIA's driver. Its few calls are declared here, so that building needs no CUDA.
#include <algorithm>
#include <memory>
#include <mutex>

#include "executor/driver_call.h"

namespace tilewise::executor {
namespace {

struct PoolProperties {
  int allocation_type = 1;  // Pinned.
  int handle_types = 0;
  int location_type = 1;  // A device.
  int device;
  char others[72] = {};
};

struct LaunchAttribute {
  int id;
  alignas(8) uint32_t value[16];
};

struct LaunchConfiguration {
  uint32_t grid[3], block[3], shared_memory;
  uintptr_t stream;
  LaunchAttribute* attributes;
  uint32_t count;
};

class Cuda : public Runtime {
 public:
  Cuda() {
    check(init_(0), "starting CUDA");
    check(count_devices_(&count_), "counting GPUs");
    devices_ = std::make_unique<Device[]>(count_);
  }

  std::optional<int> current_device() override {
    Handle current = nullptr;
    int index = 0, is_open = 0;
    unsigned flags;
    if (get_context_(&current) != 0 || !current) return 0;
    check(get_context_device_(&index), "asking for the current GPU");
    // Asking for the primary context would open it.
    if (!devices_[index].context) get_primary_state_(device(index), &flags, &is_open);
    if (!devices_[index].context && !is_open) return {};
    uint64_t identity = 0;
    get_context_identity_(current, &identity);
    const bool is_ours = current == primary_context(index) && identity == devices_[index].identity;
    return is_ours ? std::optional(index) : std::nullopt;
  }

  bool enter(int index) override {
    if (index < 0 || index >= count_)
      throw DeviceError("there is no cuda:" + std::to_string(index));
    Handle context = primary_context(index), current = nullptr;
    if (get_context_(&current) == 0 && current == context) return false;
    check(push_context_(context), "switching to a GPU");
    return true;
  }

  void leave() override {
    Handle context;
    pop_context_(&context);
  }

  Code load(const void* binary, const std::string& name, int shared_memory) override {
    constexpr int kMostDynamicSharedMemory = 8;
    const std::string action =
        "loading the kernel " + name + " (is the driver older than the CUDA packages?)";
    const RelaxedCapture relaxed(*this);
    Code code;
    check(load_module_(&code.module, binary), action.c_str());
    check(get_function_(&code.function, code.module, name.c_str()), action.c_str());
    if (shared_memory) {
      check(set_function_attribute_(code.function, kMostDynamicSharedMemory, shared_memory),
            action.c_str());
    }
    return code;
  }

  void unload(Code code) override {
    synchronize_();
    unload_module_(code.module);
  }

  void launch(Code code, Grid grid, uintptr_t stream, void* arguments) override {
    constexpr int kCluster = 4, kProgrammaticSerialization = 6;
    LaunchAttribute attributes[2];
    LaunchConfiguration configuration{
        {grid.blocks, 1, 1}, {grid.threads, 1, 1}, grid.shared_memory, stream, attributes, 0};
    if (grid.cluster > 1) attributes[configuration.count++] = {kCluster, {grid.cluster, 1, 1}};
    if (grid.overlaps) attributes[configuration.count++] = {kProgrammaticSerialization, {1}};
    check(launch_(&configuration, code.function, &arguments, nullptr), "launching a kernel");
  }

  void copy(char* target, const char* source, int64_t bytes, uintptr_t stream) override {
    check(copy_(target, source, bytes, stream), "copying on a GPU");
  }

  void encode(TensorMap& map) override {
    constexpr int kUint8 = 0, kUint16 = 1, kUint32 = 2, kUint64 = 4;
    constexpr int kNoInterleave = 0, kSwizzle64 = 2, kSwizzle128 = 3, kPromoteTo256 = 3,
                  kFillWithZeros = 0;
    const TensorMap array = map;
    const int swizzle = array.box[0] * array.itemsize == 64 ? kSwizzle64 : kSwizzle128;
    const int type = array.itemsize == 1   ? kUint8
                     : array.itemsize == 2 ? kUint16
                     : array.itemsize == 4 ? kUint32
                                           : kUint64;
    const uint32_t box[] = {uint32_t(array.box[0]), uint32_t(array.box[1]), uint32_t(array.box[2])};
    const uint32_t steps[] = {1, 1, 1};
    check(encode_(&map, type, 3, array.address, array.sizes, array.strides, box, steps,
                  kNoInterleave, swizzle, kPromoteTo256, kFillWithZeros),
          "describing an array to TMA");
  }

  bool is_capturing(uintptr_t stream) override {
    constexpr int kWouldJoinACapture = 906;  // The default stream, beside one that waits for it.
    int status = 0;
    return is_capturing_(stream, &status) == kWouldJoinACapture || status != 0;
  }

  uintptr_t pool(int index) override {
    Device& own = devices_[index];
    if (!own.knows_pool) {
      const std::lock_guard lock(creating_pools_);
      if (!own.knows_pool) own.pool = create_pool(index), own.knows_pool = true;
    }
    return own.pool;
  }

  char* allocate(int index, int64_t bytes, uintptr_t stream) override {
    const uintptr_t source = pool(index);
    const RelaxedCapture relaxed(*this);
    char* address = nullptr;
    const int status =
        source ? allocate_from_pool_(&address, bytes, source, stream) : allocate_(&address, bytes);
    if (status) check(status, ("allocating " + std::to_string(bytes) + " bytes").c_str());
    return address;
  }

  void free(char* address, uintptr_t stream) override {
    const RelaxedCapture relaxed(*this);
    free_on_stream_(address, stream);
  }

  void free_after_all_streams(int index, const std::vector<char*>& addresses) override {
    const bool is_pooled = pool(index);
    const RelaxedCapture relaxed(*this);
    // Freeing plain memory waits for every stream, and is the one such wait that spoils no capture.
    if (!is_pooled) {
      for (char* address : addresses) free_(address);
      return;
    }
    char* plain = nullptr;
    check(allocate_(&plain, 1) ? synchronize_() : free_(plain), "waiting for the GPU");
    // The pool would go on counting as used what cuMemFree took.
    const uintptr_t stream = devices_[index].freeing_stream;
    for (char* address : addresses) free_on_stream_(address, stream);
    synchronize_stream_(stream);
  }

 private:
  struct Device {
    std::atomic<Handle> context{nullptr};
    std::atomic<uint64_t> identity{0};  // Of the context, which keeps its handle through a reset.
    std::atomic<bool> knows_pool{false};
    uintptr_t pool = 0;
    uintptr_t freeing_stream = 0;  // Ordered with no other, so it joins no capture.
  };

  // In any other mode, a call about memory spoils a graph that is being captured on any stream.
  class RelaxedCapture {
   public:
    explicit RelaxedCapture(const Cuda& cuda) : cuda_(cuda) {
      cuda_.exchange_capture_mode_(&mode_);
    }
    ~RelaxedCapture() { cuda_.exchange_capture_mode_(&mode_); }
    RelaxedCapture(const RelaxedCapture&) = delete;

   private:
    const Cuda& cuda_;
    int mode_ = 2;  // Relaxed, and then the one that was in force.
  };

  void check(int status, const char* action) const {
    if (status == 0) return;
    if (status == kOutOfMemory) {
      throw DeviceMemoryError(std::string("the GPU ran out of memory while ") + action);
    }
    const char* name = nullptr;
    error_name_(status, &name);
    throw DeviceError((name ? name : "CUDA error " + std::to_string(status)) + " while " + action);
  }

  int device(int index) const {
    int found;
    check(get_device_(&found, index), "opening a GPU");
    return found;
  }

  // The frameworks share it. Asking twice gives the same one.
  Handle primary_context(int index) {
    Handle context = devices_[index].context;
    if (context) return context;
    check(retain_context_(&context, device(index)), "opening a GPU");
    uint64_t identity = 0;
    get_context_identity_(context, &identity);
    devices_[index].identity = identity;
    return devices_[index].context = context;
  }

  uintptr_t create_pool(int index) const {
    constexpr int kPoolsSupported = 115, kReleaseThreshold = 4, kNonBlocking = 1;
    constexpr char kAction[] = "creating a memory pool";
    int is_supported;  // Not on some virtual GPUs.
    check(get_attribute_(&is_supported, kPoolsSupported, device(index)), kAction);
    if (!is_supported) return 0;
    size_t memory;
    check(total_memory_(&memory, device(index)), kAction);
    uint64_t kept = std::min<uint64_t>(uint64_t{2} << 30, memory / 16);
    PoolProperties properties{};
    properties.device = index;
    uintptr_t pool;
    const RelaxedCapture relaxed(*this);
    check(create_stream_(&devices_[index].freeing_stream, kNonBlocking), kAction);
    check(create_pool_(&pool, &properties), kAction);
    check(set_pool_attribute_(pool, kReleaseThreshold, &kept), kAction);
    return pool;
  }

  void* const library_ = open_driver("libcuda.so.1", "NVIDIA");
  const Call<unsigned> init_{library_, "cuInit"};
  const Call<int, const char**> error_name_{library_, "cuGetErrorName"};
  const Call<int*> count_devices_{library_, "cuDeviceGetCount"};
  const Call<int*, int> get_device_{library_, "cuDeviceGet"};
  const Call<int*, int, int> get_attribute_{library_, "cuDeviceGetAttribute"};
  const Call<size_t*, int> total_memory_{library_, "cuDeviceTotalMem_v2"};
  const Call<Handle*, int> retain_context_{library_, "cuDevicePrimaryCtxRetain"};
  const Call<Handle*> get_context_{library_, "cuCtxGetCurrent"};
  const Call<int*> get_context_device_{library_, "cuCtxGetDevice"};
  const Call<Handle, uint64_t*> get_context_identity_{library_, "cuCtxGetId"};
  const Call<int, unsigned*, int*> get_primary_state_{library_, "cuDevicePrimaryCtxGetState"};
  const Call<Handle> push_context_{library_, "cuCtxPushCurrent_v2"};
  const Call<Handle*> pop_context_{library_, "cuCtxPopCurrent_v2"};
  const Call<> synchronize_{library_, "cuCtxSynchronize"};
  const Call<Handle*, const void*> load_module_{library_, "cuModuleLoadData"};
  const Call<Handle> unload_module_{library_, "cuModuleUnload"};
  const Call<Handle*, Handle, const char*> get_function_{library_, "cuModuleGetFunction"};
  const Call<Handle, int, int> set_function_attribute_{library_, "cuFuncSetAttribute"};
  const Call<const LaunchConfiguration*, Handle, void**, void**> launch_{library_,
                                                                         "cuLaunchKernelEx"};
  const Call<void*, int, uint32_t, uint64_t, const int64_t*, const int64_t*, const uint32_t*,
             const uint32_t*, int, int, int, int>
      encode_{library_, "cuTensorMapEncodeTiled"};
  const Call<char*, const char*, size_t, uintptr_t> copy_{library_, "cuMemcpyAsync"};
  const Call<uintptr_t*, unsigned> create_stream_{library_, "cuStreamCreate"};
  const Call<uintptr_t> synchronize_stream_{library_, "cuStreamSynchronize"};
  const Call<uintptr_t, int*> is_capturing_{library_, "cuStreamIsCapturing"};
  const Call<int*> exchange_capture_mode_{library_, "cuThreadExchangeStreamCaptureMode"};
  const Call<uintptr_t*, const PoolProperties*> create_pool_{library_, "cuMemPoolCreate"};
  const Call<uintptr_t, int, void*> set_pool_attribute_{library_, "cuMemPoolSetAttribute"};
  const Call<char**, size_t, uintptr_t, uintptr_t> allocate_from_pool_{library_,
                                                                       "cuMemAllocFromPoolAsync"};
  const Call<char*, uintptr_t> free_on_stream_{library_, "cuMemFreeAsync"};
  const Call<char**, size_t> allocate_{library_, "cuMemAlloc_v2"};
  const Call<char*> free_{library_, "cuMemFree_v2"};

  int count_ = 0;
  std::unique_ptr<Device[]> devices_;
  std::mutex creating_pools_;
};

}  // namespace

Runtime& cuda_runtime() {
  static Runtime& cuda = *new Cuda;
  return cuda;
}

}  // namespace tilewise::executor
