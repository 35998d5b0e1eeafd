// How the portable product reads an operand.
#pragma once

#include "operand.cuh"

namespace tw {

// Values move in runs of 16 bytes.
template <class T>
constexpr int kRun = 16 / sizeof(T);
template <class T>
using Run = Vector<T, kRun<T>>;

// Carries the slices of one operand's tile from device memory, through registers, to shared memory.
template <class T, int kRows, int kDepth, int kThreads>
struct SliceLoader {
  static constexpr int kRuns = kRows * kDepth / kRun<T> / kThreads;
  static_assert(kRuns * kThreads * kRun<T> == kRows * kDepth && kDepth % (2 * kRun<T>) == 0);
  static_assert(kRuns > 0 && kThreads % (kRows / kRun<T>) == 0);

  // [k][row]. The padding spreads transposing stores over the banks.
  using Slice = T[kDepth][kRows + kRun<T>];

  struct Place {
    int row, k;
  };

  const Operand& operand;
  const char* origin;
  int rows;
  const char* runs[kRuns];
  T values[kRuns * kRun<T>];

  // Along k, two neighbouring threads cover one 32-byte sector.
  template <bool kAlongK>
  static TW_DEVICE Place place(int run) {
    const u32 index = threadIdx.x + run * kThreads;
    if (kAlongK)
      return {int(index / 2 % kRows), int((index % 2 + index / 2 / kRows * 2) * kRun<T>)};
    return {int(index % (kRows / kRun<T>)*kRun<T>), int(index / (kRows / kRun<T>))};
  }

  TW_DEVICE Place place_of_value(int i) const {
    const Place along = place<true>(i / kRun<T>), across = place<false>(i / kRun<T>);
    return operand.k_is_inner ? Place{along.row, along.k + i % kRun<T>}
                              : Place{across.row + i % kRun<T>, across.k};
  }

  TW_DEVICE SliceLoader(const Operand& operand, i64 offset, i64 first_row, i64 all_rows)
      : operand(operand),
        origin(operand.data + offset + first_row * operand.row_stride),
        rows(smaller<i64>(kRows, all_rows - first_row)) {
#pragma unroll
    for (int run = 0; run < kRuns; ++run) runs[run] = address(run * kRun<T>);
  }

  TW_DEVICE const char* address(int i) const {
    const Place at = place_of_value(i);
    return origin + at.row * operand.row_stride + at.k * operand.k_stride;
  }

  TW_DEVICE bool has_whole_runs() const { return operand.vectorized && rows == kRows; }

  TW_DEVICE void fetch_whole_runs() {
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      const Run<T> loaded = *(const Run<T>*)runs[run];
#pragma unroll
      for (int i = 0; i < kRun<T>; ++i) values[run * kRun<T> + i] = loaded.at[i];
      runs[run] += kDepth * operand.k_stride;
    }
  }

  TW_DEVICE void fetch(i64 k, int depth) {
    load(
        values, operand.encoding, [&](int i) { return address(i) + k * operand.k_stride; },
        [&](int i) { return place_of_value(i).row < rows && place_of_value(i).k < depth; });
  }

  TW_DEVICE void deposit(Slice& shared) const {
    if (operand.k_is_inner) {
#pragma unroll
      for (int i = 0; i < kRuns * kRun<T>; ++i) {
        const Place at = place<true>(i / kRun<T>);
        shared[at.k + i % kRun<T>][at.row] = values[i];
      }
    } else {
#pragma unroll
      for (int run = 0; run < kRuns; ++run) {
        const Place at = place<false>(run);
        *(Run<T>*)&shared[at.k][at.row] = run_of_values(run);
      }
    }
  }

  TW_DEVICE Run<T> run_of_values(int run) const {
    Run<T> gathered;
#pragma unroll
    for (int i = 0; i < kRun<T>; ++i) gathered.at[i] = values[run * kRun<T> + i];
    return gathered;
  }
};

}  // namespace tw
