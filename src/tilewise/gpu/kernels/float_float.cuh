// A number as the sum of two floats, which hold about 48 bits. On a card with slow float64, the
// eight float32 operations that add two of these take a fraction of the time of one conversion.
#pragma once

#include "reduce/sums.cuh"
#include "types.cuh"

namespace tw {

struct FloatFloat {
  float high, low;

  // The compiler drops an addition of -0, but not one of +0.
  static TW_DEVICE FloatFloat of(float value) { return {value, -0.0f}; }

  // Exact, unless it overflows.
  static TW_DEVICE FloatFloat sum(float a, float b) {
    const float lost = tilewise::reduce::add_with_error(a, b);
    return {a, lost};
  }

  // Exact, unless it overflows or underflows.
  static TW_DEVICE FloatFloat product(float a, float b) { return {a * b, fmaf(a, b, -(a * b))}; }

  // An overflow, an infinity or a NaN shows in every sum that it has entered.
  TW_DEVICE bool is_finite() const { return (high - high) + (low - low) == 0; }
  TW_DEVICE double value() const { return double(high) + double(low); }
};

// If no term passes through more than d of these and of `product`, a sum errs by at most
// d² · 2⁻⁴⁸ of its terms' magnitudes, to first order.
TW_DEVICE FloatFloat operator+(FloatFloat a, FloatFloat b) {
  const FloatFloat highs = FloatFloat::sum(a.high, b.high);
  return {highs.high, a.low + b.low + highs.low};
}

}  // namespace tw
