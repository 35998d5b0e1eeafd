#include "ptx/types.h"

#include <algorithm>
#include <cmath>

namespace sim {
namespace {

double two_to(int exponent) { return from_word<double>(Word(exponent + 1023) << 52); }

// The other floats keep their last exponent for infinities and NaNs.
bool has_infinity(const Type& type) { return type.exponent != 4; }

Word largest_of(const Type& type) {
  const Word all = ones(type.exponent + type.fraction);
  return has_infinity(type) ? all - (1ull << type.fraction) : all - 1;
}

int padding_of(const Type& type) { return type.bits - 1 - type.exponent - type.fraction; }

}  // namespace

double round_to_whole(double x, Rounding rounding) {
  switch (rounding) {
    case Rounding::kNearest:
      return std::nearbyint(x);
    case Rounding::kTowardZero:
      return std::trunc(x);
    case Rounding::kDown:
      return std::floor(x);
    case Rounding::kUp:
      return std::ceil(x);
    default:
      return std::round(x);
  }
}

double decode(const Type& type, Word bits) {
  if (type.bits == 64) return from_word<double>(bits);
  if (type.fraction == 23) return from_word<float>(bits);
  const Word magnitude = (bits & ones(type.bits - 1)) >> padding_of(type);
  const int above = std::max<int>(magnitude >> type.fraction, 1) - 1;
  double x = int(magnitude - (Word(above) << type.fraction)) *
             two_to(type.least_exponent() + above - type.fraction);
  if (magnitude > largest_of(type)) {
    x = has_infinity(type) && magnitude == largest_of(type) + 1 ? INFINITY : NAN;
  }
  return from_word<double>(to_word(x) | bits >> (type.bits - 1) << 63);
}

Word encode(const Type& type, double x, Rounding rounding, bool saturates) {
  if (type.bits == 64) return to_word(x);
  if (x != x) return ones(type.exponent + type.fraction) << padding_of(type);
  const bool is_negative = std::signbit(x);
  Word magnitude = largest_of(type) + 1;
  if (std::isfinite(x)) {
    const int exponent = std::max(int(to_word(x) >> 52 & 0x7ff) - 1023, type.least_exponent());
    const double steps = round_to_whole(x * two_to(type.fraction - exponent), rounding);
    magnitude = (Word(exponent - type.least_exponent()) << type.fraction) + int(std::abs(steps));
    saturates |= rounding == Rounding::kTowardZero ||
                 rounding == (is_negative ? Rounding::kUp : Rounding::kDown);
  }
  magnitude = std::min(magnitude, largest_of(type) + !saturates);
  return Word(is_negative) << (type.bits - 1) | magnitude << padding_of(type);
}

}  // namespace sim
