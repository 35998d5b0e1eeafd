// The int8 products of planes of residues, on either engine. The planes are the outermost axis of
// the batch, and each sum is reduced to one byte before it is stored.
//
// The same kernel checks a product of float64. It then multiplies the planes of magnitudes, and
// only flags the squares in which a sum is under its floors (doubles.cuh).
#pragma once

#include "../mma/product.cuh"
#include "../wgmma/product.cuh"
#include "crt.cuh"
#include "squares.cuh"

namespace tw {

struct Floors {
  const i32* rows;
  i64 per_matrix;
};

struct ResidueProductArguments {
  TensorArguments product;  // Its `redo` flags any squares to leave out.
  const Reducer* reducers;  // Null for a check.
  const u8* chosen;         // Null if there is no other way.
  Divisor matrices;         // In a plane.
  Floors a_floors, b_floors;
  Redo doubts;
  u8* any_doubt;
};

struct ResidueMethod {
  static constexpr bool kRelays = false;

  using T = u32;
  using Item = u8;

  const TensorArguments& arguments;

  TW_DEVICE const ResidueProductArguments& own() const {
    return (const ResidueProductArguments&)arguments;
  }

  TW_DEVICE u32 plane_of(const Tile& tile) const { return own().matrices.into(tile.batch); }

  TW_DEVICE bool leaves_out(const Tile& tile) const {
    const u32 matrix = tile.batch - plane_of(tile) * own().matrices.value;
    return arguments.redo.flags && square_flag(arguments.redo, matrix, tile);
  }

  template <class Visit>
  TW_DEVICE void for_each_pass(const Tile& tile, Visit visit) const {
    if (!leaves_out(tile)) visit(whole_pass(tile));
  }

  template <class Engine>
  TW_DEVICE void compute(Engine& engine, const Tile& tile) const {
    if (leaves_out(tile)) return;
    const u32 plane = plane_of(tile);
    i32 sums[Engine::kStrips][Engine::kColumns / 2] = {};
    engine.template sweep<i8, i8>(sums, whole_pass(tile), false);
    for_each_strip(sums, tile, [&](auto& strip_sums, const Tile& strip) {
      if (!own().reducers) return check(strip_sums, strip);
      const Reducer reducer = own().reducers[plane];
#pragma unroll
      for (i32& sum : strip_sums) sum = reducer.of_sum(sum);
      engine.template send<u8>(strip, strip_sums);
    });
  }

  template <int N>
  TW_DEVICE void check(const i32 (&sums)[N], const Tile& strip) const {
    const int row = strip.row + lane() / 4, column = strip.column + lane() % 4 * 2;
    const int rows = arguments.shape.m - row;
    const i32* of_a = own().a_floors.rows + strip.offset.a * own().a_floors.per_matrix + row;
    const i32* of_b = own().b_floors.rows + strip.offset.b * own().b_floors.per_matrix + column;
    i32 margins[2] = {0x7fffffff, 0x7fffffff};
#pragma unroll
    for (int i = 0; i < N; i += 4) {
      // The columns that fill the last band are zeros, and have floors too.
      if (2 * i % kBandRows == 0 && strip.column + 2 * i >= arguments.shape.n) break;
      const auto floors = *(const Vector<i32, 2>*)(of_b + 2 * i);
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        margins[j / 2] = smaller(margins[j / 2], sums[i + j] - floors.at[j % 2]);
      }
    }
    if ((rows > 0 && margins[0] < of_a[0]) || (rows > 8 && margins[1] < of_a[8])) {
      square_flag(own().doubts, strip.batch, strip) = *own().any_doubt = 1;
    }
  }
};

template <void (*kEngine)(const TensorArguments&)>
TW_DEVICE void residue_product(const ResidueProductArguments& arguments) {
  if (!arguments.chosen || *arguments.chosen) kEngine(arguments.product);
}

}  // namespace tw
