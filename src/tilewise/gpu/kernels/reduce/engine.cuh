// The course of every reduction: partial sums, their merging, and the finish.
//
//   1. The reduced axes are `runs` of one axis, `along`. The bits of a thread's index are dealt to
//      three roles, in the order of memory: which output, which runs, and which places along them.
//   2. Each thread adds up its share. A Reader (readers.cuh) says how it loads.
//   3. The threads that share an output merge their sums in a fixed tree.
//   4. One of them stores the result. Or, where several blocks share an output, each stores the sum
//      of its `slice`, and a second launch reads those as its terms.
//
// Each element is read once, and no order depends on timing.
#pragma once

#include "loops.cuh"
#include "terms.cuh"

namespace tw {

// Some neighbouring bits of the thread's index.
struct Role {
  i32 shift, bits;

  TW_DEVICE int index() const { return threadIdx.x >> shift & (count() - 1); }
  TW_DEVICE int count() const { return 1 << bits; }
};

struct ReduceArguments {
  const char *x, *y;
  char* out;
  Encoding x_encoding, y_encoding;
  Type result;
  Term term;
  bool root;
  bool partial;  // `out` gets sums as they are, those of slice i at i · slice_stride.
  Role output_role, run_role, along_role;
  u32 tiles, run_slices, along_slices;
  i32 kept_loops, all_loops;  // `loops` has the kept axes, then those of the runs.
  i64 outputs, runs, slice_stride;
  i64 neighbour_stride;  // In `out`, between the outputs that one vector of columns feeds.
  Loop along;
  Loop loops[kMostLoops];
};

// A thread's part in one loop: first, first + step, ...
struct Share {
  i64 first, step;

  TW_DEVICE Share(Role role, u32 slice, u32 slices)
      : first(i64(slice) * role.count() + role.index()), step(i64(slices) * role.count()) {}
};

template <class Sum>
TW_DEVICE Sum shuffled_down(const Sum& sum, int distance) {
  struct Words {
    u64 at[sizeof(Sum) / 8];
  } words = bit_cast<Words>(sum);
#pragma unroll
  for (u64& word : words.at) {
#ifdef __HIPCC__
    word = __shfl_down(word, distance);
#else
    word = __shfl_down_sync(~0u, word, distance);
#endif
  }
  return bit_cast<Sum>(words);
}

// Threads whose indices differ only in the bits of `team` merge into the first of them.
template <class Sum, int N>
TW_DEVICE void merge_team(Sum (&sums)[N], u32 team) {
  __shared__ Sum exchange[N][kReduceThreads / 2];
#pragma unroll 1
  for (u32 done = 0; done != team;) {
    const u32 bit = 1u << (31 - __clz(team ^ done));
    done |= bit;
    const bool receives = (threadIdx.x & done) == 0, across_warps = bit >= warpSize;
    const u32 pair = (threadIdx.x >> 1 & (0 - bit)) | (threadIdx.x & (bit - 1));
    if (across_warps) {
      __syncthreads();  // The round before has been read.
#pragma unroll
      for (int i = 0; i < N; ++i) {
        if ((threadIdx.x & done) == bit) exchange[i][pair] = sums[i];
      }
      __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < N; ++i) {
      Sum other = across_warps ? Sum{} : shuffled_down(sums[i], bit);
      if (across_warps && receives) other = exchange[i][pair];
      if (receives) merge(sums[i], other);
    }
  }
}

template <class Sum>
TW_DEVICE auto value_of(const Sum& sum, const ReduceArguments& arguments) {
  return total(sum, arguments.root);
}

template <class Sum>
TW_DEVICE Complex<double> value_of(const Parts<Sum>& sum, const ReduceArguments& arguments) {
  return {value_of(sum.at[0], arguments), value_of(sum.at[1], arguments)};
}

// What a kind of sum needs beyond adding and merging. exact.cuh has the one special case.
template <class Sum>
struct Lifecycle {
  static TW_DEVICE Sum start(const ReduceArguments&) { return {}; }
  static TW_DEVICE void settle(Sum&, bool /* leads */) {}
  static TW_DEVICE void store_partial(const Sum& sum, char* address) { *(Sum*)address = sum; }
};

template <class Sum, int N, class Address, class Present>
TW_DEVICE void finish(const Sum (&sums)[N], const ReduceArguments& arguments, Address address,
                      Present present) {
  if (arguments.partial) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (present(i)) Lifecycle<Sum>::store_partial(sums[i], address(i));
    }
    return;
  }
  if constexpr (kSame<Sum, Integer>) {
    if (arguments.result < Type::kFloat16) return store(sums, arguments.result, address, present);
  }
  decltype(value_of(sums[0], arguments)) values[N];
