// float32 and complex64 on the float16 tensor cores, from the planes of split_floats.cuh.
//
// a * b = a_high * b_high + (a_high * b_low + a_low * b_high) / 2^11, to 22 bits. Tensor cores
// round toward zero, so the large product starts afresh every 64 terms and joins the total on the
// CUDA cores, while the cross products run. Those are too small to drift, and add up in place.
// What the large product is expected to have lost is added back at the end.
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
    float sums[Engine::kStrips][Engine::kColumns / 2], cross[Engine::kColumns / 2];
    if constexpr (kWithLow) {
      engine.three_products(sums[0], cross, whole_pass(tile));
      if (engine.has_part()) join_part(sums[0], cross, tile);
    } else {
      engine.template sweep<Half, Half>(sums, whole_pass(tile), false);
    }
    if (!engine.relay(sums, tile)) return;
    for_each_strip(sums, tile, [&](auto& strip_sums, const Tile& strip) {
      const bool redo = __any_sync(~0u, !unscale(strip_sums, cross, strip));
      if (lane() == 0) *arguments.redo.flag(strip.batch, strip.row, strip.column) = redo;
      if (redo) return;
      if (is_direct(arguments, strip)) {
        send_strip<T, float>(engine, strip_sums, arguments, strip);
      } else {
        finish_strip<T>(engine, strip_sums, arguments, strip);
      }
    });
  }

  static TW_DEVICE RowScale scale_of(const Scales& scales, i64 matrix, int row, int rows) {
    return row < rows ? scales.rows[matrix * scales.per_matrix + row] : RowScale{1, -infinity()};
  }

  // The lane's upper row, or its lower one.
  TW_DEVICE RowScale scale_of_row(const Tile& strip, int lower) const {
    const int row = strip.row + lane() / 4 + 8 * lower;
    return scale_of(arguments.a_scales, strip.offset.a, row, arguments.shape.m);
  }

  TW_DEVICE RowScale scale_of_column(const Tile& strip, int group) const {
    const int column = strip.column + (group * kWarp + lane()) / kParts<T>;
    return scale_of(arguments.b_scales, strip.offset.b, column, arguments.shape.n);
  }

  // Calls visit(i, of_column) for each i that is a sum of the lane's upper row. Sum i + 2 is below.
  // Each lane holds a few of the columns' scales, and of_column(&RowScale::field) hands them round.
  template <int kGroups, class Visit>
  static TW_DEVICE void for_each_column(const RowScale (&columns)[kGroups], Visit visit) {
    // Unrolled, the compiler shuffles all at once, for which the wider tiles lack the registers.
#pragma unroll(kWithLow ? kGroups : 1)
    for (int group = 0; group < kGroups; ++group) {
      with_constant<0, kGroups - 1>(group, [&](auto which) {
#pragma unroll
        for (int i = 8 * which.value; i < 8 * which.value + 8; ++i) {
          const int owner = i / 2 % 4 * 8 + lane() % 4 * 2 + i % 2;
          visit(i / 2 * 4 + i % 2, [&](float RowScale::* field) {
            return __shfl_sync(~0u, columns[i / 8].*field, owner);
          });
        }
      });
    }
  }

  // The loss is about one unit in the last place, so it joins `cross` before the one rounding.
  // If that ends in zeros, as it does for whole numbers, the sum may be exact and gets nothing.
  static TW_DEVICE float joined(float large, float cross, float loss) {
    if (bit_cast<u32>(cross) & 63) cross = fmaf(large, loss, cross);
    return fmaf(cross, 1 / kLowScale, large);
  }

  // In stream-K each part gets its own loss, since only its own `cross` says whether it has one.
  template <int kSums>
  TW_DEVICE void join_part(float (&sums)[kSums], float (&cross)[kSums], const Tile& strip) const {
    constexpr int kGroups = 2 * kSums / kWarp;
    RowScale rows[] = {scale_of_row(strip, 0), scale_of_row(strip, 1)}, columns[kGroups];
#pragma unroll
    for (int i = 0; i < kGroups; ++i) columns[i] = scale_of_column(strip, i);
    for_each_column(columns, [&](int i, auto of_column) {
      const float loss = of_column(&RowScale::loss);
#pragma unroll
      for (int h = 0; h < 2; ++h) {
        const int at = i + 2 * h;
        sums[at] = joined(sums[at], cross[at], fminf(rows[h].loss, loss)), cross[at] = 0;
      }
    });
  }

  // Adds `cross`, and undoes the scaling of rows and columns. Returns whether to trust every sum.
  template <int kSums>
  TW_DEVICE bool unscale(float (&sums)[kSums], const float (&cross)[kSums],
                         const Tile& strip) const {
    constexpr int kGroups = 2 * kSums / kWarp;
    RowScale rows[] = {scale_of_row(strip, 0), scale_of_row(strip, 1)}, columns[kGroups];
    float least = infinity(), most = 0, highest_floor = fmaxf(rows[0].floor, rows[1].floor);
#pragma unroll
    for (int i = 0; i < kGroups; ++i) {
      columns[i] = scale_of_column(strip, i);
      least = fminf(least, columns[i].factor), most = fmaxf(most, columns[i].factor);
      highest_floor = fmaxf(highest_floor, columns[i].floor);
    }
    // Positive floats compare as their bits do.
    least = bit_cast<float>(__reduce_min_sync(~0u, bit_cast<u32>(least)));
    most = bit_cast<float>(__reduce_max_sync(~0u, bit_cast<u32>(most)));
    bool trusted = least * fminf(rows[0].factor, rows[1].factor) > 0 &&
                   most * fmaxf(rows[0].factor, rows[1].factor) <= arguments.largest_factor;
    if (__any_sync(~0u, highest_floor > 0)) {
      for_each_column(columns, [&](int i, auto of_column) {
        const float floor = of_column(&RowScale::floor);
        // A NaN passes: it is stale and outside the result, or else a factor gave it away.
#pragma unroll
        for (int h = 0; h < 2; ++h) trusted &= !(fabsf(sums[i + 2 * h]) < rows[h].floor + floor);
      });
    }
    for_each_column(columns, [&](int i, auto of_column) {
      const float factor = of_column(&RowScale::factor);
      const float loss = kWithLow ? of_column(&RowScale::loss) : 0;
#pragma unroll
      for (int h = 0; h < 2; ++h) {
        float& sum = sums[i + 2 * h];
        if constexpr (kWithLow) sum = joined(sum, cross[i + 2 * h], fminf(rows[h].loss, loss));
        sum *= rows[h].factor * factor;
      }
    });
    if constexpr (!kWithLow) pin(sums);  // Or the wider tiles spill.
    return trusted;
  }
};

}  // namespace tw
