// Conversions between element types. Each rounds once, to nearest even.
#pragma once

#include <cmath>
#include <cstring>
#include <limits>

#include "core/types.h"

namespace tilewise {
inline namespace TILEWISE_ISA {

template <class To, class From>
inline To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

inline float widen(BFloat16 x) { return bit_cast<float>(uint32_t(x.bits) << 16); }

inline float widen(Float16 x) {
  const uint32_t sign = uint32_t(x.bits & 0x8000) << 16, magnitude = x.bits & 0x7fff;
  const uint32_t rebias = magnitude >= 0x7c00 ? 0x70000000 : 0x38000000;
  const uint32_t subnormal = bit_cast<uint32_t>(float(int32_t(magnitude)) * 0x1p-24f);
  return bit_cast<float>(sign | (magnitude < 0x400 ? subnormal : (magnitude << 13) + rebias));
}

// From an E4M3 code that is extended by its sign and shifted left by 7, to the bits of a float16
// that is 256 times smaller. For numbers or vectors. Only in a NaN does the sum carry into bit 14.
template <class Bits>
inline Bits e4m3_as_float16(Bits shifted) {
  return shifted ^ ((shifted + 0x80) & 0x4000);
}

inline float widen(Float8E4M3 x) {
  return 256 * widen(Float16{e4m3_as_float16(uint16_t(int8_t(x.bits) * 128))});
}

inline float widen(Float8E5M2 x) { return widen(Float16{uint16_t(x.bits << 8)}); }

inline BFloat16 round_to_bfloat16(float x) {
  const uint32_t bits = bit_cast<uint32_t>(x);
  const uint32_t rounded = bits + 0x7fff + (bits >> 16 & 1);
  return {uint16_t((x != x ? bits | 0x400000 : rounded) >> 16)};
}

inline Float16 round_to_float16(float x) {
  const uint32_t sign = bit_cast<uint32_t>(x) >> 16 & 0x8000;
  const float size = std::fabs(x);
  const uint32_t bits = bit_cast<uint32_t>(size);
  if (x != x) return {uint16_t(sign | 0x7e00)};
  if (size >= 65520.0f) return {uint16_t(sign | 0x7c00)};
  // The last place of one half is that of a subnormal float16, so this addition does the rounding.
  if (size < 0x1p-14f) return {uint16_t(sign | bit_cast<uint32_t>(size + 0.5f))};
  return {uint16_t(sign | (bits - 0x38000000 + 0xfff + (bits >> 13 & 1)) >> 13)};
}

// Truncates, and sets the last bit if anything was lost. Rounding this to a 16-bit float gives what
// rounding `x` itself would.
inline float round_to_odd(double x) {
  const float nearest = float(x);
  if (double(nearest) == x || x != x) return nearest;
  const bool overshot = std::fabs(double(nearest)) > std::fabs(x);
  return bit_cast<float>((bit_cast<uint32_t>(nearest) - overshot) | 1);
}

// To the same kind or a higher one, or from an integer to Bool. Integers wrap. An integer reaches a
// 16-bit float through double.
template <class To, class From>
inline To convert(From x) {
  if constexpr (std::is_same_v<From, Bool>) {
    return convert<To>(uint8_t(x.byte != 0));
  } else if constexpr (std::is_same_v<To, From>) {
    return x;
  } else if constexpr (is_half<From> || is_float8<From>) {
    return convert<To>(widen(x));
  } else if constexpr (is_complex<From>) {
    return {decltype(To::re)(x.re), decltype(To::re)(x.im)};
  } else if constexpr (is_complex<To>) {
    return {decltype(To::re)(x), 0};
  } else if constexpr (std::is_same_v<To, Bool>) {
    return {x != 0};
  } else if constexpr (is_half<To> && !std::is_same_v<From, float>) {
    return convert<To>(round_to_odd(double(x)));
  } else if constexpr (std::is_same_v<To, Float16>) {
    return round_to_float16(x);
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return round_to_bfloat16(x);
  } else {
    return To(x);
  }
}

// Replaces a NaN by the positive quiet one with no payload, which `convert` keeps in that form.
template <class T>
inline T canonical(T x) {
  if constexpr (is_complex<T>) {
    return {canonical(x.re), canonical(x.im)};
  } else {
    return x != x ? std::numeric_limits<T>::quiet_NaN() : x;
  }
}

}  // namespace TILEWISE_ISA
}  // namespace tilewise
