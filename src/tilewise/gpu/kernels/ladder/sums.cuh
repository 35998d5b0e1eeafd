// The two lower rungs of the reductions. A block takes one output, or a slice of one: each thread
// adds up every 256th term, and the rungs differ in how the threads then merge their sums.
#pragma once

#include "../reduce/exact.cuh"

namespace tw {

// `blocks`: a tree in shared memory. In each round, half of the threads hand their sums to the
// rest.
struct SharedTree {
  template <class Sum>
  static TW_DEVICE void merge_into_first(Sum& sum) {
    __shared__ Sum cells[kReduceThreads / 2];
#pragma unroll 1
    for (u32 half = kReduceThreads / 2; half > 0; half /= 2) {
      if (threadIdx.x >= half && threadIdx.x < 2 * half) cells[threadIdx.x - half] = sum;
      __syncthreads();
      if (threadIdx.x < half) merge(sum, cells[threadIdx.x]);
      __syncthreads();
    }
  }
};

// `warps`: the lanes of a warp read each other's registers, which takes no memory and no barrier.
// Only one sum for each warp passes through shared memory.
struct Shuffles {
  template <class Sum>
  static TW_DEVICE void merge_lanes(Sum& sum, int lanes) {
#pragma unroll 1
    for (u32 half = lanes / 2; half > 0; half /= 2) {
      const Sum other = shuffled_down(sum, half);
      if (threadIdx.x % warpSize < half) merge(sum, other);
    }
  }

  template <class Sum>
  static TW_DEVICE void merge_into_first(Sum& sum) {
    constexpr int kNarrowestWarp = 32;
    __shared__ Sum cells[kReduceThreads / kNarrowestWarp];
    const u32 warps = kReduceThreads / warpSize;
    merge_lanes(sum, warpSize);
    if (threadIdx.x % warpSize == 0) cells[threadIdx.x / warpSize] = sum;
    __syncthreads();
    if (threadIdx.x < warps) sum = cells[threadIdx.x];
    if (threadIdx.x < warpSize) merge_lanes(sum, warps);
  }
};

template <class Merger, class Sum, class Reader>
TW_DEVICE void add_up_in_blocks(const ReduceArguments& arguments) {
  const u32 slices = arguments.run_slices * arguments.along_slices;
#pragma unroll 1
  for (i64 task = blockIdx.x; task < arguments.outputs * slices; task += gridDim.x) {
    const i64 output = slices == 1 ? task : u32(task) / slices;
    const u32 slice = task - output * slices;
    const Steps start[] = {locate(arguments.loops, 0, arguments.kept_loops, output)};
    const Share runs(arguments.run_role, slice / arguments.along_slices, arguments.run_slices);
    const Share along(arguments.along_role, slice % arguments.along_slices, arguments.along_slices);

    Sum sum[] = {Lifecycle<Sum>::start(arguments)};
#pragma unroll 1
    for (i64 run = runs.first; run < arguments.runs; run += runs.step) {
      const Steps at = locate(arguments.loops, arguments.kept_loops, arguments.all_loops, run);
      Reader::add_run(sum, arguments, arguments.x + at.x, arguments.y + at.y, start, along);
    }
    Merger::merge_into_first(sum[0]);
    Lifecycle<Sum>::settle(sum[0], threadIdx.x == 0);

    char* out = arguments.out + start[0].out + slice * arguments.slice_stride;
    if (threadIdx.x == 0)
      finish(sum, arguments, [&](int) { return out; }, [](int) { return true; });
    __syncthreads();  // The next task reuses the shared memory.
  }
}

struct SumArguments {
  ReduceArguments reduce;
  i32 family;  // Which case of one of the two functions below.
};

template <class Merger>
TW_DEVICE void rounding_sum(const SumArguments& arguments) {
  using Reals = Scattered<double, 8>;
  switch (arguments.family) {
    case 0:
      return add_up_in_blocks<Merger, Integer, Scattered<u64, 8>>(arguments.reduce);
    case 1:
      return add_up_in_blocks<Merger, double, Reals>(arguments.reduce);
    case 2:
      return add_up_in_blocks<Merger, Compensated, Reals>(arguments.reduce);
    case 3:
      return add_up_in_blocks<Merger, Scaled, Reals>(arguments.reduce);
  }
  add_up_in_blocks<Merger, Parts<Compensated>, Scattered<Complex<double>, 4>>(arguments.reduce);
}

template <class Merger>
TW_DEVICE void exact_sum(const SumArguments& arguments) {
  if (arguments.family == 0)
    return add_up_in_blocks<Merger, Expansion, TwoFactors>(arguments.reduce);
  add_up_in_blocks<Merger, Parts<Expansion>, TwoFactors>(arguments.reduce);
}

}  // namespace tw
