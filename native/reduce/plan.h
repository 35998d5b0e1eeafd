// What cpu/reduction.py and cpu/update.py hand to the kernels. The fields are explained there.
#pragma once

#include <cstdint>
#include <vector>

#include "core/types.h"
#include "gpu/kernels/reduce/moments.cuh"

// Before a loop whose iterations do not depend on each other through memory. Clang would also take
// it as leave to reorder a running sum of floats, so the loop must have none.
#if defined(__clang__)
#define TILEWISE_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define TILEWISE_INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace tilewise::reduce {

enum class Method { integer, plain, compensated, scaled, exact, moments, wide_moments };

// Byte offsets into the three arrays, and indices along the three axes of a tile.
struct Place {
  int64_t x, y, result, group, fold, column;
};

struct Loop {
  int64_t size;
  Place step;
};

// An axis that is cut into pieces, one to a tile.
struct Side {
  Loop axis;
  int64_t piece;
};

struct Input {
  Encoding encoding;
  int64_t lane_stride;
  bool aligned;
};

struct Plan {
  Term term;
  Method method;
  bool root, partial, merges;
  int parts;  // The sums of each output.
  Type result;
  Input x, y;
  Place start;
  Side groups, fold, columns;
  std::vector<Loop> tiles, rows;
  int64_t tiles_per_task, rows_per_slice;
  bool by_group;
  Statistic statistic;
};

struct UpdatePlan {
  Type accumulator;
  Input x, y;
  Side columns;
  std::vector<Loop> tiles;
  int64_t tiles_per_task;
};

struct Arrays {
  const char *x, *y;
  char* result;
};

// `exact_dot` rounds to odd, for a result of fewer bits.
#define TILEWISE_DECLARE_REDUCTIONS(isa)                                    \
  namespace isa {                                                           \
  void reduce_in_lanes(const Plan&, const Arrays&, int threads);            \
  void reduce_exactly(const Plan&, const Arrays&, int threads);             \
  void reduce_moments(const Plan&, const Arrays&, int threads);             \
  double exact_dot(const float* x, const float* y, int64_t count);          \
  void update(const UpdatePlan&, const Arrays&, Scalar alpha, int threads); \
  }

TILEWISE_DECLARE_REDUCTIONS(portable)
TILEWISE_DECLARE_REDUCTIONS(avx2)
TILEWISE_DECLARE_REDUCTIONS(avx512)

}  // namespace tilewise::reduce
