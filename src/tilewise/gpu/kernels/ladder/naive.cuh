// One thread for each result, which walks along a row of a and down a column of b.
//
// Every multiply-add takes two loads from device memory, and only the caches do any sharing.
#pragma once

#include "../product/totals.cuh"
#include "rung.cuh"

namespace tw {

template <class T>
TW_DEVICE void multiply_naively(const RungArguments& arguments) {
  const int size = arguments.tile_size;
  const Tile tile = locate<Order::kRows>(arguments.shape, blockIdx.x, size, size);
  const OperandBand a = OperandBand::of_a(arguments, tile, size),
                    b = OperandBand::of_b(arguments, tile, size);
  const int row = threadIdx.x / size, column = threadIdx.x % size;
  if (row >= a.rows || column >= b.rows) return;

  T sum = {};
  Total<T> total = {};
  const auto add_up = [&](auto read) {
    for (i64 k = 0; k < tile.depth; ++k) {
      sum = multiply_add(read(a, a.address(row, k)), read(b, b.address(column, k)), sum);
      if (arguments.compensated) total.add(sum), sum = {};
    }
  };
  if (a.operand.holds_sums && b.operand.holds_sums) {
    add_up([](const OperandBand&, const char* address) { return *(const T*)address; });
  } else {
    add_up([](const OperandBand& x, const char* address) { return x.value<T>(address); });
  }
  finish_one(arguments.compensated ? total.value() : sum, arguments, tile, row, column);
}

template <class... Sums>
TW_DEVICE void naive_product(const RungArguments& arguments) {
  OneOf<Sums...>::with(arguments.sum_type,
                       [&](auto sum) { multiply_naively<decltype(sum)>(arguments); });
}

}  // namespace tw
