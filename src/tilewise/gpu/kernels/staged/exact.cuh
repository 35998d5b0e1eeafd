// Correctly rounded products, as core/exact.py has them: the passes beside the float64 product.
// Both read copies of the operands in float32, whose rows run along k and are padded with zeros.
#pragma once

#include "../product/epilogue.cuh"
#include "../reduce/exact.cuh"

namespace tw {

constexpr int kTeamThreads = 64, kSettleRun = 4, kMaskBits = 64;

struct Measures {
  double norm, span;
};

// The rows of all of an operand's matrices.
struct Lines {
  const char* values;
  Measures* measures;
  u64* masks;  // [word][line]. A bit for each entry that is not zero, in an order of their own.
  i64 number;
};

struct ExactArguments {
  Lines a, b;
  i32 length, words;  // Of a line with its padding, and of its mask.
  const char* sums;   // [batch][m][n], with rows padded to whole runs.
  Output output;
  Shape shape;  // The offsets of a and b count lines.

  TW_DEVICE const float* line(const Lines& lines, i64 index) const {
    return (const float*)lines.values + index * length;
  }
};

// Leaves in the first thread what `join` makes of the values of all.
template <class T, class Join>
TW_DEVICE void join_team(T& own, Join join) {
  __shared__ T cells[kTeamThreads];
#pragma unroll 1
  for (int half = kTeamThreads / 2; half > 0; half /= 2) {
    if (threadIdx.x >= half && threadIdx.x < 2 * half) cells[threadIdx.x] = own;
    __syncthreads();
    if (threadIdx.x < half) join(own, cells[threadIdx.x + half]);
  }
}

// A block for each line. Bit j of word w stands for entry j·words + w.
TW_DEVICE void measure_lines(const ExactArguments& arguments) {
  const bool is_b = blockIdx.x >= arguments.a.number;
  const Lines& lines = is_b ? arguments.b : arguments.a;
  const i64 index = blockIdx.x - (is_b ? arguments.a.number : 0);
  const float* values = arguments.line(lines, index);
  struct Found {
    double squares;
    u32 lowest;  // The bits of that power of two, less one, so that a zero's wrap round.
  } found = {0, ~0u};
  for (int word = threadIdx.x; word < arguments.words; word += kTeamThreads) {
    u64 mask = 0;
#pragma unroll 16
    for (int j = 0; j < kMaskBits; ++j) {
      const float value = values[j * arguments.words + word];
      const u32 size = bit_cast<u32>(fabsf(value)), rest = size << 9 ? size & (size - 1) : 0;
      found.lowest = smaller(found.lowest, bit_cast<u32>(fabsf(value) - bit_cast<float>(rest)) - 1);
      found.squares = fma(double(value), double(value), found.squares);
      mask = 2 * mask + (size != 0);
    }
    lines.masks[word * lines.number + index] = mask;
  }
  join_team(found, [](Found& own, const Found& other) {
    own = {own.squares + other.squares, smaller(own.lowest, other.lowest)};
  });
  if (threadIdx.x != 0) return;
  const double norm = sqrt(found.squares) * (1 + 0x1p-30);  // Above its own rounding errors.
  lines.measures[index] = {norm, norm == 0 ? 0 : norm / bit_cast<float>(found.lowest + 1)};
}

TW_DEVICE u32 rounded_bits(double x, Type type) {
  if (type == Type::kFloat32) return bit_cast<u32>(float(x));
  return type == Type::kFloat16 ? convert<Half>(x).bits : convert<BFloat>(x).bits;
}

TW_DEVICE bool lines_meet(const ExactArguments& arguments, i64 row, i64 column) {
  const u64 *x = arguments.a.masks + row, *y = arguments.b.masks + column;
  u64 shared = 0;
#pragma unroll 4
  for (int word = 0; word < arguments.words; ++word) {
    shared |= x[word * arguments.a.number] & y[word * arguments.b.number];
  }
  return shared != 0;
}

TW_DEVICE bool is_in_doubt(const ExactArguments& arguments, double sum, i64 row, i64 column) {
  const Measures x = arguments.a.measures[row], y = arguments.b.measures[column];
  const double error = (arguments.shape.k + 8) * 0x1p-53 * x.norm * y.norm;
  // An infinity or a NaN is final, and makes the error one too.
  if (!(x.span * y.span > 0x1p53 && error < 0x1p1000)) return false;
  const Type type = arguments.output.type;
  if (rounded_bits(sum - error, type) == rounded_bits(sum + error, type)) return false;
  return sum != 0 || lines_meet(arguments, row, column);
}

// All threads call it, and the first gets the result.
TW_DEVICE double exact_dot(const float* x, const float* y, int length) {
  using Four = Vector<float, 4>;
  __shared__ fixed::Word words[fixed::kWords];
  __syncthreads();
  for (int i = threadIdx.x; i < fixed::kWords; i += kTeamThreads) words[i] = 0;
  __syncthreads();
  Expansion sum = {{}, words};
#pragma unroll 2
  for (int at = threadIdx.x; at < length / 4; at += kTeamThreads) {
    const Four left = ((const Four*)x)[at], right = ((const Four*)y)[at];
#pragma unroll
    for (int i = 0; i < 4; ++i) absorb(sum, double(left.at[i]) * right.at[i]);
  }
  join_team(sum, [](Expansion& own, const Expansion& other) { merge(own, other); });
  if (threadIdx.x != 0) return 0;
#pragma unroll
  for (const double level : sum.levels) deposit(words, level, 1.0);
  return fixed::rounded(words, false, true);
}

// A thread checks a run of sums. The block then takes its doubtful ones in turn.
TW_DEVICE void settle_sums(const ExactArguments& arguments) {
  constexpr int kRun = kSettleRun;
  __shared__ u8 doubts[kTeamThreads * kRun];
  __shared__ u32 doubt_count;
  __shared__ double settled[kTeamThreads * kRun];
  const Shape& shape = arguments.shape;
  const u32 first = blockIdx.x * kTeamThreads;
  const bool is_inside = first + threadIdx.x < shape.tiles;
  if (threadIdx.x == 0) doubt_count = 0;
  __syncthreads();
  if (is_inside) {
    const Tile tile = locate<Order::kRows>(shape, first + threadIdx.x, 1, kRun);
    const double* sums = (const double*)arguments.sums + u64(first + threadIdx.x) * kRun;
#pragma unroll 1
    for (int i = 0; i < kRun && tile.column + i < shape.n; ++i) {
      const int own = threadIdx.x * kRun + i;
      const double sum = settled[own] = sums[i] + 0.0;
      if (is_in_doubt(arguments, sum, tile.offset.a + tile.row, tile.offset.b + tile.column + i)) {
        doubts[atomicAdd(&doubt_count, 1u)] = own;
      }
    }
  }
  __syncthreads();
#pragma unroll 1
  for (u32 at = 0; at < doubt_count; ++at) {
    const int own = doubts[at];
    const Tile tile = locate<Order::kRows>(shape, first + own / kRun, 1, kRun);
    const double sum = exact_dot(
        arguments.line(arguments.a, tile.offset.a + tile.row),
        arguments.line(arguments.b, tile.offset.b + tile.column + own % kRun), arguments.length);
    if (threadIdx.x == 0) settled[own] = sum;
  }
  __syncthreads();
  if (!is_inside) return;
  const Tile tile = locate<Order::kRows>(shape, first + threadIdx.x, 1, kRun);
  const Output& output = arguments.output;
  char* row = output.data + tile.offset.c + tile.row * output.row_stride;
  double sums[kRun];
#pragma unroll
  for (int i = 0; i < kRun; ++i) sums[i] = settled[threadIdx.x * kRun + i];
  store(
      sums, output.type, [&](int i) { return row + (tile.column + i) * output.column_stride; },
      [&](int i) { return tile.column + i < shape.n; });
}

}  // namespace tw
