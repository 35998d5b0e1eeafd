// What the two forms of weight kernel share: the widest vectors, and how integer codes become
// floats.
#pragma once

#include "gemm/weights.h"
#include "isa/arithmetic.h"

#if defined(__AVX2__)
#include <immintrin.h>
#endif

namespace tilewise::gemm {
inline namespace TILEWISE_ISA {
namespace weights {

#if defined(__AVX512F__)
inline constexpr int kBytes = 64;
#elif defined(__AVX2__)
inline constexpr int kBytes = 32;
#else
inline constexpr int kBytes = 16;
#endif

inline constexpr int kLanes = kBytes / 4;

using Floats = VectorOf<float, kBytes>;
using Bits = VectorOf<uint32_t, kBytes>;
using Halves = VectorOf<uint16_t, kBytes>;
using SignedHalves = VectorOf<int16_t, kBytes>;

constexpr int bits_of(Weight weight) {
  return weight <= Weight::e2m1 ? kFormats[int(weight)].bits : weight == Weight::float32 ? 32 : 16;
}

// Small floats pass through a float16 that is this many times smaller.
constexpr float unit_of(Weight weight) {
  return weight == Weight::e4m3 ? 0x1p8f : weight == Weight::e2m1 ? 0x1p14f : 1;
}

// From words with an E2M1 code on top.
inline Halves e2m1_as_float16(Halves words) { return Halves(SignedHalves(words) >> 3) & 0x8e00; }

// Fused where that is quick.
inline Floats multiply_add(Floats x, Floats y, Floats sum) {
#if defined(__AVX512F__)
  return _mm512_fmadd_ps(x, y, sum);
#elif defined(__AVX2__)
  return _mm256_fmadd_ps(x, y, sum);
#elif defined(__aarch64__)
  for (int i = 0; i < kLanes; ++i) sum[i] = std::fma(x[i], y[i], sum[i]);
  return sum;
#else
  return x * y + sum;
#endif
}

inline Floats load_float16(const void* bits) {
#if defined(__AVX512F__)
  return _mm512_maskz_cvtph_ps(0xffff, load<__m256i>(bits));
#elif defined(__AVX2__)
  return _mm256_cvtph_ps(load<__m128i>(bits));
#else
  using Four = VectorOf<uint16_t, 8>;
  const Bits wide = __builtin_convertvector(load<Four>(bits), Bits), size = wide & 0x7fff;
  // A subnormal gets the exponent of the least normal number, which is then taken away.
  const auto tiny = Bits(size < 0x400), special = Bits(size >= 0x7c00);
  const Bits moved = (size << 13) + 0x38000000 + (tiny & 0x800000) + (special & 0x38000000);
  return Floats(Bits(Floats(moved) - Floats(tiny & 0x38800000)) | (wide ^ size) << 16);
#endif
}

// A 16-bit word of unsigned codes lies under an exponent of all ones. One mask then leaves its code
// j as the float 2^p + code, from which 2^p and the codes' offset are subtracted exactly.
inline constexpr uint32_t kExponent = 0x7f800000;

constexpr uint32_t power_for(int bits, int j) { return uint32_t(127 + 23 - bits * j) << 23; }

constexpr uint32_t mask_for(int bits, int j) {
  return power_for(bits, j) | ((1u << bits) - 1) << bits * j;
}

constexpr uint32_t excess_for(int bits, int j) {
  return power_for(bits, j) | 1u << (bits * (j + 1) - 1);
}

}  // namespace weights
}  // namespace TILEWISE_ISA
}  // namespace tilewise::gemm
