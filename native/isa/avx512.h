// AVX-512, which the VNNI and AMX kernels build on: thirty-two registers of 512 bits.
#pragma once

#include <immintrin.h>

#include "isa/methods.h"

namespace tilewise::gemm {
inline namespace TILEWISE_ISA {

using Floats = VectorOf<float, 64>;
using Doubles = VectorOf<double, 64>;
using Uint32s = VectorOf<uint32_t, 64>;

struct Avx512 {
  static constexpr int kBytes = 64;
  using Raw = __m512i;

  struct Part {
    int bytes;
    __mmask16 mask = (1u << bytes / 4) - 1;
  };

  static Raw load(const char* address, Part part) {
    return _mm512_maskz_loadu_epi32(part.mask, address);
  }

  static void store(char* address, Raw vector, Part part) {
    _mm512_mask_storeu_epi32(address, part.mask, vector);
  }

  static Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
  static Doubles fma(Doubles a, Doubles b, Doubles c) { return _mm512_fmadd_pd(a, b, c); }

  // Looks up each half of each byte, then adds the four bytes of a lane.
  static Uint32s count_bits(Uint32s x) {
    const Raw table = _mm512_set4_epi32(0x04030302, 0x03020201, 0x03020201, 0x02010100);
    const Raw bytes = _mm512_add_epi8(_mm512_shuffle_epi8(table, Raw(x & 0x0f0f0f0f)),
                                      _mm512_shuffle_epi8(table, Raw(x >> 4 & 0x0f0f0f0f)));
    return Uint32s(bytes) * 0x01010101 >> 24;
  }
};

}  // namespace TILEWISE_ISA
}  // namespace tilewise::gemm
