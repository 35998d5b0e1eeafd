// What CUDA C++ and HIP both add to C++. translation.py deals with what a macro cannot.
#pragma once

#include "interface.h"
#include "mathematics.h"

#define __device__
#define __host__
#define __global__ __attribute__((externally_visible))
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __grid_constant__ __grid_constant__

#define threadIdx sim::thread_index
#define blockIdx sim::block_index
#define blockDim sim::block_size
#define gridDim sim::grid_size
#define warpSize sim::warp_size

inline void __syncthreads(sim::Where where = sim::here()) { sim::sync_block(false, where); }
inline int __syncthreads_or(int vote, sim::Where where = sim::here()) {
  return sim::sync_block(vote, where) != 0;
}
inline int __syncthreads_and(int vote, sim::Where where = sim::here()) {
  return sim::sync_block(!vote, where) == 0;
}

// One thread runs at a time, so all see memory alike, and every update is atomic.
inline void __threadfence() {}
inline void __threadfence_block() {}

#define SIM_ATOMIC(name, result)       \
  template <class T>                   \
  T name(T* target, decltype(T()) x) { \
    const T old = *target;             \
    *target = result;                  \
    return old;                        \
  }
SIM_ATOMIC(atomicAdd, old + x)
SIM_ATOMIC(atomicMax, old < x ? x : old)
SIM_ATOMIC(atomicMin, x < old ? x : old)
SIM_ATOMIC(atomicOr, old | x)
SIM_ATOMIC(atomicAnd, old bitand x)
SIM_ATOMIC(atomicExch, x)

template <class T>
T atomicCAS(T* target, decltype(T()) expected, decltype(T()) x, sim::Where where = sim::here()) {
  const T old = *target;
  old == expected ? void(*target = x) : sim::poll(target, old, where);
  return old;
}

template <class T>
T __ldg(const T* address) {
  return *address;
}

namespace sim {

inline unsigned lane() { return thread_index.x & (warp_size - 1); }

// A warp is cut into parts of `width` lanes. A lane with no source in its part keeps its value.
template <class T>
T shuffle_in_part(Word mask, T value, unsigned source, unsigned width, Where where) {
  const unsigned from = source < width ? (lane() & -width) + source : lane();
  return from_word<T>(shuffle(mask, to_word(value), from, where));
}

}  // namespace sim