#pragma unroll
  for (int i = 0; i < N; ++i) values[i] = value_of(sums[i], arguments);
  store(values, arguments.result, address, present);
}

// A thread has Reader::kPlaces places among the outputs, each with Reader::kNeighbours outputs.
// `extra` is for a kind of sum that has a `finish` of its own.
template <class Sum, class Reader, class... Extra>
TW_DEVICE void reduce(const ReduceArguments& arguments, const Extra&... extra) {
  constexpr int kPlaces = Reader::kPlaces, kNeighbours = Reader::kNeighbours;
  const Role role = arguments.output_role;
  u32 slice = 0, run_slice = 0;
  if (blockIdx.x >=
      arguments.tiles) {  // Short-lived blocks have no slices, and skip the divisions.
    slice = blockIdx.x / arguments.tiles;
    run_slice = slice / arguments.along_slices;
  }
  const u32 tile = blockIdx.x - slice * arguments.tiles;
  const u32 along_slice = slice - run_slice * arguments.along_slices;
  const i64 first_output = i64(tile) * kPlaces * role.count() + role.index();
  const int outputs_left = smaller<i64>(arguments.outputs - first_output, kPlaces * kReduceThreads);
  const auto present = [&](int place) { return place * role.count() < outputs_left; };
  Steps starts[kPlaces];
  const auto locate_outputs = [&] {
    // An absent place repeats the first, which spares the Reader a test.
    const auto distance = [&](int place) { return present(place) ? place * role.count() : 0; };
    if (kPlaces > 1 && arguments.kept_loops == 1) {
      const Steps &stride = arguments.loops[0].stride, first = advanced({}, stride, first_output);
#pragma unroll
      for (int at = 0; at < kPlaces; ++at) starts[at] = advanced(first, stride, u32(distance(at)));
      return;
    }
#pragma unroll
    for (int at = 0; at < kPlaces; ++at) {
      starts[at] = locate(arguments.loops, 0, arguments.kept_loops, first_output + distance(at));
    }
  };

  Sum sums[kPlaces * kNeighbours];
#pragma unroll
  for (Sum& sum : sums) sum = Lifecycle<Sum>::start(arguments);
  locate_outputs();

  const Share runs(arguments.run_role, run_slice, arguments.run_slices);
  const Share along(arguments.along_role, along_slice, arguments.along_slices);
  for (i64 run = runs.first; run < arguments.runs && present(0); run += runs.step) {
    const Steps at = locate(arguments.loops, arguments.kept_loops, arguments.all_loops, run);
    Reader::add_run(sums, arguments, arguments.x + at.x, arguments.y + at.y, starts, along);
  }

  const u32 team = (kReduceThreads - 1) ^ ((role.count() - 1) << role.shift);
  const bool leads = (threadIdx.x & team) == 0 && present(0);
  merge_team(sums, team);
  Lifecycle<Sum>::settle(sums[0], leads);
  if (!leads) return;
  char* out = arguments.out + slice * arguments.slice_stride;
  locate_outputs();  // Again, which is cheaper than holding them in registers through the loop.
  const auto address = [&](int i) {
    return out + starts[i / kNeighbours].out + i % kNeighbours * arguments.neighbour_stride;
  };
  finish(sums, arguments, address, [&](int i) { return present(i / kNeighbours); }, extra...);
}

}  // namespace tw
