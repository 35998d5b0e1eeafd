// Products of integers by residues: the passes before and after the int8 products. The results are
// modulo q, as core/residues.py has them, or modulo 2^64 if q is 0.
#pragma once

#include "../product/epilogue.cuh"
#include "crt.cuh"

namespace tw {

constexpr int kMostIntegerPairs = 10;

struct ChooseResiduesArguments {
  BytePlanes a, b;
  i32 result_bytes;
  float break_even;  // The products of byte planes that take as long as residues do.
  u8* chosen;
};

struct SplitResiduesArguments {
  Moduli moduli;
  u64 modulus;
  const u8* chosen;  // Null if there is no other way.
  PrepassArguments prepass;
};

struct RebuildArguments {
  PlanesOfSums sums;
  const Reducer* reducers;  // Null if the sums are residues already.
  u64 modulus;
  const u8* chosen;
  Divisor small_modulus;  // Zero from 2^31 on.
  i32 moduli_count;       // With none, the one plane holds the true sums.
  bool in_chunks;  // Then also: the results are bytes in whole, aligned chunks, with no addend.
  // Four limbs of each, modulo q; and then that as a share of q.
  Weights total, weights[kMostIntegerPairs];
  Output addend, output;  // With a q, the first says where the addend is, and the second has none.
  Shape shape;
};

// Runs when the ranges are known. Clearing them leaves no upper byte planes to write.
TW_DEVICE void choose_residues(const ChooseResiduesArguments& arguments) {
  if (threadIdx.x != 0) return;
  const int a_count = arguments.a.count(), b_count = arguments.b.count();
  int pairs = 0;
  for (int i = 0; i < a_count; ++i) pairs += smaller(b_count, arguments.result_bytes - i);
  if (!(*arguments.chosen = pairs > arguments.break_even)) return;
  if (arguments.a.range) *arguments.a.range = {};
  if (arguments.b.range) *arguments.b.range = {};
}

// Out of line, as most operands are reduced already.
__device__ __noinline__ u64 remainder_of(u64 value, bool is_negative, u64 q) {
  const u64 rest = (is_negative ? ~value : value) % q;
  return is_negative ? q - 1 - rest : rest;
}

// Into [0, q).
TW_DEVICE u64 reduced(u64 value, bool has_sign, u64 q) {
  const bool is_negative = has_sign && i64(value) < 0;
  const u64 raised = value + (is_negative ? q : 0);
  return raised < q ? raised : remainder_of(value, is_negative, q);
}

TW_DEVICE void split_residues(const SplitResiduesArguments& arguments) {
  if (arguments.chosen && !*arguments.chosen) return;
  arguments.moduli.publish();
  const PrepassArguments& prepass = arguments.prepass;
  const u64 q = arguments.modulus;
  const int row = threadIdx.x / kRowLanes;
#pragma unroll 1
  for (u32 turn = blockIdx.x; turn < task_count(prepass); turn += gridDim.x) {
    const Task task = task_at<kBandRows>(prepass, turn);
    const Side& side = task.side;
    char* target = plane_row(task, row);
    if (!target) continue;
    walk_row<u64>(prepass, nullptr, task, row, threadIdx.x % kRowLanes,
                  [&](int place, auto& values) {
                    if (place >= side.pitch) return;
                    if (q) {
#pragma unroll
                      for (u64& value : values) {
                        value = reduced(value, side.source.encoding.type != Type::kUInt64, q);
                        value -= value > (q - 1) / 2 ? q : 0;
                      }
                    }
                    Raised<1> raised[kOwnTerms];
#pragma unroll
                    for (int i = 0; i < kOwnTerms; ++i) raised[i].set(0, values[i]);
                    arguments.moduli.write(raised, target + place, side.plane_size);
                  });
  }
}

template <class T, int N>
TW_DEVICE void reduce_sums(T (&results)[N], const RebuildArguments& arguments, const Tile& tile) {
  const auto run = *(const Vector<i32, N>*)arguments.sums.at<i32>(arguments.shape, tile);
  const Divisor& q = arguments.small_modulus;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    const bool is_negative = run.at[i] < 0;
    const u32 size = is_negative ? ~run.at[i] : run.at[i], rest = size - q.into(size) * q.value;
    results[i] = is_negative ? arguments.modulus - 1 - rest : rest;
  }
}

