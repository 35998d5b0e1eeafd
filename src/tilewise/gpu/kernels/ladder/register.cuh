// Block tiles: each thread keeps a square of sums in its registers.
//
// For each k, a thread loads four values of a and four of b from shared memory, and adds their
// outer product: half a load to a multiply-add. The block's tile is larger too, so it needs less of
// device memory. Copying and multiplying still take turns.
#pragma once

#include "rung.cuh"

namespace tw {

struct BlockTile {
  static constexpr int kOwn = 4, kThreadsAcross = 16, kDepth = 16;
  static constexpr int kSide = kOwn * kThreadsAcross, kThreads = kThreadsAcross * kThreadsAcross;

  // [k][row], so that a thread's values lie side by side. The padding spreads stores over banks.
  template <class T>
  using Slice = T[kDepth][kSide + 16 / sizeof(T)];

  // Neighbouring threads read neighbouring memory. Each takes a few values, evenly spaced.
  template <class T>
  static TW_DEVICE void copy(const OperandBand& band, i64 first_k, int depth, Slice<T>& slice) {
    const bool along_k = band.operand.k_is_inner;
    const int row = along_k ? threadIdx.x / kDepth : threadIdx.x % kSide;
    const int k = along_k ? threadIdx.x % kDepth : threadIdx.x / kSide;
    const int rows_apart = along_k ? kThreads / kDepth : 0,
              k_apart = along_k ? 0 : kThreads / kSide;
    T values[kSide * kDepth / kThreads];
    band.read(values, band.address(row, first_k + k),
              band.address(rows_apart, k_apart) - band.first,
              [&](int i) { return row + i * rows_apart < band.rows && k + i * k_apart < depth; });
#pragma unroll
    for (int i = 0; i < kSide * kDepth / kThreads; ++i) {
      slice[k + i * k_apart][row + i * rows_apart] = values[i];
    }
  }
};

template <class T>
TW_DEVICE void register_product(const RungArguments& arguments) {
  constexpr int kOwn = BlockTile::kOwn, kSide = BlockTile::kSide, kDepth = BlockTile::kDepth;
  __shared__ __align__(16) BlockTile::Slice<T> a_slice, b_slice;
  const Tile tile = locate<Order::kBands>(arguments.shape, blockIdx.x, kSide, kSide);
  const OperandBand a = OperandBand::of_a(arguments, tile, kSide),
                    b = OperandBand::of_b(arguments, tile, kSide);
  const int row = threadIdx.x / BlockTile::kThreadsAcross * kOwn;
  const int column = threadIdx.x % BlockTile::kThreadsAcross * kOwn;

  T sums[kOwn][kOwn] = {};
  const auto add_outer_product = [&](int k) {
    const auto x = (const Vector<T, kOwn>&)a_slice[k][row];
    const auto y = (const Vector<T, kOwn>&)b_slice[k][column];
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
#pragma unroll
      for (int j = 0; j < kOwn; ++j) sums[i][j] = multiply_add(x.at[i], y.at[j], sums[i][j]);
    }
  };
#pragma unroll 1
  for (i64 first_k = 0; first_k < tile.depth; first_k += kDepth) {
    const int depth = smaller<i64>(tile.depth - first_k, kDepth);
    BlockTile::copy<T>(a, first_k, depth, a_slice);
    BlockTile::copy<T>(b, first_k, depth, b_slice);
    __syncthreads();
    if (depth == kDepth) {
#pragma unroll
      for (int k = 0; k < kDepth; ++k) add_outer_product(k);
    } else {
#pragma unroll 1
      for (int k = 0; k < depth; ++k) add_outer_product(k);
    }
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    finish(sums[i], arguments.output, arguments.shape, tile, tile.row + row + i,
           tile.column + column, [](int j) { return Shift{0, j}; });
  }
}

}  // namespace tw
