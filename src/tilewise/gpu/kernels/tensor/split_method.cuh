// float32 and complex64 on the float16 tensor cores, from the planes of split_floats.cuh.
//
// a * b = a_high * b_high + (a_high * b_low + a_low * b_high) / 2^11, to 22 bits. Tensor cores
// round toward zero, so the large product starts afresh every 64 terms and joins the total on the
// CUDA cores, while the cross products run. Those are too small to drift, and add up in place.
// Without kWithLow only the large product is taken, which has the 11 bits of TF32.
#pragma once

#include "strips.cuh"

namespace tw {

template <class Result, bool kWithLow>
struct SplitMethod : OnePass {
  using T = Result;
  using Item = Half;

  template <class Engine>
  TW_DEVICE void compute(Engine& engine, const Tile& tile) const {
    float sums[Engine::kStrips][Engine::kColumns / 2];
    if constexpr (kWithLow) {
      engine.three_products(sums[0], whole_pass(tile));
    } else {
      engine.template sweep<Half, Half>(sums, whole_pass(tile), false);
    }
    for_each_strip(sums, tile, [&](auto& strip_sums, const Tile& strip) {
      const bool redo = __any_sync(~0u, !unscale(strip_sums, strip));
      if (lane() == 0) *arguments.redo.flag(strip.batch, strip.row, strip.column) = redo;
      if (redo) return;
      if constexpr (!kIsComplex<T>) add_shared_row<float>(strip_sums, arguments, strip);
      if (arguments.output.is_direct(strip)) {
        send_strip<T, float>(engine, strip_sums, arguments, strip);
      } else {
        finish_strip<T>(engine, strip_sums, arguments, strip);
      }
    });
  }

  static TW_DEVICE RowScale scale_of(const Scales& scales, i64 matrix, int row, int rows) {
    return row < rows ? scales.rows[matrix * scales.per_matrix + row] : RowScale{1, -infinity()};
  }

  // Undoes the scaling of rows and columns. Returns whether every sum can be trusted.
  template <int kSums>
  TW_DEVICE bool unscale(float (&sums)[kSums], const Tile& strip) const {
    constexpr int kGroups = 2 * kSums / kWarp;
    const Shape& shape = arguments.shape;
    RowScale rows[2];
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      rows[h] =
          scale_of(arguments.a_scales, strip.offset.a, strip.row + lane() / 4 + 8 * h, shape.m);
    }
    // Each lane fetches a few of the columns' scales, and hands them round.
    RowScale columns[kGroups];
    float least = infinity(), most = 0;

#pragma unroll
    for (int i = 0; i < kGroups; ++i) {
      const int column = strip.column + (i * kWarp + lane()) / kParts<T>;
      columns[i] = scale_of(arguments.b_scales, strip.offset.b, column, shape.n);
      least = fminf(least, columns[i].factor), most = fmaxf(most, columns[i].factor);
    }
    // Positive floats compare as their bits do.
    least = bit_cast<float>(__reduce_min_sync(~0u, bit_cast<u32>(least)));
    most = bit_cast<float>(__reduce_max_sync(~0u, bit_cast<u32>(most)));
    bool trusted = least * fminf(rows[0].factor, rows[1].factor) > 0 &&
                   most * fmaxf(rows[0].factor, rows[1].factor) <= arguments.largest_factor;
    // Rolled, or the compiler would shuffle all at once, into more registers than there are.
#pragma unroll 1
    for (int group = 0; group < kGroups; ++group) {
#pragma unroll
      for (int i = 0; i < kSums / 2; ++i) {
        if (i / 8 != group) continue;
        const int owner = i / 2 % 4 * 8 + lane() % 4 * 2 + i % 2;
        const float factor = __shfl_sync(~0u, columns[i / 8].factor, owner);
        const float floor = __shfl_sync(~0u, columns[i / 8].floor, owner);
#pragma unroll
        for (int h = 0; h < 2; ++h) {
          float& sum = sums[i / 2 * 4 + 2 * h + i % 2];
          // A NaN passes: it is stale and outside the result, or else a factor gave it away.
          trusted &= !(fabsf(sum) < rows[h].floor + floor);
          sum *= rows[h].factor * factor;
        }
      }
    }
    return trusted;
  }
};

}  // namespace tw
