// A product, with all the choices that the planner in Python has made for it.
#pragma once

#include "gemm/packing.h"
#include "gemm/weights.h"

namespace tilewise::gemm {

// Sizes count elements. A size that cuts rows or columns is best a multiple of the kernel's tile.
struct Schedule {
  // Whether an operand is packed. If not, it must hold the kernel's words as the kernel needs them.
  bool packs_a, packs_b;
  // Whether the kernel adds up in the result itself, which then has the lanes' type.
  bool direct;
  // B is A transposed, so only the lower triangle is computed. Tasks must be square.
  bool symmetric;
  // Several tiny products pass through packing and finishing together. A word must be one element.
  bool stacked;

  // One task. If it has only a part of K, its sums are merged with the other parts' at the end.
  int64_t task_items, task_rows, task_columns, task_depth;

  // The block of B that stays in the cache. The depth is a multiple of the kernel's group.
  int64_t block_depth, block_columns;
  // Rows of A that are multiplied at once, and that are packed at once, a multiple of those.
  int64_t strip_rows, pack_rows;

  int threads;
};

struct Plan {
  Problem problem;
  Schedule schedule;
  Kernel kernel;  // A copy, since a daemon thread can outlive the static tables.
  const Packing* packing;
  // If there is one, tasks run by panels, and take all of K. The kernel is then a float32 one.
  WeightKernel weights{};
};

void multiply(const Plan& plan, const Arguments& arguments);

// Of an integer array, given as loops with the outermost first.
struct Loop {
  int64_t size, stride;
};
Range find_range(const Packing& packing, const Encoding& encoding, char* data,
                 std::vector<Loop> loops, int threads);

}  // namespace tilewise::gemm
