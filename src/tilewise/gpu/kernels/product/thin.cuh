// A vector, or a few, times a matrix: the matrix is read once, as it lies, at the memory rate.
//
// The rows of a are the vectors. A block's threads spread over the matrix's rows and over k, and
// each reads a patch of short runs at a time. At the end the block adds up along k. With one
// vector, only pairs of terms are added in the working type, which keeps the error within 4u for
// any k. Small products of any shape come here too, since all their loads are in flight at once.
//
// With kFloatFloat, for cards with slow float64, the totals of one vector are two floats each. If
// one of them leaves float32's range, the block starts again in float64.
#pragma once

#include "epilogue.cuh"
#include "operand.cuh"
#include "totals.cuh"

namespace tw {

constexpr int kThinThreads = 256;
constexpr int kPatchesAhead = 3;

struct ThinArguments {
  Operand a, b;
  Output output;
  i32 log_threads_along_k;
  bool streams;  // The matrix is narrow, the vectors are alike or need no conversion, and all is
                 // aligned.
  Shape shape;
};

// Both attempts of a block use the same memory.
template <class Cells>
TW_DEVICE Cells& in_shared_memory() {
  __shared__ Cells cells;
  return cells;
}

template <class T, int kVectors, bool kAlongK, bool kFloatFloat = false>
TW_DEVICE void thin_product(const ThinArguments& arguments) {
  constexpr int kRun = 4, kLines = sizeof(T) == 4 && kVectors == 1 ? 8 : 4;
  constexpr int kOwnRows = kAlongK ? kLines : kRun, kOwnTerms = kAlongK ? kRun : kLines;
  constexpr int kGroup = kVectors == 1 ? 2 : kOwnTerms;
  constexpr int kCells = kThinThreads * kVectors * kOwnRows;
  using Usual = Total<T, kVectors == 1>;
  using Sum = Either<kFloatFloat, FloatFloatTotal, Usual>;
  static_assert(sizeof(Sum) == sizeof(Usual));
  auto& layers = (Layers<Sum, kCells>&)in_shared_memory<Layers<Usual, kCells>>();

  const Operand &a = arguments.a, &b = arguments.b;
  const Shape& shape = arguments.shape;
  // Neighbouring threads follow the matrix's inner axis.
  const int log_k = arguments.log_threads_along_k, log_rows = 8 - log_k;
  const int k_thread = kAlongK ? threadIdx.x & (1 << log_k) - 1 : threadIdx.x >> log_rows;
  const int row_thread = kAlongK ? threadIdx.x >> log_k : threadIdx.x & (1 << log_rows) - 1;
  const int width = kOwnRows << log_rows, stride = kOwnTerms << log_k;

  const Tile tile = locate<Order::kBands>(shape, blockIdx.x, kVectors, width);
  const i64 row = tile.column + row_thread * kOwnRows, k = tile.offset.k + k_thread * kOwnTerms;
  const int rows = smaller<i64>(shape.n - row, kOwnRows);
  const int vectors = kVectors == 1 ? 1 : smaller(shape.m - tile.row, kVectors);
  const char* a_at = a.data + tile.offset.a + tile.row * a.row_stride + k * a.k_stride;
  const char* b_at = b.data + tile.offset.b + row * b.row_stride + k * b.k_stride;

  const i64 line_stride = kAlongK ? b.row_stride : b.k_stride;
  int left = rows > 0 ? tile.depth - k_thread * kOwnTerms : 0;
  Sum sums[kVectors][kOwnRows] = {};
  T patch[kLines * kRun], factors[kVectors * kOwnTerms];

  const auto add_patch = [&] {
#pragma unroll
    for (int i = 0; i < kVectors * kOwnRows; ++i) {
      const int vector = i / kOwnRows, own = i % kOwnRows;
      T group = {};
#pragma unroll
      for (int term = 0; term < kOwnTerms; ++term) {
        const T entry = patch[kAlongK ? own * kRun + term : term * kRun + own];
        if constexpr (kFloatFloat) {
          if (term % kGroup == 0) group = sums[vector][own].lost();
        }
        group = multiply_add(factors[vector * kOwnTerms + term], entry, group);
        if (term % kGroup == kGroup - 1) sums[vector][own].add(group), group = {};
      }
    }
    a_at += stride * a.k_stride;
    b_at += stride * b.k_stride;
    left -= stride;
  };

  // Narrow values would outrun the general loop's decisions, and a patch of them is too few bytes
  // to keep memory busy. Neighbouring threads share their sectors, so each prefetches one
  // line.
  const auto stream = [&](auto stored) {
    using S = decltype(stored);

#pragma unroll 1
    while (left >= kOwnTerms) {
      if (left >= kPatchesAhead * stride + kOwnTerms) {
        prefetch(b_at + kPatchesAhead * stride * b.k_stride + threadIdx.x % kLines * line_stride);
      }
      const Runs<S, kLines, kRun> runs(b_at, line_stride, kLines);
      if (a.holds_sums) {
        Runs<T, kVectors, kOwnTerms>(a_at, a.row_stride, vectors).convert_to(factors);
      } else {
        Runs<S, kVectors, kOwnTerms>(a_at, a.row_stride, vectors).convert_to(factors);
      }
      runs.convert_to(patch);
      add_patch();
    }
  };
  if constexpr (sizeof(T) == 4) {
    if (arguments.streams && rows == kOwnRows) {
      with_operand_type(b.encoding.type, [&](auto stored) {
        using S = decltype(stored);
        constexpr bool kNarrow = kSame<S, i8> || kSame<S, u8> || (kIsFloat<S> && sizeof(S) == 2);
        if constexpr (kNarrow && kLoadable<T, S>) stream(stored);
      });
    }
  }
#pragma unroll 1
  while (left > 0) {
    const int terms = smaller(left, kOwnTerms);
    load_runs<kOwnTerms>(factors, a, a_at, a.row_stride, vectors, terms);
    load_runs<kRun>(patch, b, b_at, line_stride, kAlongK ? rows : terms, kAlongK ? terms : rows);
    add_patch();
  }
  if constexpr (kFloatFloat) {
    bool fails = tile.depth >> log_k > Sum::kMostTerms;
#pragma unroll
    for (const Sum& sum : sums[0]) fails |= !sum.is_in_range();
    if (__syncthreads_or(fails)) return thin_product<T, kVectors, kAlongK>(arguments);
  }

#pragma unroll
  for (int i = 0; i < kVectors * kOwnRows; ++i) {
    const int line = k_thread * kVectors + i / kOwnRows;
    layers[line * width + row_thread * kOwnRows + i % kOwnRows] = sums[i / kOwnRows][i % kOwnRows];
  }
  layers.fold(kVectors * width);
#pragma unroll 1
  for (int column = threadIdx.x; column < width; column += kThinThreads) {
    T values[kVectors];
#pragma unroll
    for (int i = 0; i < kVectors; ++i) values[i] = layers[i * width + column].value();
    finish(values, arguments.output, shape, tile, tile.row, tile.column + column,
           [](int i) { return Shift{i, 0}; });
  }
}

}  // namespace tw
