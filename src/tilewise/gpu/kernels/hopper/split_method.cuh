// float32 and complex64 on the float16 tensor cores, from the planes of split_floats.cuh.
//
// a * b = a_high * b_high + (a_high * b_low + a_low * b_high) / 2^11, to 22 bits. Tensor cores
// round toward zero, so the large product starts afresh every 64 terms and joins the total on the
// CUDA cores, while the cross products run. Those are too small to drift, and add up in place.
// Without kWithLow only the large product is taken, which has the 11 bits of TF32.
#pragma once

#include "tensor_product.cuh"

namespace tw {

template <class T, bool kWithLow>
class SplitMethod {
  static constexpr int kParts = sizeof(T) / sizeof(float);
  static constexpr int kRealColumns = kWithLow ? 128 : 256, kSums = kRealColumns / 2;

 public:
  static constexpr int kColumns = kRealColumns / kParts, kStepSize = kLineBytes / sizeof(Half);
  using Stages = Ring<kRealColumns, false, false>;

  TW_DEVICE explicit SplitMethod(const TensorArguments& arguments) : arguments_(arguments) {}

  template <class Visit>
  TW_DEVICE void for_each_pass(Visit visit) const {
    visit(0, 0);
  }

  TW_DEVICE void compute(Consumer<Stages>& consumer, const Tile& strip) const {
    float sums[kSums];
    if constexpr (kWithLow) {
      three_products(consumer, sums);
    } else {
      consumer.template sweep<Half, Half>(sums, arguments_.steps, false, [](int) {});
    }

    const bool redo = __any_sync(~0u, !unscale(sums, strip));
    if (StripWriter::lane() == 0)
      *arguments_.redo.flag(strip.batch, strip.row, strip.column) = redo;
    if (redo) return;
    if (arguments_.output.direct) {
      consumer.writer.template send<float>(strip_coordinates(strip, kParts), sums);
    } else {
      consumer.writer.template finish_all<T>(sums, arguments_.output, arguments_.shape, strip);
    }
  }

  TW_DEVICE void close(Consumer<Stages>&) const {}

 private:
  TW_DEVICE void three_products(Consumer<Stages>& consumer, float (&total)[kSums]) const {
    constexpr int kLow = 2;  // A stage has two slices of highs, then their lows.
    float large[kSums], cross[kSums];
#pragma unroll
    for (float& sum : total) sum = 0;

    const auto add_large = [&](auto a, auto b, bool accumulate) {
#pragma unroll
      for (int i = 0; i < kLow; ++i) {
        wgmma<Half, Half>(large, a.slice(i), b.slice(i), accumulate || i > 0);
      }
    };
    const auto add_cross = [&](auto a, auto b, bool accumulate) {
#pragma unroll
      for (int i = 0; i < kLow; ++i) {
        wgmma<Half, Half>(cross, a.slice(i), b.slice(kLow + i), accumulate || i > 0);
        wgmma<Half, Half>(cross, a.slice(kLow + i), b.slice(i), true);
      }
    };

#pragma unroll 1
    for (int step = 0; step < arguments_.steps; step += 2) {
      pin(large);
      consumer.ring.multiply(consumer.index, step == 0, [&](auto a, auto b) {
        add_large(a, b, false);
        add_cross(a, b, step > 0);
      });
      consumer.ring.multiply(consumer.index, false, [&](auto a, auto b) {
        add_large(a, b, true);
        commit_wgmma();
        add_cross(a, b, true);
      });
      pin(large);
#pragma unroll
      for (int i = 0; i < kSums; ++i) total[i] += large[i];
    }
    consumer.ring.drain();
    pin(cross);
#pragma unroll
    for (int i = 0; i < kSums; ++i) total[i] = fmaf(cross[i], 1 / kLowScale, total[i]);
  }

  static TW_DEVICE RowScale scale_of(const Scales& scales, i64 matrix, int row, int rows) {
    return row < rows ? scales.rows[matrix * scales.per_matrix + row] : RowScale{1, -infinity()};
  }

  // Undoes the scaling of rows and columns. Returns whether every sum can be trusted.
  TW_DEVICE bool unscale(float (&sums)[kSums], const Tile& strip) const {
    const int lane = StripWriter::lane();
    const Shape& shape = arguments_.shape;
    RowScale rows[2];
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      rows[h] =
          scale_of(arguments_.a_scales, strip.offset.a, strip.row + lane / 4 + 8 * h, shape.m);
    }
    // Each lane fetches a few of the columns' scales, and hands them round.
    RowScale columns[kRealColumns / kWarp];
    float least = infinity(), most = 0;

#pragma unroll
    for (int i = 0; i < kRealColumns / kWarp; ++i) {
      const int column = strip.column + (i * kWarp + lane) / kParts;
      columns[i] = scale_of(arguments_.b_scales, strip.offset.b, column, shape.n);
      least = fminf(least, columns[i].factor), most = fmaxf(most, columns[i].factor);
    }
    // Positive floats compare as their bits do.
    least = bit_cast<float>(__reduce_min_sync(~0u, bit_cast<u32>(least)));
    most = bit_cast<float>(__reduce_max_sync(~0u, bit_cast<u32>(most)));
    bool trusted = least * fminf(rows[0].factor, rows[1].factor) > 0 &&
                   most * fmaxf(rows[0].factor, rows[1].factor) <= arguments_.largest_factor;
    // Rolled, or the compiler would shuffle all at once, into more registers than there are.
#pragma unroll 1
    for (int group = 0; group < kRealColumns / kWarp; ++group) {
#pragma unroll
      for (int i = 0; i < kSums / 2; ++i) {
        if (i / 8 != group) continue;
        const int owner = i / 2 % 4 * 8 + lane % 4 * 2 + i % 2;
        const float factor = __shfl_sync(~0u, columns[i / 8].factor, owner);
        const float floor = __shfl_sync(~0u, columns[i / 8].floor, owner);
#pragma unroll
        for (int h = 0; h < 2; ++h) {
          float& sum = sums[i / 2 * 4 + 2 * h + i % 2];
          trusted &= fabsf(sum) >= rows[h].floor + floor;
          sum *= rows[h].factor * factor;
        }
      }
    }
    return trusted;
  }

  const TensorArguments& arguments_;
};

}  // namespace tw
