// A checked product, as core/problem.py defines it. Strides count bytes.
#pragma once

#include <optional>
#include <vector>

#include "gemm/codes.h"

namespace tilewise::gemm {

struct Matrix {
  Encoding encoding;
  int64_t row_stride, column_stride;
  char* data = nullptr;
};

struct BatchAxis {
  int64_t size, a_stride, b_stride, c_stride, bias_stride = 0;
};

struct Mode {
  int64_t size, stride;
};

struct Modes {
  std::vector<Mode> rows, columns;  // Outermost first.
};

enum class ActivationKind { none, relu, gelu, gelu_tanh, silu };

// core/activation.py explains the fields.
struct Activation {
  static constexpr int kShort = 6, kLong = 9;

  ActivationKind kind = ActivationKind::none;
  int count = 0;
  float coefficients[kLong] = {};
  bool logistic = false;
};

// A bias is part of it too, but travels with the other arrays.
struct Epilogue {
  bool scaled = false, reads_c = false;
  Activation activation;
};

struct Problem {
  int64_t m, n, k;
  std::vector<BatchAxis> batch;  // Outermost first.
  Matrix a, b, c;
  Type accumulator;
  bool reproducible;
  Epilogue epilogue;
  std::optional<Matrix> bias;
  Matrix resumed{};
  bool tabled = false;  // The pointers and the batch's strides lead to the matrices' addresses.
  std::optional<Coding> a_coding{}, b_coding{};
  std::optional<Modes> a_modes{}, b_modes{};
};

// What changes from call to call.
struct Arguments {
  char *a, *b, *c;
  Scalar alpha, beta;
  char* resumed = nullptr;  // Null unless the product resumes.
  char* bias = nullptr;
  char *a_scales = nullptr, *b_scales = nullptr;
};

inline namespace TILEWISE_ISA {

// For cᵀ = bᵀ @ aᵀ.
inline Arguments swapped(Arguments x) {
  std::swap(x.a, x.b), std::swap(x.a_scales, x.b_scales);
  return x;
}

}  // namespace TILEWISE_ISA

}  // namespace tilewise::gemm
