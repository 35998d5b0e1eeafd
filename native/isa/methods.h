// The kinds of word, under the names by which plans ask for them.
#pragma once

#include "isa/dot.h"
#include "isa/outer.h"

namespace tilewise::gemm {
inline namespace TILEWISE_ISA {

// clang-format off
inline constexpr Method kFloat32{"float32", Type::float32, 1, Type::float32};
inline constexpr Method kFloat64{"float64", Type::float64, 1, Type::float64};
inline constexpr Method kUnfusedFloat32{"unfused float32", Type::float32, 1, Type::float32};
inline constexpr Method kUnfusedFloat64{"unfused float64", Type::float64, 1, Type::float64};
inline constexpr Method kComplex64{"complex64", Type::complex64, 1, Type::complex64};
inline constexpr Method kComplex128{"complex128", Type::complex128, 1, Type::complex128};
inline constexpr Method kUnfusedComplex64{"unfused complex64", Type::complex64, 1, Type::complex64};
inline constexpr Method kUnfusedComplex128{"unfused complex128", Type::complex128, 1,
                                           Type::complex128};
inline constexpr Method kBFloat16Pairs{"bfloat16 pairs", Type::bfloat16, 2, Type::float32};
inline constexpr Method kInt64{"int64", Type::int64, 1, Type::int64};
inline constexpr Method kInt32{"int32", Type::int32, 1, Type::int32};
inline constexpr Method kInt16Pairs{"int16 pairs", Type::int16, 2, Type::int32};
inline constexpr Method kAnyBit{"any bit", Type::uint8, 32, Type::int32};
inline constexpr Method kCountBits{"bit count", Type::uint8, 32, Type::int32};

template <bool kSignedA, bool kSignedB>
inline constexpr Method kBytes{kSignedA ? (kSignedB ? "int8 by int8" : "int8 by uint8")
                                        : (kSignedB ? "uint8 by int8" : "uint8 by uint8"),
                               Type::uint8, 4, Type::int32};
// clang-format on

// The kernels that every vector unit gives in the same way, with tiles of 6 × kVectors registers.
// A complex row takes two broadcasts, so a taller and narrower tile would be short of loads.
template <class Simd, int kVectors>
std::vector<Kernel> usual_kernels(std::initializer_list<Kernel> more) {
  std::vector<Kernel> kernels = {
      Outer<Fused<Simd, float>, 6, kVectors>::kernel(kFloat32),
      Outer<Fused<Simd, double>, 6, kVectors>::kernel(kFloat64),
      Outer<ComplexOf<Fused<Simd, float>>, 3, kVectors>::kernel(kComplex64),
      Outer<ComplexOf<Fused<Simd, double>>, 3, kVectors>::kernel(kComplex128),
      Outer<MultiplyAdd<Simd, uint32_t>, 6, kVectors>::kernel(kInt32),
      Outer<AnyBit<Simd>, 6, kVectors>::kernel(kAnyBit),
      Outer<CountBits<Simd>, 3, 2>::kernel(kCountBits),
      Dot<Fused<Simd, float>, 3>::kernel(kFloat32),
      Dot<Fused<Simd, double>, 3>::kernel(kFloat64),
      Dot<MultiplyAdd<Simd, uint32_t>, 2>::kernel(kInt32),
  };
  kernels.insert(kernels.end(), more);
  return kernels;
}

}  // namespace TILEWISE_ISA
}  // namespace tilewise::gemm
