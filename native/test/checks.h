// The driver's checks. One that takes a seed makes a random case of it, runs that on the code for
// an instruction set, and compares the result with that of plain loops.
#pragma once

#include "gemm/kernel.h"
#include "gemm/weights.h"
#include "ladder/ladder.h"
#include "reduce/plan.h"

namespace tilewise::test {

enum class Staged { modular, exact };

bool product_passes(Isa isa, const gemm::Kernel& kernel, uint64_t seed);
bool rung_passes(Isa isa, ladder::Loop loop, uint64_t seed);
bool vector_product_passes(Isa isa, gemm::Form form, uint64_t seed);
bool staged_product_passes(Isa isa, Staged stage, uint64_t seed);
bool weights_pass(Isa isa, gemm::Weight weight, uint64_t seed);
bool conversion_passes(Isa isa, gemm::Format format, uint64_t seed);
bool reduction_passes(Isa isa, reduce::Method method, uint64_t seed);

// Has the executor run some thousands of updates, with a planner in C++.
bool executor_passes();

// Tasks run side by side and once each, for several callers at once, and a task's error arrives.
bool threads_pass();

}  // namespace tilewise::test
