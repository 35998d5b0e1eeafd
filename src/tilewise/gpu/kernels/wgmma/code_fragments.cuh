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
TW_DEVICE u32 subtract_pairs(u32 a, u32 b) {
  if constexpr (kSame<Narrow, Half>) {
    asm("sub.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  } else {
    asm("sub.rn.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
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

// (bits & mask) ^ flipped. The compiler would take two instructions for two constants.
TW_DEVICE u32 mask_and_flip(u32 bits, u32 mask, u32 flipped) {
  asm("lop3.b32 %0, %0, %1, %2, 0x6a;" : "+r"(bits) : "r"(mask), "r"(flipped));
  return bits;
}

// Makes pairs of one row's codes, within one block.
template <class Narrow, Format kFormat>
class PairDecoder {
 public:
  TW_DEVICE explicit PairDecoder(float zero_point) {
    const float bias = kFormat == Format::kInt4 ? kCounting + kInt4Offset : kCounting + 128;
    const float subtracted = zero_point + (kHalf || kFormat == Format::kInt4 ? bias : 0);
    subtracted_ = round_pair<Narrow>(subtracted, subtracted);
  }

  // Of codes in the lowest bits of each half.
  TW_DEVICE u32 of_nibbles(u32 bits) const {
    if constexpr (kFormat == Format::kInt4) {
      return subtract_pairs<Narrow>(mask_and_flip(bits, 0x000f000f, kCountingBits), subtracted_);
    } else {
      // In place, the fields read as a value that is too small by a power of two.
      const u32 fields =
          (bits << (kHalf ? 9 : 6) & (kHalf ? 0x0e000e00 : 0x01c001c0)) | (bits << 12 & 0x80008000);
      return multiply_pairs<Narrow>(fields, kHalf ? 0x74007400 : 0x7e807e80);
    }
  }

  TW_DEVICE u32 of_bytes(u16 bytes) const {
    if constexpr (kFormat == Format::kInt8) {
      const u32 apart = __byte_perm(bytes, 0, 0x4140);
      if (kHalf) return subtract_pairs<Narrow>(apart ^ 0x00800080 ^ kCountingBits, subtracted_);
      // A bfloat16 counts only to 128, so the sign goes apart: as 128 or 256.
      const u32 codes = subtract_pairs<Narrow>(mask_and_flip(apart, 0x007f007f, kCountingBits),
                                               mask_and_flip(apart, 0x00800080, kCountingBits));
      return subtract_pairs<Narrow>(codes, subtracted_);
    } else {
      u32 halves = __byte_perm(bytes, 0, 0x1404);
      if (kFormat == Format::kE4M3) asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(bytes));
      if (kHalf) return halves;
      const float first = widen(Half{u16(halves)}), second = widen(Half{u16(halves >> 16)});
      return __byte_perm(bit_cast<u32>(first), bit_cast<u32>(second), 0x7632);
    }
  }

 private:
  static constexpr bool kHalf = kSame<Narrow, Half>;
  // From here on the type counts in ones.
  static constexpr float kCounting = kHalf ? 1024 : 128;
  static constexpr u32 kCountingBits = kHalf ? 0x64006400 : 0x43004300;

  u32 subtracted_;
};

// The warp's strip of 16 rows, in eight slices of 16 terms. Each 32 terms have their own scales.
template <class Narrow, Format kFormat>
TW_DEVICE void decode_strip(u32 (&slices)[8][4], u32 start, int first_row,
                            const BlockScale (&scales)[4][2]) {
  using Decoder = PairDecoder<Narrow, kFormat>;
  if constexpr (has_4_bits(kFormat)) {
    // In lines of 64 bytes, TMA swizzles by the pair of lines.
    const u32 row = first_row + lane() % 16;
    const u32 line = shared_address(ring_memory()) + start + row * (kLineBytes / 2);
#pragma unroll
    for (int chunk = 0; chunk < 4; chunk += 2) {
      const Quad words =
          load_quad<false>(line + ((chunk + lane() / 16) ^ row / 2 % 4) * kChunkBytes);
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        const int own = chunk + i / 8, half = i / 4 % 2, eighth = i % 4;
        slices[2 * own + eighth / 2][eighth % 2 * 2 + half] =
            Decoder(scales[own][half].zero_point).of_nibbles(words.at[i / 4] >> 4 * eighth);
      }
    }
  } else {
    const char* line =
        ring_memory() + start + (first_row + lane() / 4) * kLineBytes + lane() % 4 * 2;
#pragma unroll
    for (int i = 0; i < 32; ++i) {
      const int slice = i / 4, half = i % 2;
      const char* at = line + (slice ^ lane() / 4) * kChunkBytes + half * 8 * kLineBytes;
      slices[slice][i % 4] =
          Decoder(scales[slice / 2][half].zero_point).of_bytes(*(const u16*)(at + i / 2 % 2 * 8));
    }
  }
}

}  // namespace tw
