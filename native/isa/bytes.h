// Kernels for bytes, on an instruction that takes only some pairings of signed and unsigned.
//
// For another pairing, flipping the top bits of A gives it the other signedness, and moves its
// values by 128. The sums then start from minus what that adds: the product of B with a row of
// flipped zeros. An arithmetic asks for this with `kBiased`.
#pragma once

#include "isa/methods.h"

namespace tilewise::gemm {
inline namespace TILEWISE_ISA {

inline constexpr uint32_t kTopBits = 0x80808080;

inline bool flip_top_bits(const Words& a, int64_t lines, int64_t steps) {
  for (int64_t line = 0; line < lines; ++line) {
    auto* words = reinterpret_cast<uint32_t*>(a.data + line * a.line_stride);
    for (int64_t step = 0; step < steps; ++step) words[step] ^= kTopBits;
  }
  return true;
}

template <class Math, int kVectors>
bool append_bias(const Words& b, int64_t lines, int64_t steps) {
  using Vector = typename Math::Vector;
  constexpr int kBytes = sizeof(Vector), kColumns = kVectors * kBytes / 4;
  for (int64_t micropanel = 0; micropanel * kColumns < lines; ++micropanel) {
    char* words = b.data + micropanel * b.micropanel_stride;
    Vector sums[kVectors] = {};
    for (int64_t step = 0; step < steps; ++step, words += b.step_stride) {
      TILEWISE_UNROLL for (int v = 0; v < kVectors; ++v) {
        sums[v] = Math::step(sums[v], Vector{} + kTopBits, load<Vector>(words + kBytes * v));
      }
    }
    for (int v = 0; v < kVectors; ++v) store(words + kBytes * v, -sums[v]);
  }
  return true;
}

// With tiles of 6 × kVectors registers.
template <template <bool, bool> class Quads, bool kSignedA, bool kSignedB, int kVectors>
Kernel byte_kernel() {
  using Math = Quads<kSignedA, kSignedB>;
  Kernel kernel = Outer<Math, 6, kVectors>::kernel(kBytes<kSignedA, kSignedB>);
  if (Math::kBiased) {
    kernel.review_a = flip_top_bits;
    kernel.review_b = append_bias<Math, kVectors>;
  }
  return kernel;
}

}  // namespace TILEWISE_ISA
}  // namespace tilewise::gemm
