// In place of the GPU runtimes, on systems other than Linux.
#include "executor/runtime.h"

namespace tilewise::executor {

Runtime& cuda_runtime() { throw DeviceError("tilewise has support for GPUs only on Linux"); }

Runtime& hip_runtime(const std::string&) { return cuda_runtime(); }

}  // namespace tilewise::executor
