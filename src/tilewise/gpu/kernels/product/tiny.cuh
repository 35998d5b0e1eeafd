// Batches of tiny matrices, and products with a very short k: no shared memory and no barrier.
//
// A thread computes four neighbours in a row of the result, and the L1 cache does the sharing. It
// follows the reference loop, unless it is to be as careful as thin.cuh is with one vector.
#pragma once

#include "epilogue.cuh"
#include "operand.cuh"
#include "totals.cuh"

namespace tw {

struct TinyArguments {
  Operand a, b;
  Output output;
  bool careful;
  Shape shape;
};

template <class T>
TW_DEVICE void tiny_product(const TinyArguments& arguments) {
  constexpr int kRun = 4;
  const Operand &a = arguments.a, &b = arguments.b;
  const Shape& shape = arguments.shape;
  const u32 index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= shape.tiles) return;

  const Tile tile = locate<1>(shape, index, 1, kRun);
  const int columns = smaller<i64>(shape.n - tile.column, kRun);
  const char* a_at = a.data + tile.offset.a + tile.row * a.row_stride + tile.offset.k * a.k_stride;
  const char* b_at =
      b.data + tile.offset.b + tile.column * b.row_stride + tile.offset.k * b.k_stride;
  const bool careful = !kIsInteger<T> && arguments.careful;

  T sums[kRun] = {};
  Total<T> totals[kRun] = {};
#pragma unroll 1
  for (i64 left = tile.depth; left > 0; left -= kRun) {
    const int terms = smaller<i64>(left, kRun);
    T factors[kRun], rows[kRun * kRun];
    load_runs<kRun>(rows, b, b_at, b.k_stride, terms, columns);
    load_runs<kRun>(factors, a, a_at, 0, 1, terms);
#pragma unroll
    for (int term = 0; term < kRun; ++term) {
#pragma unroll
      for (int j = 0; j < kRun; ++j) {
        if (term < terms) sums[j] = multiply_add(factors[term], rows[term * kRun + j], sums[j]);
      }
      if (term % 2 && careful) {
#pragma unroll
        for (int j = 0; j < kRun; ++j) totals[j].add(sums[j]), sums[j] = {};
      }
    }
    a_at += kRun * a.k_stride;
    b_at += kRun * b.k_stride;
  }
  if (careful) {
#pragma unroll
    for (int j = 0; j < kRun; ++j) sums[j] = totals[j].value();
  }
  finish_run(sums, arguments.output, shape, tile);
}

}  // namespace tw
