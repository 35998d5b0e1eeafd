// Lets HIP compile the portable kernels.
#pragma once

#ifndef __HIPCC_RTC__  // hiprtc has it built in, and may find no such file.
#include <hip/hip_runtime.h>
#endif

#ifndef __grid_constant__
#define __grid_constant__
#endif

// HIP takes the second number for warps on each SIMD unit. A multiprocessor has four of those, and
// most have 64 lanes.
#ifdef __AMDGCN__
#undef __launch_bounds__
#define __launch_bounds__(threads, blocks)                \
  __attribute__((amdgpu_flat_work_group_size(1, threads), \
                 amdgpu_waves_per_eu((threads * blocks + 255) / 256)))
#endif
