// A float64 product by residues decides square by square whether it keeps the error bound.
#pragma once

#include "../product/schedule.cuh"

namespace tw {

constexpr int kSquareSide = 256;  // Every tile that asks lies within one.

// Here a Redo counts squares, and its flags are [batch][row][column].
TW_DEVICE u8& square_flag(const Redo& squares, u32 matrix, const Tile& tile) {
  const u32 row = u32(tile.row) / kSquareSide, column = u32(tile.column) / kSquareSide;
  return squares.flags[(matrix * u32(squares.rows) + row) * u32(squares.columns) + column];
}

}  // namespace tw
