// What the three lower rungs of the products share. Each adds its terms in the order of k, with no
// padded steps: this is the reference loop, so they serve "reproducible" too.
#pragma once

#include "../product/epilogue.cuh"
#include "../product/operand.cuh"

namespace tw {

struct RungArguments {
  Operand a, b;
  Output output;
  Type sum_type;
  i32 tile_size;
  bool compensated;
  Shape shape;
};

// The rows of an operand that a tile needs. For b, they are columns.
struct OperandBand {
  const Operand& operand;
  const char* first;
  int rows;  // That exist.

  static TW_DEVICE OperandBand of_a(const RungArguments& arguments, const Tile& tile, int size) {
    return at(arguments.a, tile.offset.a, tile.row, tile.offset.k, arguments.shape.m, size);
  }

  static TW_DEVICE OperandBand of_b(const RungArguments& arguments, const Tile& tile, int size) {
    return at(arguments.b, tile.offset.b, tile.column, tile.offset.k, arguments.shape.n, size);
  }

  TW_DEVICE const char* address(int row, i64 k) const {
    return first + row * operand.row_stride + k * operand.k_stride;
  }

  // Reads N values of any stored type, `step` bytes apart. Those that are not present read as zero.
  template <class T, int N, class Present>
  TW_DEVICE void read(T (&values)[N], const char* start, i64 step, Present present) const {
    const auto address = [&](int i) { return start + i * step; };
    operand.holds_sums ? load_as<T>(values, address, present)
                       : load(values, operand.encoding, address, present);
  }

  template <class T>
  TW_DEVICE T value(const char* address, bool present = true) const {
    T values[1];
    read(values, address, 0, [&](int) { return present; });
    return values[0];
  }

 private:
  static TW_DEVICE OperandBand at(const Operand& x, i64 offset, i64 row, i64 k, i64 all_rows,
                                  int size) {
    const char* first = x.data + offset + row * x.row_stride + k * x.k_stride;
    return {x, first, int(smaller<i64>(all_rows - row, size))};
  }
};

template <class T>
TW_DEVICE void finish_one(T sum, const RungArguments& arguments, const Tile& tile, int row,
                          int column) {
  T sums[] = {sum};
  finish(sums, arguments.output, arguments.shape, tile, tile.row + row, tile.column + column,
         [](int) { return Shift{0, 0}; });
}

}  // namespace tw
