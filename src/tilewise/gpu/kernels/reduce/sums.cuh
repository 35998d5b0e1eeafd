// Partial sums that may round: how to add to one, merge two, and finish.
//
// This file and fixed_point.cuh are plain C++, and the CPU extension includes them too, so both
// devices share one definition of the arithmetic. Nothing here survives contraction or fast-math.
#pragma once

#ifdef __HIPCC__
#include "../hip.cuh"
#endif

#if defined(__CUDACC__) || defined(__HIPCC__)
#define TILEWISE_ANY_DEVICE __device__ __forceinline__
#else
#include <math.h>
#include <string.h>
// Static, since each instruction set needs a copy of its own.
#define TILEWISE_ANY_DEVICE static inline
#endif

namespace tilewise::reduce {

// x, |x|² and conj(x)·y; then the two of moments.cuh, whose terms are called samples.
enum class Term : int { value, square, product, mean, variance };

TILEWISE_ANY_DEVICE unsigned long long bits_of(double value) {
  unsigned long long bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

TILEWISE_ANY_DEVICE double from_bits(unsigned long long bits) {
  double value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

// Adds `term` to `sum`, and returns exactly what the rounding lost (Knuth's two-sum).
template <class Doubles>
TILEWISE_ANY_DEVICE Doubles add_with_error(Doubles& sum, Doubles term) {
  const Doubles before = sum;
  sum = before + term;
  const Doubles taken = sum - before;
  return (before - (sum - taken)) + (term - taken);
}

// Modulo 2⁶⁴.
using Integer = unsigned long long;

TILEWISE_ANY_DEVICE void add(Integer& sum, Integer term) { sum += term; }
TILEWISE_ANY_DEVICE void merge(Integer& sum, Integer other) { sum += other; }
TILEWISE_ANY_DEVICE void add(double& sum, double term) { sum += term; }
TILEWISE_ANY_DEVICE void merge(double& sum, double other) { sum += other; }

// The value of a sum, or with `root` its square root.
TILEWISE_ANY_DEVICE double total(double sum, bool root) { return root ? sqrt(sum) : sum; }

TILEWISE_ANY_DEVICE double total(Integer sum, bool root) {
  return total(double((long long)sum), root);
}

// A sum, and the sum of its rounding errors.
struct Compensated {
  double high, low;
};

TILEWISE_ANY_DEVICE void add(Compensated& sum, double term) {
  sum.low += add_with_error(sum.high, term);
}

TILEWISE_ANY_DEVICE void merge(Compensated& sum, Compensated other) {
  sum.low += other.low + add_with_error(sum.high, other.high);
}

// An infinite sum makes its errors NaN, and then they are left out.
TILEWISE_ANY_DEVICE double total(Compensated sum, bool root) {
  return total(sum.high + (sum.low - sum.low == 0 ? sum.low : 0.0), root);
}

// A sum of squares of values that were first multiplied by scale_of(range). A range's squares stay
// so far from both ends of float64 that neither 2⁶⁴ of them overflow, nor underflow matters.
struct Scaled {
  static constexpr int kTiny = 0, kOrdinary = 1, kHuge = 2;
  Compensated sum;
  long long range;
};

TILEWISE_ANY_DEVICE double scale_of(long long range) {
  return range == Scaled::kTiny ? 0x1p600 : range == Scaled::kOrdinary ? 1.0 : 0x1p-600;
}

// The range that suits a sum of unscaled squares, which may have overflowed or underflowed.
TILEWISE_ANY_DEVICE int range_for(double squares) {
  return squares < 0x1p-800 ? Scaled::kTiny : squares < 0x1p800 ? Scaled::kOrdinary : Scaled::kHuge;
}

TILEWISE_ANY_DEVICE void raise_range(Scaled& scaled, long long range) {
  for (; scaled.range < range; ++scaled.range) {
    scaled.sum = {scaled.sum.high * 0x1p-600 * 0x1p-600, scaled.sum.low * 0x1p-600 * 0x1p-600};
  }
}

TILEWISE_ANY_DEVICE void merge(Scaled& scaled, Scaled other) {
  raise_range(scaled, other.range);
  raise_range(other, scaled.range);
  merge(scaled.sum, other.sum);
}

TILEWISE_ANY_DEVICE double total(Scaled scaled, bool root) {
  const double undo = scale_of(Scaled::kHuge - scaled.range);
  return total(scaled.sum, root) * undo * (root ? 1.0 : undo);
}

}  // namespace tilewise::reduce
