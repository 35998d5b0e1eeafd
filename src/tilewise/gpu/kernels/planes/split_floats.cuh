// Floats as planes of 16-bit floats.
//
// float32: one launch finds each row's extent. The next scales the row by a power of two and writes
// high = float16(x) and low = float16((x - high) * 2^11), 32 highs and then their 32 lows.
#pragma once

#include "halves.cuh"
#include "prepass.cuh"

namespace tw {

constexpr int kRealsPerStore = 8;
using HalfStore = Vector<u32, kRealsPerStore / 2>;

template <class T>
using FloatWalk = TileWalk<T, kRealsPerStore * sizeof(float) / sizeof(T)>;

// Magnitudes compare as integers, with NaNs on top. Zero less one wraps, and so drops out.
TW_DEVICE Extent no_extent() { return {0, ~0u}; }

TW_DEVICE Extent integer_extent(float limit) {
  return {bit_cast<u32>(limit), bit_cast<u32>(1.0f) - 1};
}

TW_DEVICE Extent merged(Extent a, Extent b) {
  return {larger(a.largest, b.largest), smaller(a.smallest_less_one, b.smallest_less_one),
          a.long_entries + b.long_entries, a.long_negatives + b.long_negatives};
}

// A thread's part of an Extent. The counts share a register, as a chunk is short enough.
struct Tally {
  u32 largest = 0, smallest_less_one = ~0u, counts = 0;

  TW_DEVICE void include(float entry) {
    const u32 bits = bit_cast<u32>(entry), magnitude = bits & 0x7fffffffu;
    largest = larger(largest, magnitude);
    smallest_less_one = smaller(smallest_less_one, magnitude - 1);
    if (bits & 0x1ffff) counts += 0x10000 + (bits >> 31);
  }

