// Kernels for AVX-512 VNNI, which adds a dot product of bytes or of 16-bit pairs in one
// instruction. It multiplies unsigned bytes by signed ones only.
#include "isa/avx512.h"
#include "isa/bytes.h"

namespace tilewise::gemm::vnni {
namespace {

constexpr int kVectors = 4;

struct Pairs : Arithmetic<Avx512, uint32_t> {
  // With the intrinsics, GCC copies each sum to another register and back.
  static Sum step(Sum sum, Vector a, Vector b) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
  }
};

template <bool kSignedA, bool kSignedB>
struct Quads : Arithmetic<Avx512, uint32_t> {
  static constexpr bool kBiased = kSignedA == kSignedB;

  static Sum step(Sum sum, Vector a, Vector b) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(kSignedB ? a : b), "v"(kSignedB ? b : a));
    return sum;
  }
};

}  // namespace

const std::vector<Kernel>& kernels() {
  static const std::vector<Kernel> all = {
      byte_kernel<Quads, true, true, kVectors>(),     byte_kernel<Quads, true, false, kVectors>(),
      byte_kernel<Quads, false, true, kVectors>(),    byte_kernel<Quads, false, false, kVectors>(),
      Outer<Pairs, 6, kVectors>::kernel(kInt16Pairs),
  };
  return all;
}

}  // namespace tilewise::gemm::vnni
