// A product in cuBLAS's terms, whichever of its functions was called.
#pragma once

#include "include/tilewise.h"

namespace tilewise::c {

struct Matrix {
  const void* data;
  tilewiseDataType_t type;
  int64_t ld, stride = 0;
};

enum class Batching { none, strided, tabled };

struct Call {
  tilewiseOperation_t transa, transb;
  int64_t m, n, k;
  const void* alpha;
  Matrix a, b;
  const void* beta;
  Matrix c;
  tilewiseComputeType_t compute_type;
  tilewiseGemmAlgo_t algo = TILEWISE_GEMM_DEFAULT;
  Batching batching = Batching::none;
  int64_t count = 1;

  // From the handle.
  tilewiseStream_t stream = nullptr;
  bool has_device_scalars = false;
};

// Before CUDA 11 the compute type was a data type, and cuBLAS still takes that.
constexpr tilewiseComputeType_t modern(tilewiseComputeType_t type) {
  // clang-format off
  switch (type) {
    case TILEWISE_R_16F: return TILEWISE_COMPUTE_16F;
    case TILEWISE_R_32F: case TILEWISE_C_32F: return TILEWISE_COMPUTE_32F;
    case TILEWISE_R_64F: case TILEWISE_C_64F: return TILEWISE_COMPUTE_64F;
    case TILEWISE_R_32I: return TILEWISE_COMPUTE_32I;
    default: return type;
  }
  // clang-format on
}

inline constexpr tilewiseDataType_t kNoType = -1;

// That of alpha and beta, or kNoType for a compute type that the planner will refuse.
constexpr tilewiseDataType_t scalar_type(const Call& call) {
  const bool is_complex = call.a.type == TILEWISE_C_32F || call.a.type == TILEWISE_C_64F;
  switch (modern(call.compute_type)) {
    case TILEWISE_COMPUTE_16F:
    case TILEWISE_COMPUTE_16F_PEDANTIC:
      return TILEWISE_R_16F;
    case TILEWISE_COMPUTE_32F:
    case TILEWISE_COMPUTE_32F_PEDANTIC:
    case TILEWISE_COMPUTE_32F_FAST_16F:
    case TILEWISE_COMPUTE_32F_FAST_16BF:
    case TILEWISE_COMPUTE_32F_FAST_TF32:
    case TILEWISE_COMPUTE_32F_EMULATED_16BFX9:
      return is_complex ? TILEWISE_C_32F : TILEWISE_R_32F;
    case TILEWISE_COMPUTE_64F:
    case TILEWISE_COMPUTE_64F_PEDANTIC:
    case TILEWISE_COMPUTE_64F_EMULATED_FIXEDPOINT:
      return is_complex ? TILEWISE_C_64F : TILEWISE_R_64F;
    case TILEWISE_COMPUTE_32I:
    case TILEWISE_COMPUTE_32I_PEDANTIC:
      return TILEWISE_R_32I;
    default:
      return kNoType;
  }
}

// The compute type that holds for a call on a handle in this mode.
constexpr tilewiseComputeType_t under_math_mode(tilewiseComputeType_t given, tilewiseMath_t flags) {
  const int type = modern(given), mode = flags & 3;  // The higher bits are flags.
  const bool is_plain = type == TILEWISE_COMPUTE_16F || type == TILEWISE_COMPUTE_32F ||
                        type == TILEWISE_COMPUTE_64F || type == TILEWISE_COMPUTE_32I;
  if (is_plain && mode == TILEWISE_PEDANTIC_MATH) return type + 1;
  if (type != TILEWISE_COMPUTE_32F) return type;
  return mode == TILEWISE_TF32_TENSOR_OP_MATH ? TILEWISE_COMPUTE_32F_FAST_TF32
         : mode == TILEWISE_TENSOR_OP_MATH    ? TILEWISE_COMPUTE_32F_FAST_16F
                                              : type;
}

}  // namespace tilewise::c
