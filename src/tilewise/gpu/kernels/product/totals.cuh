// Sums whose error does not grow with the number of terms, and their merging across a block.
#pragma once

#include "../float_float.cuh"

namespace tw {

// Integers are exact as they are. With kCareful false, floats are added plainly too.
template <class T, bool kCareful = true>
struct Total {
  T sum;

  TW_DEVICE void add(T term) { sum = sum + term; }
  TW_DEVICE void add(Total other) { add(other.sum); }
  TW_DEVICE T value() const { return sum; }
};

template <>
struct Total<float> {
  double sum;

  TW_DEVICE void add(float term) { sum += term; }
  TW_DEVICE void add(Total other) { sum += other.sum; }
  TW_DEVICE float value() const { return sum; }
};

// Stands in for Total<float>, with no float64. The caller starts each term from `lost`.
struct FloatFloatTotal {
  static constexpr int kMostTerms = 1 << 20;  // Each costs up to 2⁻²⁴·u of the sum that way.
  FloatFloat sum;

  TW_DEVICE float lost() const { return sum.low; }
  TW_DEVICE void add(float term) { sum = FloatFloat::sum(sum.high, term); }
  TW_DEVICE void add(FloatFloatTotal other) { sum = sum + other.sum; }
  // It is finite, and so is any sum of 256 like it.
  TW_DEVICE bool is_in_range() const { return sum.is_finite() && fabsf(sum.high) < 0x1p119f; }
  TW_DEVICE float value() const { return sum.high + sum.low; }
};

template <>
struct Total<double> {
  double sum, lost;

  TW_DEVICE void add(double term) {
    const double before = sum;
    sum += term;
    const double taken = sum - before;
    lost += (before - (sum - taken)) + (term - taken);
  }
  TW_DEVICE void add(Total other) { add(other.sum), lost += other.lost; }
  // Beside an infinity, what was lost is NaN.
  TW_DEVICE double value() const { return lost == lost ? sum + lost : sum; }
};

template <class Real>
struct Total<Complex<Real>> {
  Total<Real> re, im;

  TW_DEVICE void add(Complex<Real> term) { re.add(term.re), im.add(term.im); }
  TW_DEVICE void add(Total other) { re.add(other.re), im.add(other.im); }
  TW_DEVICE Complex<Real> value() const { return {re.value(), im.value()}; }
};

// kSize totals in shared memory, as a power of two of equal layers, to be added up cell by cell.
template <class Cell, int kSize>
struct Layers {
  Cell cells[kSize + kSize / 32 + kSize / 1024];

  // Skewed, so that threads a power of two apart use different banks.
  TW_DEVICE Cell& operator[](u32 i) { return cells[i + i / 32 + i / 1024]; }

  // Leaves the result in the first layer. The order is fixed, eight layers at a time.
  TW_DEVICE void fold(u32 layer_size) {
    __syncthreads();
#pragma unroll 1
    for (u32 size = kSize; size > layer_size;) {
      const u32 folded = larger(size / 8, layer_size);
#pragma unroll 1
      for (u32 i = threadIdx.x; i < folded; i += blockDim.x) {
        Cell total = (*this)[i];
#pragma unroll
        for (u32 layer = 1; layer < 8; ++layer) {
          if (layer * folded < size) total.add((*this)[i + layer * folded]);
        }
        (*this)[i] = total;
      }
      size = folded;
      __syncthreads();
    }
  }
};

}  // namespace tw
