// Tiles in shared memory, still with one thread for each result.
//
// For each slice of k, the block copies a square tile of a and one of b, a value to a thread, and
// each thread multiplies a row of one with a column of the other. That divides the loads from
// device memory by the tile's side. Shared memory, with two loads to a multiply-add, is the limit.
#pragma once

#include "rung.cuh"

namespace tw {

constexpr int kLargestTile = 32;

// [row][k]. Rows are padded by 16 bytes, so that neighbouring ones start in different banks.
template <class T>
using SharedTile = T[kLargestTile][kLargestTile + 16 / sizeof(T)];

// A thread's part in copying an operand's tiles. Neighbouring threads read neighbouring memory.
template <class T>
struct TileCopier {
  const OperandBand band;
  int row, k;
  const char* next;
  T value;

  TW_DEVICE TileCopier(OperandBand band, int size) : band(band) {
    const int outer = threadIdx.x / size, inner = threadIdx.x % size;
    row = band.operand.k_is_inner ? outer : inner;
    k = band.operand.k_is_inner ? inner : outer;
    next = band.address(row, k);
  }

  TW_DEVICE void fetch(int size, i64 terms_left) {
    value = band.value<T>(next, row < band.rows && k < terms_left);
    next += size * band.operand.k_stride;
  }
};

template <class T>
TW_DEVICE void multiply_in_shared_tiles(const RungArguments& arguments, SharedTile<T>& a_tile,
                                        SharedTile<T>& b_tile) {
  const int size = arguments.tile_size;
  const Tile tile = locate<Order::kBands>(arguments.shape, blockIdx.x, size, size);
  TileCopier<T> a(OperandBand::of_a(arguments, tile, size), size);
  TileCopier<T> b(OperandBand::of_b(arguments, tile, size), size);

  // Four neighbouring threads take a square of the result if they can. Each then shares both its
  // loads with a neighbour, and shared memory serves such pairs twice as fast.
  const int side = size % 2 ? 1 : 2;
  const int square = threadIdx.x / (side * side), corner = threadIdx.x % (side * side);
  const int row = square / (size / side) * side + corner / side;
  const int column = square % (size / side) * side + corner % side;

  T sum = {};
  a.fetch(size, tile.depth), b.fetch(size, tile.depth);
#pragma unroll 1
  for (i64 left = tile.depth; left > 0; left -= size) {
    a_tile[a.row][a.k] = a.value, b_tile[b.row][b.k] = b.value;
    a.fetch(size, left - size), b.fetch(size, left - size);  // They arrive while these multiply.
    __syncthreads();
    const int depth = smaller<i64>(left, size);
    const auto add = [&](int k) { sum = multiply_add(a_tile[row][k], b_tile[column][k], sum); };
    if (depth == kLargestTile) {
#pragma unroll
      for (int k = 0; k < kLargestTile; ++k) add(k);
    } else {
#pragma unroll 4
      for (int k = 0; k < depth; ++k) add(k);
    }
    __syncthreads();
  }
  finish_one(sum, arguments, tile, row, column);
}

template <class Widest, class... Others>
TW_DEVICE void shared_product(const RungArguments& arguments) {
  __shared__ __align__(16) SharedTile<Widest> tiles[2];
  OneOf<Widest, Others...>::with(arguments.sum_type, [&](auto sum) {
    using T = decltype(sum);
    multiply_in_shared_tiles<T>(arguments, (SharedTile<T>&)tiles[0], (SharedTile<T>&)tiles[1]);
  });
}

}  // namespace tw
