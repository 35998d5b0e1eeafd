// The hardware's conversions of two floats to 16 bits each, from compute capability 8.0.
#pragma once

#include "../types.cuh"

namespace tw {

template <class Narrow>
TW_DEVICE u32 round_pair(float first, float second) {
  u32 pair;
  if constexpr (kSame<Narrow, Half>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  }
  return pair;
}

}  // namespace tw
