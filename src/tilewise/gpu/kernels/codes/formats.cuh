// The formats of quantised codes. core/formats.py says how those of 4 bits lie in memory.
#pragma once

#include "../types.cuh"

namespace tw {

enum class Format : int { kInt8, kInt4, kE4M3, kE5M2, kE2M1 };

constexpr int kChunkCodes = 32;  // Of 4 bits, in 16 bytes.
constexpr int kInt4Offset = 8;

TW_DEVICE constexpr bool has_4_bits(Format format) {
  return format == Format::kInt4 || format == Format::kE2M1;
}

TW_DEVICE constexpr bool is_integer(Format format) {
  return format == Format::kInt8 || format == Format::kInt4;
}

template <Format kFormat>
struct FormatTag {
  static constexpr Format value = kFormat;
};

template <class Visit>
TW_DEVICE void with_format(Format format, Visit visit) {
  // clang-format off
  switch (format) {
    case Format::kInt8: return visit(FormatTag<Format::kInt8>{});
    case Format::kInt4: return visit(FormatTag<Format::kInt4>{});
    case Format::kE4M3: return visit(FormatTag<Format::kE4M3>{});
    case Format::kE5M2: return visit(FormatTag<Format::kE5M2>{});
    case Format::kE2M1: return visit(FormatTag<Format::kE2M1>{});
  }
  // clang-format on
  __builtin_unreachable();
}

// The code in the lowest bits, less the zero point if it is an integer. The result is exact.
template <Format kFormat>
TW_DEVICE float decode(u32 bits, float zero_point = 0) {
  // Floats from 2^23 on count in ones. The fields of a small float, shifted into place, read as a
  // float32 that is too small by a power of two, subnormals included.
  if constexpr (kFormat == Format::kInt8) {
    return bit_cast<float>((bits & 0xff) ^ 0x4b000080u) - (0x1p23f + 128 + zero_point);
  } else if constexpr (kFormat == Format::kInt4) {
    return bit_cast<float>((bits & 0xf) | 0x4b000000u) - (0x1p23f + kInt4Offset + zero_point);
  } else if constexpr (kFormat == Format::kE4M3) {
    const u32 fields = u32(i32(bits << 24) >> 4) & 0x87f00000u;
    return bit_cast<float>((bits & 0x7f) == 0x7f ? 0x7fc00000u : fields) * 0x1p120f;
  } else if constexpr (kFormat == Format::kE5M2) {
    return widen(Half{u16(bits << 8)});
  } else {
    return bit_cast<float>(u32(i32(bits << 28) >> 6) & 0x81c00000u) * 0x1p126f;
  }
}

// The nearest code of a small float, for a value that it has the range for. As round_to_half does.
template <int kExponentBits, int kFractionBits>
TW_DEVICE u32 round_to_small_float(float x) {
  constexpr u32 kLeastExponent = 127 + 2 - (1 << (kExponentBits - 1));
  const u32 exponent = larger(bit_cast<u32>(fabsf(x)) >> 23, kLeastExponent);
  const float shifted = fabsf(x) + bit_cast<float>((exponent + 23 - kFractionBits) << 23);
  const u32 steps = bit_cast<u32>(shifted) & 0xff;
  const u32 sign = bit_cast<u32>(x) >> 31 << (kExponentBits + kFractionBits);
  return sign | (((exponent - kLeastExponent) << kFractionBits) + steps);
}

// As it is stored.
template <Format kFormat>
TW_DEVICE u32 encode(float x) {
  if constexpr (kFormat == Format::kInt8) {
    return bit_cast<u32>(x + 0x1.8p23f) & 0xff;
  } else if constexpr (kFormat == Format::kInt4) {
    return bit_cast<u32>(x + (0x1.8p23f + kInt4Offset)) & 0xf;
  } else if constexpr (kFormat == Format::kE4M3) {
    return round_to_small_float<4, 3>(x);
  } else if constexpr (kFormat == Format::kE5M2) {
    return round_to_small_float<5, 2>(x);
  } else {
    return round_to_small_float<2, 1>(x);
  }
}

}  // namespace tw
