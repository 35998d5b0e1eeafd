// Correctly rounded products, as core/exact.py has them: the passes beside the float64 product.
// Both read copies of the operands in float32, whose rows run along k and are padded with zeros.
#pragma once

#include "../product/epilogue.cuh"
#include "../reduce/exact.cuh"

namespace tw {

constexpr int kTeamThreads = 64, kMaskBits = 64;
// In a tile of 8 × 32 sums, which share their masks in the cache, the lanes of a row take turns.
constexpr int kSettleRun = 4, kSettleLanes = 8;

struct Measures {
  double norm, span, nonzeros;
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
    u32 nonzeros;
  } found = {0, ~0u, 0};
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
    found.nonzeros += __popc(u32(mask)) + __popc(u32(mask >> 32));
  }
  join_team(found, [](Found& own, const Found& other) {
    own = {own.squares + other.squares, smaller(own.lowest, other.lowest),
           own.nonzeros + other.nonzeros};
  });
  if (threadIdx.x != 0) return;
  const double norm = sqrt(found.squares) * (1 + 0x1p-30);  // Above its own rounding errors.
  lines.measures[index] = {norm, norm == 0 ? 0 : norm / bit_cast<float>(found.lowest + 1),
                           double(found.nonzeros)};
}

TW_DEVICE u32 rounded_bits(double x, Type type) {
  if (type == Type::kFloat32) return bit_cast<u32>(float(x));
  return type == Type::kFloat16 ? convert<Half>(x).bits : convert<BFloat>(x).bits;
}

// Bit i says whether the row has a nonzero entry in the same place as the i-th of `count` columns.
TW_DEVICE u32 lines_meet(const ExactArguments& arguments, i64 row, i64 column, int count) {
  const u64 *x = arguments.a.masks + row, *y = arguments.b.masks + column;
  u64 shared[kSettleRun] = {};
#pragma unroll 4
  for (int word = 0; word < arguments.words; ++word) {
#pragma unroll
    for (int i = 0; i < kSettleRun; ++i) shared[i] |= *x & (i < count ? y[i * kSettleLanes] : 0);
    x += arguments.a.number, y += arguments.b.number;
  }
  u32 meet = 0;
#pragma unroll
  for (int i = 0; i < kSettleRun; ++i) meet |= (shared[i] != 0) << i;
  return meet;
}

TW_DEVICE bool is_in_doubt(const ExactArguments& arguments, double sum, i64 row, i64 column) {
  const Measures x = arguments.a.measures[row], y = arguments.b.measures[column];
  // A term that is zero adds no error.
  const double error = (smaller(x.nonzeros, y.nonzeros) + 8) * 0x1p-53 * x.norm * y.norm;
  // An infinity or a NaN is final, and makes the error one too.
  if (!(x.span * y.span > 0x1p53 && error < 0x1p1000)) return false;
  const Type type = arguments.output.type;
  return rounded_bits(sum - error, type) != rounded_bits(sum + error, type);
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

// A thread checks a few sums. The block then takes its doubtful ones in turn.
TW_DEVICE void settle_sums(const ExactArguments& arguments) {
  constexpr int kRun = kSettleRun, kLanes = kSettleLanes, kWidth = kRun * kLanes;
  __shared__ u8 doubts[kTeamThreads * kRun];
  __shared__ u32 doubt_count;
  __shared__ double settled[kTeamThreads * kRun];
  const Shape& shape = arguments.shape;
  const Tile tile = locate<Order::kRows>(shape, blockIdx.x, kTeamThreads / kLanes, kWidth);
  const int row = tile.row + threadIdx.x / kLanes, column = tile.column + threadIdx.x % kLanes;
  const int own = threadIdx.x / kLanes * kWidth + threadIdx.x % kLanes;
  const int count = row < shape.m ? smaller((shape.n - column + kLanes - 1) / kLanes, kRun) : 0;
  if (threadIdx.x == 0) doubt_count = 0;
  __syncthreads();
  const int pitch = (shape.n + kRun - 1) / kRun * kRun;
  const double* sums =
      (const double*)arguments.sums + (i64(tile.batch) * shape.m + row) * pitch + column;
#pragma unroll
  for (int i = 0; i < kRun; ++i) settled[own + i * kLanes] = i < count ? sums[i * kLanes] + 0.0 : 0;
  u32 doubtful = 0, zeros = 0;
#pragma unroll 1
  for (int i = 0; i < count; ++i) {
    const double sum = settled[own + i * kLanes];
    doubtful |=
        is_in_doubt(arguments, sum, tile.offset.a + row, tile.offset.b + column + i * kLanes) << i;
    zeros |= (sum == 0) << i;
  }
  if (doubtful & zeros) {
    doubtful &= ~zeros | lines_meet(arguments, tile.offset.a + row, tile.offset.b + column, count);
  }
#pragma unroll 1
  for (; doubtful; doubtful &= doubtful - 1) {
    doubts[atomicAdd(&doubt_count, 1u)] = own + (__ffs(doubtful) - 1) * kLanes;
  }
  __syncthreads();
#pragma unroll 1
  for (u32 at = 0; at < doubt_count; ++at) {
    const int place = doubts[at];
    const double sum =
        exact_dot(arguments.line(arguments.a, tile.offset.a + tile.row + place / kWidth),
                  arguments.line(arguments.b, tile.offset.b + tile.column + place % kWidth),
                  arguments.length);
    if (threadIdx.x == 0) settled[place] = sum;
  }
  __syncthreads();
  const Output& output = arguments.output;
  char* first =
      output.data + tile.offset.c + row * output.row_stride + column * output.column_stride;
  double results[kRun];
#pragma unroll
  for (int i = 0; i < kRun; ++i) results[i] = settled[own + i * kLanes];
  store(
      results, output.type, [&](int i) { return first + i * kLanes * output.column_stride; },
      [&](int i) { return i < count; });
}

}  // namespace tw
