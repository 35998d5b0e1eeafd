// Products modulo q, as core/residues.py has them: the passes before and after the int8 products.
// They use no float64, which many cards are slow at.
#pragma once

#include "../planes/prepass.cuh"
#include "../product/epilogue.cuh"

namespace tw {

constexpr int kMostModuli = 19;
constexpr int kRebuildThreads = 256, kRebuildRun = 4;

// An integer is four limbs of 16 bits, and only the top one has a sign.
struct Splitter {
  Divisor p;
  i32 limb_residues[2][4];  // For a, which also gets the inverse, and for b.
  i32 offset;               // Makes the sum over the limbs positive, and is half of p modulo p.
};

struct SplitResiduesArguments {
  u64 modulus;
  i32 moduli_count;  // With none, the one plane holds the centred operand.
  Splitter moduli[kMostModuli];
  PrepassArguments prepass;
};

struct Rebuilder {
  u64 weight;
  i32 p, reciprocal;  // 2^32 / p.
  i32 turn, share;    // 2^20 / p, and 2^16 · weight / q.
};

struct RebuildArguments {
  const char* sums;  // [plane][batch][m][n], with rows padded to whole runs.
  u64 modulus;
  i32 moduli_count;
  Rebuilder total, moduli[kMostModuli];
  Output addend, output;  // The first only says where the addend is, and the second has none.
  Shape shape;
};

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
  constexpr int kGroup = 8;
  const Task task = task_at(arguments.prepass, blockIdx.x);
  const Side& side = task.side;
  const int is_b = blockIdx.x >= arguments.prepass.sides[0].tasks;
  const bool has_sign = side.source.encoding.type != Type::kUInt64;
  const u64 q = arguments.modulus;
  TileWalk<u64, kGroup>::run(arguments.prepass, task, [&](int, int row, i64 k, auto& values) {
    char* target = plane_row(task, row);
    if (!target) return;
    const auto write = [&](int plane, auto byte_of) {
      Vector<u32, kGroup / 4> words = {};
#pragma unroll
      for (int i = 0; i < kGroup; ++i) words.at[i / 4] |= u32(u8(byte_of(values[i]))) << i % 4 * 8;
      *(decltype(words)*)(target + plane * side.plane_size + k) = words;
    };
#pragma unroll
    for (u64& value : values) {
      value = reduced(value, has_sign, q);
      value -= value > (q - 1) / 2 ? q : 0;
    }
    if (arguments.moduli_count == 0) return write(0, [](u64 value) { return value; });
#pragma unroll 1
    for (int plane = 0; plane < arguments.moduli_count; ++plane) {
      const Splitter& own = arguments.moduli[plane];
      const i32* limb = own.limb_residues[is_b];
      write(plane, [&](u64 value) {
        const u32 sum = own.offset + u16(value) * limb[0] + u16(value >> 16) * limb[1] +
                        u16(value >> 32) * limb[2] + i16(value >> 48) * limb[3];
        return sum - own.p.into(sum) * own.p.value - own.p.value / 2;
      });
    }
  });
}

TW_DEVICE void rebuild_residues(const RebuildArguments& arguments) {
  constexpr int kRun = kRebuildRun;
  const Shape& shape = arguments.shape;
  const u32 index = blockIdx.x * kRebuildThreads + threadIdx.x;
  if (index >= shape.tiles) return;
  const auto* sums = (const Vector<i32, kRun>*)arguments.sums + index;
  const u64 q = arguments.modulus;
  u64 results[kRun] = {};
  if (arguments.moduli_count == 0) {
    const auto run = *sums;
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const bool is_negative = run.at[i] < 0;
      const u32 size = is_negative ? ~run.at[i] : run.at[i], rest = q >> 32 ? size : size % u32(q);
      results[i] = is_negative ? q - 1 - rest : rest;
    }
  } else {
    i32 turns[kRun] = {}, quotients[kRun] = {};
#pragma unroll 4
    for (int plane = 0; plane < arguments.moduli_count; ++plane) {
      const Rebuilder& own = arguments.moduli[plane];
      const auto run = sums[u64(plane) * shape.tiles];
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        // It lies between -p/4 and 5p/4, which keeps the estimates within 32 bits, and close.
        const i32 t = run.at[i] - own.p * i32(i64(run.at[i]) * own.reciprocal >> 32);
        results[i] += t * own.weight;
        turns[i] += t * own.turn, quotients[i] += t * own.share;
      }
    }
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const i32 s = (turns[i] + (1 << 19)) >> 20;
      const i32 quotient = (quotients[i] - s * arguments.total.share + (1 << 15)) >> 16;
      results[i] -= s * arguments.total.weight + quotient * q;
      results[i] += i64(results[i]) < 0 ? q : 0;
    }
  }

  const Tile tile = locate<Order::kRows>(shape, index, 1, kRun);
  if (arguments.addend.addend_form != AddendForm::kNone) {
    const Addend& addend = arguments.addend.addend;
    const char* row = arguments.addend.addend_matrix(shape, tile) + tile.row * addend.row_stride;
    u64 addends[kRun];
    load(
        addends, addend.encoding,
        [&](int i) { return row + (tile.column + i) * addend.column_stride; },
        [&](int i) { return tile.column + i < shape.n; });
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      results[i] += reduced(addends[i], addend.encoding.type != Type::kUInt64, q);
      results[i] -= results[i] >= q ? q : 0;
    }
  }
  finish_run(results, arguments.output, shape, tile);
}

}  // namespace tw
