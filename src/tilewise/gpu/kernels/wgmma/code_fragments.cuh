// From a step's codes in shared memory to wgmma's first operand, as 16-bit floats in registers.
//
// A row is a line of 128 bytes, or of 64 for 4-bit codes. Every conversion here is exact.
#pragma once

#include "../codes/formats.cuh"
#include "../mma/instructions.cuh"
#include "../planes/halves.cuh"
#include "ring.cuh"

namespace tw {

template <class Narrow>
TW_DEVICE u32 multiply_add_pairs(u32 a, u32 b, u32 c) {
  if constexpr (kSame<Narrow, Half>) {
    asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  } else {
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  }
  return a;
}

template <class Narrow>
TW_DEVICE u32 multiply_pairs(u32 a, u32 b) {
  if constexpr (kSame<Narrow, Half>) {
    asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  } else {
    asm("mul.rn.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  }
  return a;
}

// An unsigned byte, read as a 16-bit float, counts in the smallest subnormals. The largest power of
// two then leaves integer codes too small by this factor.
template <class Narrow>
constexpr float kIntegerShrinking = kSame<Narrow, Half> ? 0x1p9f : 0x1p6f;

template <class Narrow, Format kFormat, int N>
TW_DEVICE void undo_shrinking(float (&sums)[N]) {
#pragma unroll
  for (float& sum : sums) sum *= is_integer(kFormat) ? kIntegerShrinking<Narrow> : 1;
}

// Makes pairs of one row's codes, within one block.
template <class Narrow, Format kFormat>
class PairDecoder {
 public:
  TW_DEVICE explicit PairDecoder(float zero_point) {
    constexpr float kOffset = kFormat == Format::kInt4 ? kInt4Offset : 128;
    constexpr float kUnit = -1 / kIntegerShrinking<Narrow>;
    const float added = fmaf(zero_point, kUnit, kOffset * kUnit);
    added_ = round_pair<Narrow>(added, added);
  }

  // Of the codes in the given four bits of each half.
  TW_DEVICE u32 of_nibbles(u32 bits, int nibble) const {
    if constexpr (kFormat == Format::kInt4) {
      const int shift = nibble % 2 * 4;
      return from_unsigned(bits >> nibble / 2 * 8 & 0x000f000f << shift, shift);
    } else {
      // In place, the fields read as a value that is too small by a power of two.
      bits >>= 4 * nibble;
      const u32 fields =
          (bits << (kHalf ? 9 : 6) & (kHalf ? 0x0e000e00 : 0x01c001c0)) | (bits << 12 & 0x80008000);
      return multiply_pairs<Narrow>(fields, kHalf ? 0x74007400 : 0x7e807e80);
    }
  }

  // Of the codes in the lowest two bytes.
  TW_DEVICE u32 of_bytes(u32 bytes) const {
    if constexpr (kFormat == Format::kInt8) {
      return from_unsigned(__byte_perm(bytes, 0, 0x4140) ^ 0x00800080, 0);
    } else {
      u32 halves = __byte_perm(bytes, 0, 0x1404);
      if (kFormat == Format::kE4M3) {
        asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(u16(bytes)));
      }
      if (kHalf) return halves;
      const float first = widen(Half{u16(halves)}), second = widen(Half{u16(halves >> 16)});
      return __byte_perm(bit_cast<u32>(first), bit_cast<u32>(second), 0x7632);
    }
  }

 private:
  static constexpr bool kHalf = kSame<Narrow, Half>;

  TW_DEVICE u32 from_unsigned(u32 pair, int shift) const {
    const u32 factor = kHalf ? (30 - shift) << 10 : (254 - shift) << 7;
    return multiply_add_pairs<Narrow>(pair, factor * 0x00010001u, added_);
  }

  u32 added_;
};

// Takes a warp's strip of 16 rows from the stages.
template <class Narrow, Format kFormat>
class StripDecoder {
 public:
  TW_DEVICE StripDecoder(const Ring& ring, int first_row) : own_(ring.layout().a_start) {
    if constexpr (has_4_bits(kFormat)) {
      // In lines of 64 bytes, TMA swizzles by the pair of lines.
      const u32 row = first_row + lane() % 16;
      own_ += row * (kLineBytes / 2) + (lane() / 16 ^ row / 2 % 4) * kChunkBytes;
    } else {
      own_ += first_row * kLineBytes + swizzled(lane() / 4, 0) + lane() % 4 * 2;
    }
  }

  using Codes = Vector<u32, has_4_bits(kFormat) ? 4 : 16>;

  // One half of a step.
  TW_DEVICE void load(Codes& codes, const Ring& ring, int plane) const {
    if constexpr (has_4_bits(kFormat)) {
      codes = load_quad<false>(ring.address() + (own_ ^ 2 * plane * kChunkBytes));
    } else {
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        const u32 chunk = ring.address() + (own_ ^ (4 * plane + i / 4) * kChunkBytes);
        // In C++ the compiler would clear the upper bits again.
        asm volatile("ld.shared.u16 %0, [%1];"
                     : "=r"(codes.at[i])
                     : "r"(chunk + i % 2 * 8 * kLineBytes + i / 2 % 2 * 8));
      }
    }
  }

  // Into four slices of 16 terms. Each 32 terms have their own scales.
  static TW_DEVICE void convert(u32 (&slices)[4][4], const Codes& codes,
                                const BlockScale (&scales)[2][2]) {
    using Decoder = PairDecoder<Narrow, kFormat>;
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      if constexpr (has_4_bits(kFormat)) {
        const int chunk = i / 8, half = i / 4 % 2, eighth = i % 4;
        slices[2 * chunk + eighth / 2][eighth % 2 * 2 + half] =
            Decoder(scales[chunk][half].zero_point).of_nibbles(codes.at[i / 4], eighth);
      } else {
        slices[i / 4][i % 4] = Decoder(scales[i / 8][i % 2].zero_point).of_bytes(codes.at[i]);
      }
    }
  }

  TW_DEVICE void decode(u32 (&slices)[4][4], const Ring& ring, int plane,
                        const BlockScale (&scales)[2][2]) const {
    Codes codes;
    load(codes, ring, plane);
    convert(slices, codes, scales);
  }

 private:
  u32 own_;  // Where the lane reads the first chunk in a stage.
};

}  // namespace tw
