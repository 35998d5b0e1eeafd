// One plane of the values themselves, for an operand whose type or strides tensor cores cannot
// take.
#pragma once

#include "halves.cuh"
#include "prepass.cuh"

namespace tw {

// Narrow holds the values exactly.
template <class Narrow>
TW_DEVICE void copy_halves(const PrepassArguments& arguments) {
  constexpr int kGroup = 8;
  const Task task = task_at(arguments, blockIdx.x);
  TileWalk<float, kGroup>::run(arguments, task, [&](int, int row, i64 k, auto& values) {
    Vector<u32, kGroup / 2> halves;
#pragma unroll
    for (int i = 0; i < kGroup; i += 2) {
      halves.at[i / 2] = round_pair<Narrow>(values[i], values[i + 1]);
    }
    if (char* target = plane_row(task, row)) *(decltype(halves)*)(target + 2 * k) = halves;
  });
}

// For codes of 8 bits.
TW_DEVICE void copy_bytes(const PrepassArguments& arguments) {
  constexpr int kGroup = 16;
  const Task task = task_at(arguments, blockIdx.x);
  TileWalk<u32, kGroup>::run(arguments, task, [&](int, int row, i64 k, auto& values) {
    Vector<u32, kGroup / 4> bytes = {};
#pragma unroll
    for (int i = 0; i < kGroup; ++i) bytes.at[i / 4] |= values[i] << i % 4 * 8;
    if (char* target = plane_row(task, row)) *(decltype(bytes)*)(target + k) = bytes;
  });
}

}  // namespace tw
