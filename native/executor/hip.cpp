// The Runtime on AMD's HIP. Its few calls are declared here, so that building needs no ROCm.
//
// It uses no pool: HIP's are reported to lose data on Radeons, and to leak.
#include "executor/driver_call.h"

namespace tilewise::executor {
namespace {

thread_local std::vector<int> devices_left;  // Those that `enter` has switched from.

class Hip : public Runtime {
 public:
  explicit Hip(const std::string& path) : library_(open_driver(path.c_str(), "AMD")) {}

  std::optional<int> current_device() override {
    int index;
    check(get_device_(&index), "asking for the current GPU");
    return index;
  }

  bool enter(int index) override {
    const int before = *current_device();
    if (index == before) return false;
    check(set_device_(index), "switching to a GPU");
    devices_left.push_back(before);
    return true;
  }

  void leave() override {
    ignore(set_device_(devices_left.back()));
    devices_left.pop_back();
  }

  // Any kernel may ask for all the shared memory that there is.
  Code load(const void* binary, const std::string& name, int) override {
    const std::string action = "loading the kernel " + name;
    const RelaxedCapture relaxed(*this);
    Code code;
    check(load_module_(&code.module, binary), action.c_str());
    check(get_function_(&code.function, code.module, name.c_str()), action.c_str());
    return code;
  }

  void unload(Code code) override {
    ignore(synchronize_());
    ignore(unload_module_(code.module));
  }

  void launch(Code code, Grid grid, uintptr_t stream, void* arguments) override {
    if (uint64_t{grid.blocks} * grid.threads >> 32) {
      throw DeviceError("an AMD GPU launches fewer than 2^32 threads at once; split this call");
    }
    check(launch_(code.function, grid.blocks, 1, 1, grid.threads, 1, 1, grid.shared_memory, stream,
                  &arguments, nullptr),
          "launching a kernel");
  }

  void copy(char* target, const char* source, int64_t bytes, uintptr_t stream) override {
    constexpr int kAnyDirection = 4;
    check(copy_(target, source, bytes, kAnyDirection, stream), "copying on a GPU");
  }

  void encode(TensorMap&) override { throw std::logic_error("an AMD GPU has no TMA"); }

  bool is_capturing(uintptr_t stream) override {
    constexpr int kWouldJoinACapture = 906;  // The default stream, beside one that waits for it.
    int status = 0;
    return ignore(is_capturing_(stream, &status)) == kWouldJoinACapture || status != 0;
  }

  uintptr_t pool(int) override { return 0; }

  char* allocate(int, int64_t bytes, uintptr_t) override {
    const RelaxedCapture relaxed(*this);
    char* address = nullptr;
    if (const int status = allocate_(&address, bytes)) {
      check(status, ("allocating " + std::to_string(bytes) + " bytes").c_str());
    }
    return address;
  }

  void free(char*, uintptr_t) override { throw std::logic_error("there is no pool to free to"); }

  // hipFree waits for every stream.
  void free_after_all_streams(int, const std::vector<char*>& addresses) override {
    const RelaxedCapture relaxed(*this);
    for (char* address : addresses) ignore(free_(address));
  }

 private:
  // In any other mode, a call about memory spoils a graph that is being captured on any stream.
  class RelaxedCapture {
   public:
    explicit RelaxedCapture(const Hip& hip) : hip_(hip) { hip_.exchange_capture_mode_(&mode_); }
    ~RelaxedCapture() { hip_.exchange_capture_mode_(&mode_); }
    RelaxedCapture(const RelaxedCapture&) = delete;

   private:
    const Hip& hip_;
    int mode_ = 2;  // Relaxed, and then the one that was in force.
  };

  // HIP keeps a thread's last failure, which a framework would take for one of its own.
  int ignore(int status) const {
    if (status) take_last_error_();
    return status;
  }

  void check(int status, const char* action) const {
    if (ignore(status) == 0) return;
    if (status == kOutOfMemory) {
      throw DeviceMemoryError(std::string("the GPU ran out of memory while ") + action);
    }
    throw DeviceError(error_name_(status) + std::string(" while ") + action);
  }

  void* const library_;
  const char* (*const error_name_)(int) = find_call<const char*(int)>(library_, "hipGetErrorName");
  const Call<> take_last_error_{library_, "hipGetLastError"};
  const Call<int*> get_device_{library_, "hipGetDevice"};
  const Call<int> set_device_{library_, "hipSetDevice"};
  const Call<> synchronize_{library_, "hipDeviceSynchronize"};
  const Call<Handle*, const void*> load_module_{library_, "hipModuleLoadData"};
  const Call<Handle> unload_module_{library_, "hipModuleUnload"};
  const Call<Handle*, Handle, const char*> get_function_{library_, "hipModuleGetFunction"};
  const Call<Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
             uintptr_t, void**, void**>
      launch_{library_, "hipModuleLaunchKernel"};
  const Call<char*, const char*, size_t, int, uintptr_t> copy_{library_, "hipMemcpyAsync"};
  const Call<uintptr_t, int*> is_capturing_{library_, "hipStreamIsCapturing"};
  const Call<int*> exchange_capture_mode_{library_, "hipThreadExchangeStreamCaptureMode"};
  const Call<char**, size_t> allocate_{library_, "hipMalloc"};
  const Call<char*> free_{library_, "hipFree"};
};

}  // namespace

Runtime& hip_runtime(const std::string& path) {
  static Runtime& hip = *new Hip(path);
  return hip;
}

}  // namespace tilewise::executor
