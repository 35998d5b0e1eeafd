// All that the executor asks of a GPU's driver. cuda.cpp has it for NVIDIA's, and hip.cpp for
// AMD's.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace tilewise::executor {

struct DeviceError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A launch has failed after others of its plan, which may have written to the result.
struct PartlyLaunched : DeviceError {
  using DeviceError::DeviceError;
};

struct DeviceMemoryError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A 3-D array for TMA, innermost axis first. A kernel without TMA reads this struct as it is.
struct TensorMap {
  uint64_t address;
  int64_t itemsize, sizes[3], strides[2], box[3], padding[6];
};

// Failures are thrown, but for those of calls that clean up: they would repeat an earlier one.
class Runtime {
 public:
  struct Code {
    void *module, *function;
  };

  struct Grid {
    uint32_t blocks, threads, shared_memory;
    uint32_t cluster;  // Blocks in each.
    bool overlaps;     // It may start before the kernel ahead has ended, and then waits for that.
  };

  virtual ~Runtime() = default;

  // That of this thread, or the first if it has none. Nothing if the thread works in another
  // context than the one that `enter` gives, or if that has been reset since it was first used.
  virtual std::optional<int> current_device() = 0;
  // Makes a device current for this thread. If that was a change, `leave` must follow.
  virtual bool enter(int device) = 0;
  virtual void leave() = 0;

  // All that follows is for the current device.

  virtual Code load(const void* binary, const std::string& name, int shared_memory) = 0;
  // Waits for the device.
  virtual void unload(Code code) = 0;
  virtual void launch(Code code, Grid grid, uintptr_t stream, void* arguments) = 0;
  virtual void copy(char* target, const char* source, int64_t bytes, uintptr_t stream) = 0;
  // Puts the device's own descriptor in its place, which is aligned to 64 bytes.
  virtual void encode(TensorMap& map) = 0;
  // Whether work on this stream goes into a graph, or would spoil one that is being captured.
  virtual bool is_capturing(uintptr_t stream) = 0;

  // The rest leave alone any graph that is being captured on another stream.

  // The device's one pool, or 0 if it can have none. It keeps some freed memory, as the driver
  // takes milliseconds to give it.
  virtual uintptr_t pool(int device) = 0;
  // From the pool, if there is one. For use on this stream, or after it.
  virtual char* allocate(int device, int64_t bytes, uintptr_t stream) = 0;
  // To the pool. The memory is used again only after the work that is on this stream by now.
  virtual void free(char* address, uintptr_t stream) = 0;
  // Waits for the device first.
  virtual void free_after_all_streams(int device, const std::vector<char*>& addresses) = 0;
};

// NVIDIA's, which it opens when first asked, unless `use_hip` has come before.
Runtime& runtime();
void use_hip(const std::string& library_path);
bool uses_hip();

// Never destroyed, as other threads may launch while the process ends.
Runtime& cuda_runtime();
Runtime& hip_runtime(const std::string& path);

class CurrentDevice {
 public:
  explicit CurrentDevice(int device) : changed_(runtime().enter(device)) {}
  ~CurrentDevice() {
    if (changed_) runtime().leave();
  }
  CurrentDevice(const CurrentDevice&) = delete;

 private:
  const bool changed_;
};

// A kernel's code on a device.
class GpuKernel {
 public:
  GpuKernel(int device, const void* binary, const std::string& name, int shared_memory);
  ~GpuKernel();
  GpuKernel(const GpuKernel&) = delete;

  Runtime::Code code() const { return code_; }

  std::atomic<bool> is_released{false};  // The code is to leave the device with this object ...
  std::atomic<bool> is_in_graph{false};  // ... unless a graph has it, which may run at any time.

 private:
  const int device_;
  Runtime::Code code_;
};

}  // namespace tilewise::executor
