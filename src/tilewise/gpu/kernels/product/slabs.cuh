// Ends a product whose k was cut into slabs: adds their sums in a fixed order, and finishes.
#pragma once

#include "epilogue.cuh"
#include "totals.cuh"

namespace tw {

constexpr int kSlabThreads = 256;

struct SlabArguments {
  const char* sums;  // [slab][batch][m][n], with rows padded to whole runs.
  i32 slabs;
  i32 log_runs;  // A block takes this many runs, and spreads its other threads over the slabs.
  Output output;
  Shape shape;
};

template <class T>
TW_DEVICE void add_slabs(const SlabArguments& arguments) {
  constexpr int kRun = 4;
  __shared__ Layers<Total<T>, kSlabThreads * kRun> layers;

  const Shape& shape = arguments.shape;
  const int runs = 1 << arguments.log_runs, layer = threadIdx.x >> arguments.log_runs;
  const u32 index = blockIdx.x * runs + (threadIdx.x & runs - 1);
  Total<T> totals[kRun] = {};
  if (index < shape.tiles) {
#pragma unroll 4
    for (int slab = layer; slab < arguments.slabs; slab += kSlabThreads >> arguments.log_runs) {
      const auto run = ((const Vector<T, kRun>*)arguments.sums)[u64(slab) * shape.tiles + index];
#pragma unroll
      for (int i = 0; i < kRun; ++i) totals[i].add(run.at[i]);
    }
  }
#pragma unroll
  for (int i = 0; i < kRun; ++i) layers[threadIdx.x * kRun + i] = totals[i];
  layers.fold(runs * kRun);

  if (layer > 0 || index >= shape.tiles) return;
  T sums[kRun];
#pragma unroll
  for (int i = 0; i < kRun; ++i) sums[i] = layers[threadIdx.x * kRun + i].value();
  finish_run(sums, arguments.output, shape, locate<1>(shape, index, 1, kRun));
}

}  // namespace tw
