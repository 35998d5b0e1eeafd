// A block that takes a few runs of the result, and spreads its other threads over the terms.
#pragma once

#include "epilogue.cuh"
#include "totals.cuh"

namespace tw {

struct LayeredRuns {
  static constexpr int kRun = 4, kThreads = 256;

  int log_runs, layer;
  u32 index;    // Of the thread's run.
  bool inside;  // Whether that run exists.

  TW_DEVICE LayeredRuns(int log_runs, const Shape& shape)
      : log_runs(log_runs),
        layer(threadIdx.x >> log_runs),
        index((blockIdx.x << log_runs) + (threadIdx.x & (1 << log_runs) - 1)),
        inside(index < shape.tiles) {}

  TW_DEVICE int layers() const { return kThreads >> log_runs; }
  TW_DEVICE bool stores() const { return inside && layer == 0; }

  // All threads call this. Those of the first layer get the sums over all layers.
  template <class T>
  TW_DEVICE void add_up(Total<T> (&totals)[kRun], T (&sums)[kRun]) const {
    __shared__ Layers<Total<T>, kThreads * kRun> cells;
    if (layers() > 1) {
#pragma unroll
      for (int i = 0; i < kRun; ++i) cells[threadIdx.x * kRun + i] = totals[i];
      cells.fold(kRun << log_runs);
#pragma unroll
      for (int i = 0; i < kRun; ++i) totals[i] = cells[threadIdx.x * kRun + i];
    }
#pragma unroll
    for (int i = 0; i < kRun; ++i) sums[i] = totals[i].value();
  }
};

}  // namespace tw
