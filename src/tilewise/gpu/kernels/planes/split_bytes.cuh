// Integers as planes of bytes.
//
// The first launch writes the lowest plane and finds the range. The second writes the planes above
// it that the range calls for, which for most arrays is none.
#pragma once

#include "prepass.cuh"

namespace tw {

TW_DEVICE void clear_ranges(const PrepassArguments& arguments) {
  if (threadIdx.x < 2 && arguments.sides[threadIdx.x].bytes.range) {
    *arguments.sides[threadIdx.x].bytes.range = {};
  }
}

// Most threads bring nothing new, and a look is far cheaper than an atomic.
TW_DEVICE void merge_bits(u64* target, u64 bits) {
  if (bits & ~*(volatile u64*)target) atomicOr(target, bits);
}

// T is u32 or u64. Its top bit counts as a sign, which changes nothing modulo its size.
template <class T>
TW_DEVICE void split_bytes(const PrepassArguments& arguments) {
  constexpr int kGroup = sizeof(T);
  __shared__ Range block_range;

  for (u32 turn = blockIdx.x; turn < task_count(arguments); turn += gridDim.x) {
    const Task task = task_at(arguments, turn);
    const Side& side = task.side;
    const int first = arguments.second, end = arguments.second ? side.bytes.count() : 1;
    if (first == end) continue;
    if (threadIdx.x == 0) block_range = {};

    T magnitudes = 0, signs = 0;
    TileWalk<T, kGroup>::run(arguments, task, [&](int, int row, i64 k, T(&values)[kGroup]) {
#pragma unroll
      for (int i = 0; i < kGroup; ++i) {
        const T sign = T(0) - (values[i] >> (8 * sizeof(T) - 1));
        magnitudes |= values[i] ^ sign;
        signs |= sign;
      }
      char* target = plane_row(task, row);
      if (!target) return;
#pragma unroll 1
      for (int plane = first; plane < end; ++plane) {
        Vector<u32, kGroup / 4> words = {};
#pragma unroll
        for (int i = 0; i < kGroup; ++i) {
          words.at[i / 4] |= u32(u8(values[i] >> 8 * plane)) << i % 4 * 8;
        }
        *(Vector<u32, kGroup / 4>*)(target + plane * side.plane_size + k) = words;
      }
    });

    if (arguments.second || !side.bytes.range) continue;
    merge_bits(&block_range.magnitudes, magnitudes);
    merge_bits(&block_range.negative, signs & 1);
    __syncthreads();
    if (threadIdx.x == 0) {
      merge_bits(&side.bytes.range->magnitudes, block_range.magnitudes);
      merge_bits(&side.bytes.range->negative, block_range.negative);
    }
  }
}

}  // namespace tw
