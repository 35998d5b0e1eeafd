// The true mean or variance, from the fixed-point sums of fixed_point.cuh, for both devices.
//
// A variance is (n·Σ|x|² − |Σx|²) / (n·divisor). Its numerator fits the same fixed point, so all is
// done in whole numbers. The sums count their NaNs apart, which gives n.
#pragma once

#include "fixed_point.cuh"
#include "moments.cuh"

namespace tilewise::reduce::fixed_point {

// Adds ±product at a digit. The part that would lie above the top word is zero.
TILEWISE_ANY_DEVICE void add_at(Word* words, int index, Word sign, Bits product) {
  if (product == 0) return;
  words[index] += sign * Word(product & kDigitMask);
  if (product >> 32) words[index + 1] += sign * Word(product >> 32);
}

// For a number that is not negative.
TILEWISE_ANY_DEVICE void multiply(Word* words, Bits factor) {
  const Digits digits = to_digits(words);
  for (int index = digits.top; index >= digits.first; --index) {
    const Bits digit = words[index];
    words[index] = 0;
    add_at(words, index, 1, digit * (factor & kDigitMask));
    add_at(words, index + 1, 1, digit * (factor >> 32));
  }
}

TILEWISE_ANY_DEVICE void subtract_square(Word* words, Word* root) {
  const Digits digits = to_digits(root);
  for (int i = digits.first; i <= digits.top; ++i) {
    for (int j = digits.first; j <= digits.top; ++j) {
      add_at(words, i + j + kLowestExponent / 32, -1, Bits(root[i]) * Bits(root[j]));
    }
  }
}

// One step of a long division: takes the next bit, and returns that of the quotient.
TILEWISE_ANY_DEVICE Bits divide_bit(Bits& remainder, Bits bit, Bits divisor) {
  remainder = remainder << 1 | bit;
  const bool fits = remainder >= divisor;
  remainder -= fits ? divisor : 0;
  return fits;
}

// The number over whole·divisor, rounded as by `rounded`. One division feeds the next.
TILEWISE_ANY_DEVICE double quotient(Word* words, Bits whole, double divisor, bool narrow) {
  const Digits digits = to_digits(words);
  if (digits.top < digits.first) return 0.0;
  const Dyadic other = take_apart(divisor);
  Bits leading = 0, remainders[2] = {};
  int index = digits.top, bits_left = 32;
  Bits digit = words[index];
  for (; leading < kSignBit; --bits_left) {
    if (bits_left == 0) bits_left = 32, digit = --index < digits.first ? 0 : words[index];
    const Bits bit = divide_bit(remainders[0], digit >> 31, whole);
    leading = leading << 1 | divide_bit(remainders[1], bit, other.magnitude);
    digit = (digit << 1) & kDigitMask;
  }
  Bits rest = digit | remainders[0] | remainders[1];
  for (int below = digits.first; below < index; ++below) rest |= words[below];
  const int exponent = 32 * index + bits_left + 63 + kLowestExponent - other.exponent;
  const Bits bits = round_bits({leading, 0, exponent, rest != 0}, narrow);
  return from_bits(digits.negative ? kSignBit | bits : bits);
}

// The next two overwrite the words.
TILEWISE_ANY_DEVICE double exact_mean(Word* words, const Statistic& statistic, bool narrow) {
  const double divisor = divisor_of(double(statistic.terms - words[kNans]), statistic);
  if (divisor != divisor) return divisor;
  const bool plus = words[kPlusInfinities] != 0, minus = words[kMinusInfinities] != 0;
  if (plus && minus) return from_bits(kInfinityBits | 1ull << 51);
  if (plus || minus) return from_bits(minus ? kSignBit | kInfinityBits : kInfinityBits);
  return quotient(words, 1, divisor, narrow);
}

// `words` has a sum for each part, and then that of the squares.
TILEWISE_ANY_DEVICE double exact_variance(Word* words, int parts, const Statistic& statistic,
                                          bool narrow) {
  const Word count = statistic.terms - words[kNans];
  const double divisor = divisor_of(double(count), statistic);
  Word* squares = words + parts * kWords;
  if (divisor != divisor || squares[kPlusInfinities] != 0)
    return from_bits(kInfinityBits | 1ull << 51);
  multiply(squares, count);
  for (int part = 0; part < parts; ++part) subtract_square(squares, words + part * kWords);
  return quotient(squares, count, divisor, narrow);
}

}  // namespace tilewise::reduce::fixed_point
