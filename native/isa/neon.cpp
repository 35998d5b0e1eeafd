// Kernels for Arm's NEON: thirty-two registers of 128 bits. It has no 64-bit multiplication.
#include <arm_neon.h>

#include "isa/methods.h"

namespace tilewise::gemm::neon {
namespace {

using Floats = VectorOf<float, 16>;
using Doubles = VectorOf<double, 16>;

struct Neon : Unmasked<16> {
  static Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
  static Doubles fma(Doubles a, Doubles b, Doubles c) { return vfmaq_f64(c, a, b); }
  static Raw count_bits(Raw x) { return vpaddlq_u16(vpaddlq_u8(vcntq_u8(uint8x16_t(x)))); }
};

// The two products of a pair are summed apart, and meet at the end.
struct Pairs : Arithmetic<Neon, uint32_t> {
  struct Sum {
    int32x4_t low, high;
  };

  static Sum step(Sum sum, Vector a, Vector b) {
    const auto x = int16x8_t(a), y = int16x8_t(b);
    return {vmlal_s16(sum.low, vget_low_s16(x), vget_low_s16(y)), vmlal_high_s16(sum.high, x, y)};
  }

  static Lanes total(Sum sum) { return Lanes(vpaddq_s32(sum.low, sum.high)); }
};

}  // namespace

const std::vector<Kernel>& kernels() {
  static const std::vector<Kernel> all = usual_kernels<Neon, 4>({
      Outer<Pairs, 6, 2>::kernel(kInt16Pairs),
      Dot<Pairs, 2>::kernel(kInt16Pairs),
  });
  return all;
}

}  // namespace tilewise::gemm::neon
