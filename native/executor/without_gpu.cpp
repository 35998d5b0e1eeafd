// In place of the GPU runtimes, on systems other than Linux.
#include "executor/runtime.h"

namespace tilewise::executor {

Runtime& runtime() { throw DeviceError("tilewise uses GPUs only on Linux"); }

}  // namespace tilewise::executor
