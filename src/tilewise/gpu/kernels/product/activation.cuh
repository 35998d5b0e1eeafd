// The activations. core/activation.py explains the smooth ones, and has their coefficients.
#pragma once

#include "../types.cuh"

namespace tw {

enum class ActivationKind : int { kNone, kRelu, kGelu, kGeluTanh, kSilu };

// A NaN stays one.
template <class T>
TW_DEVICE T relu(T x) {
#if __CUDA_ARCH__ >= 800
  if constexpr (kSame<T, float>) {
    asm("max.NaN.f32 %0, %0, 0f00000000;" : "+f"(x));
    return x;
  }
#endif
  return x <= 0 ? 0 : x;
}

// These two are one instruction each, and good to two units in the last place.
TW_DEVICE float quick_exp2(float x) {
#ifdef __CUDA_ARCH__
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return exp2f(x);
#endif
}

TW_DEVICE float quick_reciprocal(float x) {
#ifdef __CUDA_ARCH__
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return 1 / x;
#endif
}

struct Activation {
  static constexpr int kShort = 6, kLong = 9;

  ActivationKind kind;
  float coefficients[kLong];
  bool is_long, logistic;

  // Plans give only real floats an activation.
  template <class T, int N>
  TW_DEVICE void apply(T (&values)[N]) const {
    if constexpr (kIsFloat<T>) is_smooth() ? apply_smooth(values) : rectify(values);
  }

  TW_DEVICE bool is_smooth() const { return kind > ActivationKind::kRelu; }

  template <class T, int N>
  TW_DEVICE void rectify(T (&values)[N]) const {
    if (kind != ActivationKind::kRelu) return;
#pragma unroll
    for (T& value : values) value = relu(value);
  }

  // With only the length of polynomial that `tail_of` gives a result of this type.
  template <class Stored, int N>
  TW_DEVICE void apply_smooth_for(float (&values)[N]) const {
    logistic ? subtract_tails<kShort, true>(values)
             : subtract_tails<sizeof(Stored) == 2 ? kShort : kLong, false>(values);
  }

  template <int N>
  TW_DEVICE void apply_smooth(float (&values)[N]) const {
    if (logistic) {
      subtract_tails<kShort, true>(values);
    } else if (is_long) {
      subtract_tails<kLong, false>(values);
    } else {
      subtract_tails<kShort, false>(values);
    }
  }

  // With no branch inside, the exponentials of some values overlap the polynomials of others.
  template <int kCoefficients, bool kLogistic, int N>
  TW_DEVICE void subtract_tails(float (&values)[N]) const {
    constexpr float kFar = 128;  // Every tail is zero from here on, and ∞ · 0 would be NaN.
#pragma unroll
    for (float& value : values) {
      const float t = fminf(fabsf(value), kFar);
      float tail = coefficients[0];
#pragma unroll
      for (int i = 1; i < kCoefficients; ++i) tail = fmaf(tail, t, coefficients[i]);
      tail = quick_exp2(tail);
      if (kLogistic) tail *= quick_reciprocal(1 + tail);
      value = fmaf(-t, tail, relu(value));
    }
  }

  template <int N>
  TW_DEVICE void apply_smooth(double (&values)[N]) const {
    constexpr double kFar = 1024, kScale = 1.5957691216057308, kCube = 0.044715;
    // Rolled, with the next value moved to the top, so that these long functions are compiled once.
#pragma unroll 1
    for (int i = 0; i < N; ++i) {
      const double x = values[0], t = fmin(fabs(x), kFar);
      double tail;
      if (kind == ActivationKind::kGelu) {
        tail = erfc(t * 0.7071067811865476) / 2;
      } else {
        tail = exp(kind == ActivationKind::kSilu ? -t : -kScale * fma(kCube * t, t * t, t));
        // Newton's method, since a division is a call, for which some kernels lack the registers.
        double inverse = quick_reciprocal(1 + tail);
#pragma unroll
        for (int step = 0; step < 2; ++step) {
          inverse = fma(fma(-tail, inverse, 1 - inverse), inverse, inverse);
        }
        tail *= inverse;
      }
#pragma unroll
      for (int j = 0; j + 1 < N; ++j) values[j] = values[j + 1];
      values[N - 1] = fma(-t, tail, relu(x));
    }
  }
};

}  // namespace tw
