// Loads for the pre-passes that may meet a tensor in place of a matrix.
//
// They take the modes of both operands, or null in a kernel that meets only matrices. One that
// meets either gets a count of no modes for two matrices.
#pragma once

#include "../product/modes.cuh"

namespace tw {

// Of the indices first, first + step, and so on. Each mode is fetched once for all of them.
template <int N>
TW_DEVICE void find_offsets(i64 (&offsets)[N], const Modes& modes, u32 first, u32 step) {
  u32 indices[N];
#pragma unroll
  for (int i = 0; i < N; ++i) indices[i] = first + i * step, offsets[i] = 0;
#pragma unroll 1
  for (int level = 0; level < modes.count; ++level) {
    const Mode mode = modes.at[level];
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const u32 outer = mode.size.into(indices[i]);
      offsets[i] += (indices[i] - outer * mode.size.value) * mode.stride;
      indices[i] = outer;
    }
  }
}

// A plan gathers a tensor whose elements are unaligned or have the other byte order.
template <class T, int N, class Address, class Present>
TW_DEVICE void load_of_tensor(T (&values)[N], Encoding encoding, Address address, Present present) {
  encoding.swapped = encoding.unaligned = false;
  load(values, encoding, address, present);
}

}  // namespace tw