  TW_DEVICE Extent extent() const {
    return {largest, smallest_less_one, counts >> 16, counts & 0xffff};
  }
};

TW_DEVICE void merge_atomically(Extent& target, Extent extent) {
  atomicMax(&target.largest, extent.largest);
  atomicMin(&target.smallest_less_one, extent.smallest_less_one);
  atomicAdd(&target.long_entries, extent.long_entries);
  atomicAdd(&target.long_negatives, extent.long_negatives);
}

template <class T>
TW_DEVICE void find_extents(const PrepassArguments& arguments) {
  using Walk = FloatWalk<T>;
  __shared__ Extent band[kPrepassTile];

  const Task task = task_at(arguments, blockIdx.x);
  const float limit = task.side.integer_limit;
  if (threadIdx.x < kPrepassTile) {
    band[threadIdx.x] = limit ? integer_extent(limit) : no_extent();
  }
  if (!limit) {
    Tally own[Walk::kParts];
    Walk::run(arguments, task, [&](int part, int, i64, auto& values) {
#pragma unroll
      for (int i = 0; i < kRealsPerStore; ++i) own[part].include(real_at(values, i));
    });
#pragma unroll
    for (int part = 0; part < Walk::kParts; ++part) {
      merge_atomically(band[Walk::row_of(part)], own[part].extent());
    }
  }
  __syncthreads();
  if (threadIdx.x < kPrepassTile) {
    task.side.extents[u64(task.index) * kPrepassTile + threadIdx.x] = band[threadIdx.x];
  }
}

TW_DEVICE float power_of_two(int exponent) { return bit_cast<float>(u32(exponent + 127) << 23); }

// Divided by 2 to this power, the largest entry lies in [2^14, 2^15), unless it is next to zero.
TW_DEVICE int scale_exponent(Extent row) { return larger(int(row.largest >> 23) - 127 - 14, -126); }

// Zeros and short entries, such as 1 and -1, add up without loss, so a row loses less the fewer
// long ones it has. Terms of one sign lose more, as each is cut in the direction of the sum.
TW_DEVICE float expected_loss(Extent row, float length, Losses losses) {
  const float per_entry = __fdividef(1, length), density = row.long_entries * per_entry;
  const float balance = density - 2 * (row.long_negatives * per_entry);
  const float weighted = losses.mixed_signs * density +
                         (losses.one_sign - losses.mixed_signs) * balance * balance * density;
  return __fdividef(1.1f * weighted, density + 0.1f);
}

template <class T>
TW_DEVICE RowScale row_scale(const PrepassArguments& arguments, Extent row) {
  if (row.largest == 0) return {1.0f, -infinity()};
  if (row.largest >= bit_cast<u32>(infinity())) return {infinity(), 0.0f};
  const int exponent = scale_exponent(row);
  const float smallest = bit_cast<float>(row.smallest_less_one + 1) * power_of_two(-exponent);
  const float length = int(arguments.k) * int(sizeof(T) / sizeof(float));
  return {power_of_two(exponent), smallest < 0x1p-14f ? arguments.floor : 0.0f,
          expected_loss(row, length, arguments.losses) * kLowScale};
}

TW_DEVICE void store_split(char* row, i64 k, const float (&reals)[kRealsPerStore], bool with_low) {
  HalfStore high, low;
#pragma unroll
  for (int i = 0; i < kRealsPerStore; i += 2) {
    const u32 pair = high.at[i / 2] = round_pair<Half>(reals[i], reals[i + 1]);
    low.at[i / 2] = round_pair<Half>((reals[i] - widen(Half{u16(pair)})) * kLowScale,
                                     (reals[i + 1] - widen(Half{u16(pair >> 16)})) * kLowScale);
  }
  if (with_low) {
    char* target = row + (k & ~31ll) * 4 + (k & 31) * 2;
    *(HalfStore*)target = high;
    *(HalfStore*)(target + 64) = low;
  } else {
    *(HalfStore*)(row + 2 * k) = high;
  }
}

// The group of a row from term k on, of which scaled(i) gives the reals.
template <class T, class Scaled>
TW_DEVICE void store_scaled(const PrepassArguments& arguments, const Side& side, char* row, i64 k,
                            Scaled scaled) {
  float reals[kRealsPerStore];
#pragma unroll
  for (int i = 0; i < kRealsPerStore; ++i) reals[i] = scaled(i);
  for_each_real_row<T>(side, row, reals, [&](char* real_row, const auto& row_reals) {
    store_split(real_row, kIsComplex<T> ? 2 * k : k, row_reals, arguments.second);
  });
}

template <class T>
TW_DEVICE void split_floats(const PrepassArguments& arguments) {
  constexpr int kLines = kPrepassThreads / kPrepassTile;
  __shared__ Extent parts[kLines][kPrepassTile];
  __shared__ float multipliers[kPrepassTile];

  // Backwards, to begin with what the last launch left in the L2 cache.
  const Task task = task_at(arguments, gridDim.x - 1 - blockIdx.x);
  const Side& side = task.side;
  const int own_row = threadIdx.x % kPrepassTile, line = threadIdx.x / kPrepassTile;
  const Extent* found = side.extents + u64(task.index - task.chunk) * kPrepassTile + own_row;
  Extent extent = no_extent();

#pragma unroll 4
  for (u32 chunk = line; chunk < arguments.chunks; chunk += kLines) {
    extent = merged(extent, found[chunk * kPrepassTile]);
  }
  parts[line][own_row] = extent;
  __syncthreads();
  if (line == 0) {
#pragma unroll
    for (int other = 1; other < kLines; ++other) extent = merged(extent, parts[other][own_row]);

    multipliers[own_row] = power_of_two(-scale_exponent(extent));
    if (task.chunk == 0) {
      const u64 at = u64(task.index / arguments.chunks) * kPrepassTile + own_row;
      side.scales[at] = row_scale<T>(arguments, extent);
    }
  }

  FloatWalk<T>::run(arguments, task, [&](int, int row, i64 k, auto& values) {
    if (char* target = plane_row(task, row)) {
      store_scaled<T>(arguments, side, target, k,
                      [&](int i) { return real_at(values, i) * multipliers[row]; });
    }
  });
}

}  // namespace tw
