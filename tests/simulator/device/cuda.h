// What only CUDA C++ has. NVRTC includes nothing, so this goes before a kernel's source.
#pragma once

#include "language.h"

#define __CUDACC__

inline size_t __cvta_generic_to_shared(const void* pointer) { return sim::shared_address(pointer); }

inline void __syncwarp(unsigned mask = ~0u, sim::Where where = sim::here()) {
  sim::sync_warp(mask, where);
}

#define SIM_SHUFFLE(name, source)                                                            \
  template <class T>                                                                         \
  T name(unsigned mask, T value, unsigned by, int width = 32, sim::Where at = sim::here()) { \
    const unsigned own = sim::lane() % width;                                                \
    return sim::shuffle_in_part(mask, value, source, width, at);                             \
  }
SIM_SHUFFLE(__shfl_sync, by % width)
SIM_SHUFFLE(__shfl_down_sync, own + by)
SIM_SHUFFLE(__shfl_up_sync, own - by)
SIM_SHUFFLE(__shfl_xor_sync, own ^ by)

#define SIM_FOLD(name, result)                                                         \
  template <class T>                                                                   \
  T name(unsigned mask, T value, sim::Where where = sim::here()) {                     \
    const auto combine = [](sim::Word a, sim::Word b) -> sim::Word { return result; }; \
    return sim::fold(mask, value, combine, where);                                     \
  }
SIM_FOLD(__reduce_add_sync, a + b)
SIM_FOLD(__reduce_or_sync, a | b)
SIM_FOLD(__reduce_min_sync, T(a) < T(b) ? a : b)
SIM_FOLD(__reduce_max_sync, T(a) < T(b) ? b : a)

inline unsigned __ballot_sync(unsigned mask, bool vote, sim::Where where = sim::here()) {
  return __reduce_or_sync(mask, unsigned(vote) << sim::lane(), where);
}
inline int __any_sync(unsigned mask, bool vote, sim::Where where = sim::here()) {
  return __ballot_sync(mask, vote, where) != 0;
}
inline int __all_sync(unsigned mask, bool vote, sim::Where where = sim::here()) {
  return __ballot_sync(mask, !vote, where) == 0;
}
