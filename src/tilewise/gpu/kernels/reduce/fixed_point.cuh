// Exact sums: a fixed-point number that holds 2⁶⁴ products of two float64, whatever their size.
//
// It is an array of signed 64-bit words. Word i counts units of 2^(32·i + kLowestExponent), and
// gets less than 2³² from one deposit, so carries can wait for 2³¹ deposits. Three more words count
// the infinities and NaNs. Adding is integer addition, word by word, so no order can change it.
#pragma once

#include "sums.cuh"

namespace tilewise::reduce::fixed_point {

using Word = long long;
using Bits = unsigned long long;

constexpr int kLowestExponent = -2176;
constexpr int kDigits = 136;
constexpr int kPlusInfinities = kDigits, kMinusInfinities = kDigits + 1, kNans = kDigits + 2;
constexpr int kWords = kDigits + 3;

// Far more terms below this than a thread ever sees add up in float64 without overflow.
constexpr double kLargestToAdd = 0x1p900;

constexpr Bits kDigitMask = 0xffffffff;
constexpr Bits kSignBit = 1ull << 63;
constexpr Bits kInfinityBits = 0x7ffull << 52;

// ±magnitude·2^exponent.
struct Dyadic {
  bool negative;
  Bits magnitude;
  int exponent;
};

TILEWISE_ANY_DEVICE bool is_finite(double value) {
  return (bits_of(value) & kInfinityBits) != kInfinityBits;
}

TILEWISE_ANY_DEVICE Dyadic take_apart(double finite) {
  const Bits bits = bits_of(finite), fraction = bits & ((1ull << 52) - 1);
  const int biased = int(bits >> 52) & 0x7ff;
  return {bits >= kSignBit, biased ? fraction | 1ull << 52 : fraction,
          (biased ? biased : 1) - 1075};
}

// The deposits call `add(index, amount)`, which adds to a word.
template <class Add>
TILEWISE_ANY_DEVICE void deposit(Dyadic term, Add add) {
  if (term.magnitude == 0) return;
  const int position = term.exponent - kLowestExponent, index = position / 32;
  const Bits upper = term.magnitude >> (32 - position % 32);
  const Word sign = term.negative ? -1 : 1;
  add(index, sign * Word((term.magnitude << position % 32) & kDigitMask));
  add(index + 1, sign * Word(upper & kDigitMask));
  add(index + 2, sign * Word(upper >> 32));
}

template <class Add>
TILEWISE_ANY_DEVICE void deposit(double term, Add add) {
  if (is_finite(term)) return deposit(take_apart(term), add);
  add(term > 0 ? kPlusInfinities : term < 0 ? kMinusInfinities : kNans, Word(1));
}

template <class Add>
TILEWISE_ANY_DEVICE void deposit_product(double x, double y, Add add) {
  if (!is_finite(x) || !is_finite(y)) return deposit(x * y, add);
  const Dyadic a = take_apart(x), b = take_apart(y);
  const bool negative = a.negative != b.negative;
  const Bits a_low = a.magnitude & kDigitMask, a_high = a.magnitude >> 32;
  const Bits b_low = b.magnitude & kDigitMask, b_high = b.magnitude >> 32;
  const int exponent = a.exponent + b.exponent;
  deposit(Dyadic{negative, a_low * b_low, exponent}, add);
  deposit(Dyadic{negative, a_low * b_high + a_high * b_low, exponent + 32}, add);
  deposit(Dyadic{negative, a_high * b_high, exponent + 64}, add);
}

// Whether x·y is exactly `product` + fma(x, y, -product), and small enough to add up in float64.
TILEWISE_ANY_DEVICE bool splits_exactly(double x, double y, double product) {
  return (fabs(product) < kLargestToAdd) & ((fabs(product) > 0x1p-900) | (x == 0) | (y == 0));
}

// A 64-bit integer is exactly the float64 that holds its leading bits, plus this one.
TILEWISE_ANY_DEVICE double trailing_bits(Bits integer, bool is_signed, double& leading) {
  const bool negative = is_signed && integer >= kSignBit;
  const Bits size = negative ? 0 - integer : integer, trailing = size >> 53 ? size & 0x7ff : 0;
  leading = negative ? -double(size - trailing) : double(size - trailing);
  return negative ? -double(trailing) : double(trailing);
}

// An element is one or two float64 factors. The second is the imaginary part of a complex number,
// or the trailing bits of an integer. This is where a product of two factors goes in conj(x)·y.
struct Pairing {
  int part;  // 0 for real, 1 for imaginary.
  double sign;
  bool trailing;  // Infinities and NaNs act through the leading bits, so here they are left out.
};

TILEWISE_ANY_DEVICE Pairing pair_factors(int i, bool x_is_integer, int j, bool y_is_integer) {
  const bool x_imaginary = i == 1 && !x_is_integer, y_imaginary = j == 1 && !y_is_integer;
  return {x_imaginary != y_imaginary, x_imaginary && !y_imaginary ? -1.0 : 1.0,
          (i == 1 && x_is_integer) || (j == 1 && y_is_integer)};
}

// Brings the words from `first` to before `last` into [0, 2³²). Word `last` takes the sign.
TILEWISE_ANY_DEVICE void carry(Word* words, int first, int last) {
  Word carried = 0;
  for (int index = first; index < last; ++index) {
    carried += words[index];
    words[index] = carried & kDigitMask;
    carried >>= 32;
  }
  words[last] += carried;
}

// Where a number's digits are not zero. There are none if top < first.
struct Digits {
  int first, top;
  bool negative;
};

// Leaves the words as the digits of the number's magnitude.
TILEWISE_ANY_DEVICE Digits to_digits(Word* words) {
  int first = 0, top = kDigits - 1;
  while (first < top && words[first] == 0) ++first;
  while (top > first && (words[top] | words[top - 1]) == 0) --top;
  carry(words, first, top);
  const bool negative = words[top] < 0;
  if (negative) {
    for (int index = first; index <= top; ++index) words[index] = -words[index];
    carry(words, first, top);
  }
  while (top >= first && words[top] == 0) --top;
  return {first, top, negative};
}

// The leading 128 bits of a number, and whether any others are set.
struct Window {
  Bits high, low;
  int exponent;  // Of the top bit of `high`.
  bool sticky;
};

// Moves the window down by 1 to 32 bits, over `digit`.
TILEWISE_ANY_DEVICE void slide(Window& window, int bits, Bits& digit) {
  window.high = window.high << bits | window.low >> (64 - bits);
  window.low = window.low << bits | digit >> (32 - bits);
  digit = (digit << bits) & kDigitMask;
  window.exponent -= bits;
}

// Takes carried digits, of which number `top` is the highest that is not zero. Sets the top bit.
TILEWISE_ANY_DEVICE Window leading_bits(const Word* words, int first, int top) {
  const auto digit = [=](int index) { return index < first ? Bits(0) : Bits(words[index]); };
  Window window = {digit(top) << 32 | digit(top - 1), digit(top - 2) << 32 | digit(top - 3),
                   32 * top + 31 + kLowestExponent, false};
  Bits next = digit(top - 4);
  for (int bits = 16; bits > 0; bits /= 2) {
    if (window.high >> (64 - bits) == 0) slide(window, bits, next);
  }
  for (int index = first; index < top - 4; ++index) next |= words[index];
  window.sticky = next != 0;
  return window;
}

// The schoolbook method, a bit at a time, to a few more bits than float64 has.
TILEWISE_ANY_DEVICE Window square_root(Window square) {
  constexpr int kBits = 56;
  const int exponent = square.exponent >> 1;
  int taken = 1 + (square.exponent & 1);  // Pairs of bits are counted from the binary point.
  Bits root = 0, remainder = 0, zero = 0;
  for (int step = 0; step < kBits; ++step, taken = 2) {
    remainder = remainder << 2 | square.high >> (64 - taken);
    slide(square, taken, zero);
    const Bits trial = root << 2 | 1;
    root = root << 1 | (remainder >= trial);
    if (remainder >= trial) remainder -= trial;
  }
  return {root << (64 - kBits), 0, exponent, square.sticky || (remainder | square.high) != 0};
}

// The bits of the nearest float64, ties to even. `to_odd` instead marks an inexact value in the
// last bit, so that rounding it again, to a narrower type, gives what one rounding would.
TILEWISE_ANY_DEVICE Bits round_bits(Window window, bool to_odd) {
  if (window.exponent > 1023) return kInfinityBits;
  if (window.exponent < -1075) return 0;
  const int exponent = window.exponent < -1022 ? -1022 : window.exponent;
  const int dropped = 11 + exponent - window.exponent;
  const Bits kept = window.high >> 1 >> (dropped - 1);
  const Bits rest = window.high << (64 - dropped) | (window.sticky || window.low != 0);
  const Bits bits = (Bits(exponent + 1022) << 52) + kept;
  return to_odd ? bits | (rest != 0) : bits + (rest > kSignBit - (kept & 1));
}

// The sum or its square root, rounded for a result of float64 or, if `narrow`, of fewer bits.
// It overwrites the words.
TILEWISE_ANY_DEVICE double rounded(Word* words, bool root, bool narrow) {
  const bool plus = words[kPlusInfinities] != 0, minus = words[kMinusInfinities] != 0;
  if (words[kNans] != 0 || (plus && minus)) return from_bits(kInfinityBits | 1ull << 51);
  if (plus || minus) return from_bits(minus ? kSignBit | kInfinityBits : kInfinityBits);

  const auto [first, top, negative] = to_digits(words);
  if (top < first) return 0.0;
  const Window window = leading_bits(words, first, top);
  const Bits bits = round_bits(root ? square_root(window) : window, narrow);
  return from_bits(negative ? kSignBit | bits : bits);
}

}  // namespace tilewise::reduce::fixed_point
