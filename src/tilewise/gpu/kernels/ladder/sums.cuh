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

// A thread's loop over plain values, eight at a time. All else takes the engine's general reader.
struct EveryNth {
  template <class Sum>
  static TW_DEVICE void add_run(Sum (&sum)[1], const ReduceArguments& arguments, const char* x,
                                const char* y, const Steps (&start)[1], Share along) {
    const Encoding encoding = arguments.x_encoding;
    if (arguments.term != Term::value || encoding.swapped || encoding.unaligned ||
        encoding.negated) {
      return Scattered<Sum, 1>::add_run(sum, arguments, x, y, start, along);
    }
    const i64 step = along.step * arguments.along.stride.x;
    x += start[0].x + along.first * arguments.along.stride.x;
    with_type(encoding.type, [&](auto stored) {
      using S = decltype(stored);
      if constexpr (kLoadable<Sum, S>) {
#pragma unroll 1
        for (i64 left = arguments.along.size - along.first; left > 0;) {
          S values[8];
#pragma unroll
          for (int i = 0; i < 8; ++i, x += step, left -= along.step)
            values[i] = left > 0 ? *(const S*)x : S{};
#pragma unroll
          for (const S value : values) sum[0] += convert<Sum>(value);
        }
      }
    });
  }
};

template <class Merger, class Sum, class Reader>
TW_DEVICE void add_up_in_blocks(const ReduceArguments& arguments) {
  const u32 slices = arguments.run_slices * arguments.along_slices, slice = blockIdx.x % slices;
  const Share runs(arguments.run_role, slice / arguments.along_slices, arguments.run_slices);
  const Share along(arguments.along_role, slice % arguments.along_slices, arguments.along_slices);
  const auto locate_output = [&](i64 output) {
    return locate(arguments.loops, 0, arguments.kept_loops, output);
  };

#pragma unroll 1
  for (i64 output = blockIdx.x / slices; output < arguments.outputs; output += gridDim.x) {
    const Steps start[] = {locate_output(output)};
    Sum sum[] = {Lifecycle<Sum>::start(arguments)};
#pragma unroll 1
    for (i64 run = runs.first; run < arguments.runs; run += runs.step) {
      const Steps at = locate(arguments.loops, arguments.kept_loops, arguments.all_loops, run);
      Reader::add_run(sum, arguments, arguments.x + at.x, arguments.y + at.y, start, along);
    }
    Merger::merge_into_first(sum[0]);
    Lifecycle<Sum>::settle(sum[0], threadIdx.x == 0);

    if (threadIdx.x == 0) {
      char* out = arguments.out + locate_output(output).out + slice * arguments.slice_stride;
      finish(sum, arguments, [&](int) { return out; }, [](int) { return true; });
    }
    __syncthreads();  // The next output, if a grid could not hold them all, reuses shared memory.
  }
}

// The kinds of sum share three kernels, by the registers that they need.
struct SumArguments {
  ReduceArguments reduce;
  i32 case_number;
};

template <class Merger>
TW_DEVICE void plain_sum(const SumArguments& arguments) {
  switch (arguments.case_number) {
    case 0:
      return add_up_in_blocks<Merger, Integer, EveryNth>(arguments.reduce);
    case 1:
      return add_up_in_blocks<Merger, double, EveryNth>(arguments.reduce);
  }
}

template <class Merger>
TW_DEVICE void compensated_sum(const SumArguments& arguments) {
  using Reals = Scattered<double, 8>;
  using Pairs = Scattered<Complex<double>, 4>;
  switch (arguments.case_number) {
    case 0:
      return add_up_in_blocks<Merger, Compensated, Reals>(arguments.reduce);
    case 1:
      return add_up_in_blocks<Merger, Scaled, Reals>(arguments.reduce);
    case 2:
      return add_up_in_blocks<Merger, Parts<Compensated>, Pairs>(arguments.reduce);
  }
}

template <class Merger>
TW_DEVICE void exact_sum(const SumArguments& arguments) {
  switch (arguments.case_number) {
    case 0:
      return add_up_in_blocks<Merger, Expansion, TwoFactors>(arguments.reduce);
    case 1:
      return add_up_in_blocks<Merger, Parts<Expansion>, TwoFactors>(arguments.reduce);
  }
}

}  // namespace tw
