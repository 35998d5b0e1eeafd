// Random products for one kernel: types, strides, sizes and a schedule with tiny blocks, so that
// small arrays reach every edge. Their values are such that any order of adding gives the same
// bits, except where the order is promised.
#pragma once

#include <string>
#include <vector>

#include "gemm/plan.h"

namespace tilewise::test {

// Memory that ends where the array does, for AddressSanitizer to guard.
struct Array {
  std::vector<char> memory;
  int64_t origin = 0;

  char* data() { return memory.data() + origin; }
};

struct Trial {
  gemm::Plan plan;
  Array a, b, c;  // `b` is unused if the schedule is symmetric.
  Array bias;     // Unused if the problem has none.
  Scalar alpha, beta;
};

// A vector is one row of floats, times a matrix.
enum class Shape { any, vector };

Trial make_trial(Isa isa, const gemm::Kernel& kernel, uint64_t seed, Shape shape = Shape::any);

}  // namespace tilewise::test
