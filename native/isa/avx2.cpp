// Kernels for AVX2 with FMA: sixteen registers of 256 bits.
#include <immintrin.h>

#include "isa/methods.h"

namespace tilewise::gemm::avx2 {
namespace {

using Floats = VectorOf<float, 32>;
using Doubles = VectorOf<double, 32>;
using Uint32s = VectorOf<uint32_t, 32>;
using Uint64s = VectorOf<uint64_t, 32>;

struct Avx2 {
  static constexpr int kBytes = 32;
  using Raw = __m256i;

  struct Part {
    int bytes;
    __m256i mask = _mm256_cmpgt_epi32(_mm256_set1_epi32(bytes),
                                      _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28));
  };

  static Raw load(const char* address, Part part) {
    return _mm256_maskload_epi32(reinterpret_cast<const int*>(address), part.mask);
  }

  // In pieces, because AMD's masked store takes a dozen cycles or more.
  static void store(char* address, Raw vector, Part part) {
    if (part.bytes == 32) return tilewise::store(address, vector);
    __m128i rest = _mm256_castsi256_si128(vector);
    if (part.bytes & 16) {
      tilewise::store(address, rest);
      rest = _mm256_extracti128_si256(vector, 1), address += 16;
    }
    if (part.bytes & 8) {
      tilewise::store(address, _mm_cvtsi128_si64(rest));
      rest = _mm_unpackhi_epi64(rest, rest), address += 8;
    }
    if (part.bytes & 4) tilewise::store(address, _mm_cvtsi128_si32(rest));
  }

  static Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
  static Doubles fma(Doubles a, Doubles b, Doubles c) { return _mm256_fmadd_pd(a, b, c); }

  // Looks up each half of each byte, then adds the four bytes of a lane.
  static Uint32s count_bits(Uint32s x) {
    const Raw table =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
    const Raw bytes = _mm256_add_epi8(_mm256_shuffle_epi8(table, Raw(x & 0x0f0f0f0f)),
                                      _mm256_shuffle_epi8(table, Raw(x >> 4 & 0x0f0f0f0f)));
    return Uint32s(bytes) * 0x01010101 >> 24;
  }
};

struct Pairs : Arithmetic<Avx2, uint32_t> {
  // Left to itself, GCC does all the multiplications first, and runs out of registers.
  static Sum step(Sum sum, Vector a, Vector b) {
    Vector products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+x"(sum), "=&x"(products) : "x"(a), "x"(b));
    return sum;
  }
};

// Modulo 2⁶⁴, a·b = low·low + 2³²·(low·high + high·low), and the bracket matters only modulo 2³².
struct Int64 : Arithmetic<Avx2, uint64_t> {
  struct Sum {
    Uint64s low;
    Uint32s crossed;
  };

  static Sum step(Sum sum, Vector a, Vector b) {
    const auto halves_swapped = Uint32s(_mm256_shuffle_epi32(__m256i(b), 0xb1));
    return {sum.low + Uint64s(_mm256_mul_epu32(__m256i(a), __m256i(b))),
            sum.crossed + Uint32s(a) * halves_swapped};
  }

  static Lanes total(Sum sum) {
    const auto crossed = Uint64s(sum.crossed);
    return sum.low + ((crossed + (crossed >> 32)) << 32);
  }
};

}  // namespace

const std::vector<Kernel>& kernels() {
  static const std::vector<Kernel> all = usual_kernels<Avx2, 2>({
      Outer<Pairs, 6, 2>::kernel(kInt16Pairs),
      Outer<Int64, 2, 2>::kernel(kInt64),
      Dot<Pairs, 2>::kernel(kInt16Pairs),
      Dot<Int64, 1>::kernel(kInt64),
  });
  return all;
}

}  // namespace tilewise::gemm::avx2
