// Eight columns go at a time.
#include "ptx/tensor_core.h"

#include <algorithm>

#include "machine/machine.h"

namespace sim {

WarpProduct warp_product;

namespace {

using Floats = float __attribute__((vector_size(32), may_alias));
using Integers = int __attribute__((vector_size(32), may_alias));
using Doubles = double __attribute__((vector_size(32)));
using Longs = long __attribute__((vector_size(32)));
using FourFloats = float __attribute__((vector_size(16)));
using FourIntegers = int __attribute__((vector_size(16)));

Integers larger(Integers a, Integers b) { return a > b ? a : b; }

// Zero, if that is subnormal.
Floats power_of_two(Integers exponent) { return Floats(larger(exponent + 127, Integers{}) << 23); }

// significand × 2^exponent. Infinities and NaNs are their own significands.
struct Split {
  Floats significand;
  Integers exponent;

  Split() = default;
  Split(Floats x, int least_exponent) {
    exponent = larger((Integers(x) >> 23 & 255) - 127, Integers{} + least_exponent);
    significand = exponent == 128 ? x : x * power_of_two(1 - exponent) / 2;
    exponent = x == 0 ? -400 : exponent;
  }
};

// (first + second) × 2^exponent, cut toward zero. Too large a number still becomes infinite.
Floats truncated(Integers first, Integers second, Integers exponent, int fraction_bits) {
  union {
    Floats whole;
    FourFloats halves[2];
  } result;
  for (int half = 0; half < 2; ++half) {
    const auto part = [&](const Integers& x) {
      FourIntegers four;
      return __builtin_memcpy(&four, (const char*)&x + 16 * half, 16), four;
    };
    const Doubles unit = Doubles(__builtin_convertvector(part(exponent) + 1023, Longs) << 52);
    Doubles x = __builtin_convertvector(part(first), Doubles) +
                __builtin_convertvector(part(second), Doubles);
    x = Doubles(Longs(x * unit) & -(1l << (52 - fraction_bits)));
    const FourFloats nearest = __builtin_convertvector(x, FourFloats);
    // Only a subnormal can have been rounded.
    const Doubles back = __builtin_convertvector(nearest, Doubles);
    const Longs has_grown = back * back > x * x && x * x < 1;
    result.halves[half] =
        FourFloats(FourIntegers(nearest) + __builtin_convertvector(has_grown, FourIntegers));
  }
  return result.whole;
}

Floats add_step(Floats so_far, const float* a, const int* a_exponents, const Split* b, int terms,
                Adder adder) {
  const Split sum(so_far, -126);
  Integers top = sum.exponent;
  for (int i = 0; i < terms; ++i) top = larger(top, a_exponents[i] + b[i].exponent);
  const Integers unit = top - adder.fraction_bits;
  const auto in_units = [&](Floats significand, Integers exponent) {
    return __builtin_convertvector(significand * power_of_two(exponent - unit), Integers);
  };
  // One integer could overflow.
  Integers even = in_units(sum.significand, sum.exponent), odd = {};
  Floats plain = sum.significand;
  for (int i = 0; i < terms; i += 2) {
    const Floats first = a[i] * b[i].significand, second = a[i + 1] * b[i + 1].significand;
    even += in_units(first, a_exponents[i] + b[i].exponent);
    odd += in_units(second, a_exponents[i + 1] + b[i + 1].exponent);
    plain += first + second;
  }
  const Floats special = plain == plain ? plain : Floats(Integers{} + 0x7fffffff);
  return plain * 0 == 0 ? truncated(even, odd, unit, adder.result_fraction_bits) : special;
}

void multiply_floats(int a_least, int b_least, int n, int k, Adder adder) {
  WarpProduct& product = warp_product;
  alignas(32) static float a[WarpProduct::kRows][WarpProduct::kMostTerms];
  alignas(32) static int a_exponents[WarpProduct::kRows][WarpProduct::kMostTerms];
  static Split b[WarpProduct::kMostTerms];
  for (int row = 0; row < WarpProduct::kRows; ++row) {
    for (int i = 0; i < k; i += 8) {
      const Split split((Floats&)product.a[row][i], a_least);
      (Floats&)a[row][i] = split.significand, (Integers&)a_exponents[row][i] = split.exponent;
    }
  }
  const int terms = std::min(adder.terms, k);
  for (int column = 0; column < n; column += 8) {
    for (int i = 0; i < k; ++i) b[i] = Split((Floats&)product.b[i][column], b_least);
    for (int i = 0; i < k; i += terms) {
      for (int row = 0; row < WarpProduct::kRows; ++row) {
        Floats& sum = (Floats&)product.d[row][column];
        sum = add_step(sum, &a[row][i], &a_exponents[row][i], b + i, terms, adder);
      }
    }
  }
}

// One instruction's sum is under 2^24, so floats hold it exactly.
void multiply_integers(int n, int k) {
  WarpProduct& product = warp_product;
  for (int column = 0; column < n; column += 8) {
    Floats sums[WarpProduct::kRows] = {};
    for (int i = 0; i < k; ++i) {
#pragma GCC unroll 16
      for (int row = 0; row < WarpProduct::kRows; ++row) {
        sums[row] += product.a[row][i] * (Floats&)product.b[i][column];
      }
    }
    for (int row = 0; row < WarpProduct::kRows; ++row) {
      (Integers&)product.d[row][column] += __builtin_convertvector(sums[row], Integers);
    }
  }
}

}  // namespace

// For 8-bit floats, mma gets the narrow adder of the first cards that had it, on any card.
Adder adder_for(const Type& factor, bool is_wgmma) {
  if (factor.bits == 8) return {is_wgmma ? 32 : 16, 13, 13};
  return card.major >= 9 ? Adder{256 / factor.bits, 25, 23} : Adder{128 / factor.bits, 24, 23};
}

void multiply(const Type& a, const Type& b, int n, int k, Adder adder) {
  a.is_float() ? multiply_floats(a.least_exponent(), b.least_exponent(), n, k, adder)
               : multiply_integers(n, k);
}

FactorReader::FactorReader(const Type& type) : mask_(ones(type.bits)) {
  static std::map<const Type*, std::vector<float>> tables;
  if (type.bits == 32) {
    mask_ <<= 23 - type.fraction;
    return;
  }
  std::vector<float>& table = tables[&type];
  for (Word bits = table.size(); bits <= mask_; ++bits) {
    table.push_back(type.is_float() ? decode(type, bits) : type.integer(bits));
  }
  table_ = table.data();
}

}  // namespace sim
