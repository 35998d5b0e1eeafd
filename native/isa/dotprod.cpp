// Kernels for Arm's SDOT and UDOT, which add a dot product of four bytes to each lane. Both of
// their operands are signed, or both unsigned.
#include <arm_neon.h>

#include "isa/bytes.h"

namespace tilewise::gemm::dotprod {
namespace {

constexpr int kVectors = 4;

template <bool kSignedA, bool kSignedB>
struct Quads : Arithmetic<Unmasked<16>, uint32_t> {
  static constexpr bool kBiased = kSignedA != kSignedB;

  static Sum step(Sum sum, Vector a, Vector b) {
    if constexpr (kSignedB) return Sum(vdotq_s32(int32x4_t(sum), int8x16_t(a), int8x16_t(b)));
    return Sum(vdotq_u32(uint32x4_t(sum), uint8x16_t(a), uint8x16_t(b)));
  }
};

}  // namespace

const std::vector<Kernel>& kernels() {
  static const std::vector<Kernel> all = {
      byte_kernel<Quads, true, true, kVectors>(),
      byte_kernel<Quads, true, false, kVectors>(),
      byte_kernel<Quads, false, true, kVectors>(),
      byte_kernel<Quads, false, false, kVectors>(),
  };
  return all;
}

}  // namespace tilewise::gemm::dotprod
