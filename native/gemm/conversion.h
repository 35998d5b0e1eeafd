// Quantising and dequantising. core/conversion.py says which bits each step gives.
#pragma once

#include "gemm/problem.h"

namespace tilewise::gemm {

enum class Step { find_scales, encode, decode };

struct Conversion {
  struct Axis {
    int64_t size, value_stride, code_stride;
  };

  Step step;
  int64_t rows, columns;
  std::vector<Axis> batch;  // Outermost first.
  Matrix values;
  Coding coding;  // Its lines are rows.
  int threads;
};

// The step says which array is written. Scales that are written are dense, and need no codes.
using Convert = void (*)(const Conversion&, char* values, char* codes, char* scales);

Convert conversion_of(Isa isa);

}  // namespace tilewise::gemm
