#pragma once

#include "gemm/problem.h"

namespace tilewise::gemm {

// The plain triple loop, which defines the bits of a reproducible product.
void multiply_by_reference(const Problem& problem, const Arguments& arguments);

}  // namespace tilewise::gemm
