// Which tile of which product of the batch a block works on.
#pragma once

#include "../types.cuh"

namespace tw {

constexpr int kMaxAxes = 32;

// Where one product of the batch lies. A kernel that reads through the copy engine counts a and b
// in matrices; all others count bytes.
struct Offsets {
  i64 a, b, c;
  i64 c_matrix;  // c again, counted in matrices.
};

struct BatchAxis {
  i64 size;
  Offsets stride;
};

struct Shape {
  i64 m, n, k;
  i64 tiles;  // Over the whole batch.
  i64 tile_rows, tile_columns;
  i32 axis_count;
  BatchAxis axes[kMaxAxes];  // Innermost first.
};

struct Tile {
  i64 batch;  // Index of the product.
  i64 row, column;
  Offsets offset;
};

// Consecutive tiles fill bands of `kBand` tile rows, back and forth, so that the tiles in flight
// form a square and share their operands in the L2 cache. Index is wide enough for shape.tiles.
template <class Index, int kRows, int kColumns, int kBand>
TW_DEVICE Tile locate(const Shape& shape, Index index) {
  const Index rows = shape.tile_rows, columns = shape.tile_columns;
  Index batch = index / (rows * columns);
  const Index in_matrix = index - batch * rows * columns;
  const Index band = in_matrix / (kBand * columns);
  const Index in_band = in_matrix - band * kBand * columns;
  const Index height = smaller<Index>(kBand, rows - band * kBand);
  const Index column = band % 2 ? columns - 1 - in_band / height : in_band / height;

  Tile tile = {
      i64(batch), i64(band * kBand + in_band % height) * kRows, i64(column) * kColumns, {}};
#pragma unroll 1
  for (int i = 0; i < shape.axis_count; ++i) {
    const BatchAxis& axis = shape.axes[i];
    const i64 at = batch % Index(axis.size);
    batch /= Index(axis.size);
    tile.offset.a += at * axis.stride.a;
    tile.offset.b += at * axis.stride.b;
    tile.offset.c += at * axis.stride.c;
    tile.offset.c_matrix += at * axis.stride.c_matrix;
  }
  return tile;
}

// One flag for each strip of the result: set where the float32 split could not keep the error
// bound and stored nothing, so that plain FMAs must compute the strip.
struct Redo {
  static constexpr int kStripRows = 16;

  u8* flags;          // [batch][strip column][strip row]; null if there is nothing to redo.
  i64 rows, columns;  // In strips.
  i32 log_strip_width;

  TW_DEVICE u8* flag(i64 batch, i64 row, i64 column) const {
    return flags + (batch * columns + (column >> log_strip_width)) * rows + row / kStripRows;
  }
};

}  // namespace tw
