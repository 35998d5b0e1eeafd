// Ends a product in split-K: adds the sums of the parts in a fixed order, and finishes.
#pragma once

#include "layered_runs.cuh"

namespace tw {

struct SplitKArguments {
  const char* sums;  // [part][batch][m][n], with rows padded to whole runs.
  i32 k_parts;
  i32 log_runs;  // A block takes this many runs, and spreads its other threads over the parts.
  Output output;
  Shape shape;
};

template <class T>
TW_DEVICE void merge_split_k(const SplitKArguments& arguments) {
  constexpr int kRun = LayeredRuns::kRun;
  const Shape& shape = arguments.shape;
  const LayeredRuns block(arguments.log_runs, shape);
  Total<T> totals[kRun] = {};
#pragma unroll 4
  for (int part = block.layer; block.inside && part < arguments.k_parts; part += block.layers()) {
    const auto run =
        ((const Vector<T, kRun>*)arguments.sums)[u64(part) * shape.tiles + block.index];
#pragma unroll
    for (int i = 0; i < kRun; ++i) totals[i].add(run.at[i]);
  }
  T sums[kRun];
  block.add_up(totals, sums);
  if (block.stores())
    finish_run(sums, arguments.output, shape, locate<Order::kRows>(shape, block.index, 1, kRun));
}

}  // namespace tw