TW_DEVICE void join_residues(u64 (&results)[kRebuildRun], const RebuildArguments& arguments,
                             const Tile& tile) {
  const int count = arguments.moduli_count;
  const i64 plane_size = arguments.sums.plane_size;
  Rebuilt<6> rebuilt;
  if (arguments.reducers) {
    const char* first = arguments.sums.at<i32>(arguments.shape, tile);
    const auto residues = [&](int plane) {
      const auto run = *(const Vector<i32, kRebuildRun>*)(first + plane * plane_size);
      const Reducer reducer = arguments.reducers[plane];
      u32 own[kRebuildRun];
#pragma unroll
      for (int i = 0; i < kRebuildRun; ++i) own[i] = reducer.of_sum(run.at[i]);
      return low_bytes(own);
    };
#pragma unroll 1
    for (int i = 0; i < count; i += 2) {  // A plane beyond the last has no weight.
      rebuilt.add(residues(i), residues(smaller(i + 1, count - 1)), arguments.weights[i / 2]);
    }
  } else {
    const char* next = arguments.sums.at<i8>(arguments.shape, tile);
    u32 residues[2 * kMostIntegerPairs];
#pragma unroll
    for (int i = 0; i < 2 * kMostIntegerPairs; ++i, next += plane_size) {
      residues[i] = i < count ? *(const u32*)next : 0;
    }
#pragma unroll
    for (int i = 0; i < 2 * kMostIntegerPairs; i += 2) {
      if (i >= count) break;
      rebuilt.add(residues[i], residues[i + 1], arguments.weights[i / 2]);
    }
  }
  rebuilt.centre(arguments.total);
#pragma unroll
  for (int i = 0; i < kRebuildRun; ++i) {
    const i32 quotient = (rebuilt.limbs[i][5] + (1 << 15)) >> 16;
    results[i] = rebuilt.two_limbs(i, 1) + (u64(rebuilt.two_limbs(i, 3)) << 32) -
                 quotient * arguments.modulus;
    results[i] += i64(results[i]) < 0 ? arguments.modulus : 0;
  }
}

// With so little to do for each result, a thread needs many to keep up with memory.
TW_DEVICE void reduce_to_bytes(const RebuildArguments& arguments) {
  const u32 index = blockIdx.x * kRebuildThreads + threadIdx.x;
  if (index >= arguments.shape.tiles) return;
  const Tile tile = locate<Order::kRows>(arguments.shape, index, 1, kOwnTerms);
  u32 results[kOwnTerms];
  reduce_sums(results, arguments, tile);
  const Output& output = arguments.output;
  write_bytes(output.data + tile.offset.c + tile.row * output.row_stride + tile.column,
              [&](int i) { return results[i]; });
}

TW_DEVICE void rebuild_residues(const RebuildArguments& arguments) {
  if (arguments.in_chunks) return reduce_to_bytes(arguments);
  if (arguments.chosen && !*arguments.chosen) return;
  const Shape& shape = arguments.shape;
  const u64 q = arguments.modulus;
#pragma unroll 1
  for (u32 index = blockIdx.x * kRebuildThreads + threadIdx.x; index < shape.tiles;
       index += gridDim.x * kRebuildThreads) {
    const Tile tile = locate<Order::kRows>(shape, index, 1, kRebuildRun);
    u64 results[kRebuildRun];
    arguments.moduli_count ? join_residues(results, arguments, tile)
                           : reduce_sums(results, arguments, tile);
    if (arguments.addend.addend_form != AddendForm::kNone) {
      const Addend& addend = arguments.addend.addend;
      const char* row = arguments.addend.addend_matrix(shape, tile) + tile.row * addend.row_stride;
      u64 addends[kRebuildRun];
      load(
          addends, addend.encoding,
          [&](int i) { return row + (tile.column + i) * addend.column_stride; },
          [&](int i) { return tile.column + i < shape.n; });
#pragma unroll
      for (int i = 0; i < kRebuildRun; ++i) {
        results[i] += reduced(addends[i], addend.encoding.type != Type::kUInt64, q);
        results[i] -= results[i] >= q ? q : 0;
      }
    }
    finish_run(results, arguments.output, shape, tile);
  }
}

}  // namespace tw
