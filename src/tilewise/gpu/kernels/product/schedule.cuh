// Which tile of which product of the batch a block works on.
#pragma once

#include "../types.cuh"

namespace tw {

constexpr int kMaxAxes = 32;

// Only a kernel that is compiled for it can take a grouped product.
#ifdef TW_GROUPED
constexpr bool kGrouped = true;
#else
constexpr bool kGrouped = false;
#endif

// The axis that the groups share out, as in core/problem.py.
enum class Cut : int { kNone, kRows, kColumns, kK };

// A part of a group, from `first` on, that one row or column of tiles takes. The group has its
// `end`. Before the first band lies one whose `group` counts them.
struct alignas(16) Band {
  i32 group, first, end;
};

// Where one product of the batch lies. A kernel that reads through TMA counts a and b
// in matrices; all others count bytes.
struct Offsets {
  i64 a, b, c;
  i64 c_matrix;  // c again, counted in matrices.
  i64 k;         // Where its part of k starts.
};

// Divides numbers under 2^31 in three instructions, where the card would take thirty.
struct Divisor {
  u32 value, multiplier, shift;

  TW_DEVICE u32 into(u32 number) const { return __umulhi(2 * number, multiplier) >> shift; }
};

// Its size, and the strides of the Offsets and of the bias. The arguments have room for no more.
struct BatchAxis {
  Divisor size;
  u32 c_matrix;
  i64 a, b, c, k, bias;
};

// The addresses of a batch's matrices. The array's own `data` is then null, and what the plan says
// of the alignment of its rows holds only for the matrices that turn out to be aligned.
struct Table {
  const char* addresses;  // Null if the matrices lie at their offsets.
  i64 shift;

  TW_DEVICE i64 follow(i64 offset) const {
    return addresses ? *(const i64*)(addresses + offset) + shift : offset;
  }
};

// Split-K cuts a long k into parts, which are then one more axis of the batch. On the tensor cores,
// k counts stages and not terms.
struct Shape {
  i32 m, n;  // A launch has at most 2^30 results.
  i64 k, part_k;
  u32 tiles;  // Over the whole batch.
  u32 whole_bands;
  Divisor per_matrix, tile_columns, last_band;  // The last is the tile rows that are left over.
  i32 axis_count;
  bool has_tables;
  Table a_table, b_table, c_table;
  BatchAxis axes[kMaxAxes];  // Innermost first.
  Cut cut;
  const Band*
      bands;  // With a cut, `tiles` counts a matrix for each, and the one axis is the groups.
};

struct Tile {
  u32 batch;  // Index of the product.
  i32 row, column;
  i64 depth;  // Of its part of k.
  Offsets offset;
#ifdef TW_GROUPED
  i32 end;  // Of its group.
#endif
};

#ifdef TW_GROUPED
TW_DEVICE int row_end(const Shape& shape, const Tile& tile) {
  return shape.cut == Cut::kRows ? tile.end : shape.m;
}

TW_DEVICE int column_end(const Shape& shape, const Tile& tile) {
  return shape.cut == Cut::kColumns ? tile.end : shape.n;
}

// Turns a tile of a band into one of its group.
TW_DEVICE void enter_band(const Shape& shape, Tile& tile) {
  const Band band = shape.bands[tile.batch];
  tile.batch = band.group, tile.end = band.end;
  if (shape.cut == Cut::kRows) tile.row += band.first;
  if (shape.cut == Cut::kColumns) tile.column += band.first;
  if (shape.cut == Cut::kK) tile.offset.k = band.first, tile.depth = band.end - band.first;
}
#else
TW_DEVICE int row_end(const Shape& shape, const Tile&) { return shape.m; }
TW_DEVICE int column_end(const Shape& shape, const Tile&) { return shape.n; }
TW_DEVICE void enter_band(const Shape&, Tile&) {}
#endif

// Whether it belongs to a band that was left over.
TW_DEVICE bool is_empty(const Shape& shape, const Tile& tile) {
  return kGrouped && tile.row >= row_end(shape, tile);
}

// Takes the innermost axis off an index into the batch.
TW_DEVICE u32 position_on(const BatchAxis& axis, u32& batch) {
  const u32 outer = axis.size.into(batch), at = batch - outer * axis.size.value;
  batch = outer;
  return at;
}

// Consecutive tiles fill rows; or bands of eight tile rows, back and forth, so that the tiles in
// flight form a square and share their operands in the L2 cache.
enum class Order { kRows, kBands };

template <Order kOrder>
TW_DEVICE Tile locate(const Shape& shape, u32 index, int tile_height, int tile_width) {
  constexpr u32 kBand = kOrder == Order::kBands ? 8 : 1;
  const u32 columns = shape.tile_columns.value;
  u32 batch = shape.per_matrix.into(index);
  const u32 in_matrix = index - batch * shape.per_matrix.value;
  const u32 band = shape.tile_columns.into(in_matrix) / kBand;
  u32 row = band * kBand, column = in_matrix - row * columns;
  if (kOrder == Order::kBands) {
    const bool is_whole = band < shape.whole_bands;
    const u32 across = is_whole ? column / kBand : shape.last_band.into(column);
    row += column - across * (is_whole ? kBand : shape.last_band.value);
    column = band % 2 ? columns - 1 - across : across;
  }

  Tile tile = {batch, int(row) * tile_height, int(column) * tile_width};
  if (kGrouped && shape.cut != Cut::kNone) enter_band(shape, tile), batch = tile.batch;
  const auto step_along = [&](const BatchAxis& axis) {
    const u32 at = position_on(axis, batch);
    tile.offset.a += at * axis.a;
    tile.offset.b += at * axis.b;
    tile.offset.c += at * axis.c;
    tile.offset.c_matrix += at * axis.c_matrix;
    tile.offset.k += at * axis.k;
  };
  if (shape.axis_count) {
    step_along(shape.axes[0]);  // Apart from the loop, it takes half the instructions.
#pragma unroll 1
    for (int i = 1; i < shape.axis_count; ++i) step_along(shape.axes[i]);
  }
  if (__builtin_expect(shape.has_tables, false)) {
    tile.offset.a = shape.a_table.follow(tile.offset.a);
    tile.offset.b = shape.b_table.follow(tile.offset.b);
    tile.offset.c = shape.c_table.follow(tile.offset.c);
  }
  if (!kGrouped || shape.cut != Cut::kK)
    tile.depth = smaller(shape.part_k, shape.k - tile.offset.k);
  return tile;
}

// Not part of a Tile, which stays in registers for the whole of the main loop.
TW_DEVICE i64 bias_offset(const Shape& shape, u32 batch) {
  i64 offset = 0;
#pragma unroll 1
  for (int i = 0; i < shape.axis_count; ++i) {
    const BatchAxis& axis = shape.axes[i];
    offset += position_on(axis, batch) * axis.bias;
  }
  return offset;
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
