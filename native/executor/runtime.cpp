#include "executor/runtime.h"

namespace tilewise::executor {
namespace {

std::atomic<Runtime*> chosen_hip{nullptr};

}  // namespace

Runtime& runtime() { return uses_hip() ? *chosen_hip : cuda_runtime(); }
void use_hip(const std::string& library_path) { chosen_hip = &hip_runtime(library_path); }
bool uses_hip() { return chosen_hip != nullptr; }

GpuKernel::GpuKernel(int device, const void* binary, const std::string& name, int shared_memory)
    : device_(device) {
  const CurrentDevice current(device);
  code_ = runtime().load(binary, name, shared_memory);
}

GpuKernel::~GpuKernel() {
  if (!is_released || is_in_graph) return;
  try {
    const CurrentDevice current(device_);
    runtime().unload(code_);
  } catch (const std::runtime_error&) {  // A device that has failed holds nothing any more.
  }
}

}  // namespace tilewise::executor
