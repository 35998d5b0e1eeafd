// Few rows times *weights*: a B whose columns run along K in memory, as a model's layers store it.
//
// Each weight is read once. A *panel* of columns is transposed while it is still codes, which is
// cheap, and only then turned into floats, whose lanes are columns. So every sum takes its steps in
// order, on the dequantised values, and has the bits of the reference loop.
#pragma once

#include "gemm/codes.h"
#include "gemm/lookahead.h"

namespace tilewise::gemm {

// The formats of codes, and then plain floats.
enum class Weight { int8, int4, e4m3, e5m2, e2m1, float16, bfloat16, float32 };

// A part of K, of one panel.
struct Panel {
  const char* data;  // The start of its first column.
  int64_t column_stride;
  int64_t columns;  // The kernel makes up the rest.
  int64_t k;        // A multiple of kPanelDepth.
  int64_t depth;
  // For each block along K, a row of scales and then any row of zero points. A row is as wide as a
  // whole panel. Blocks are whole chunks.
  const float* scales;
  int64_t block_length;
  bool has_zero_points;
  Lookahead* next;  // What will be read next. The kernel fetches as much as it reads.
};

inline constexpr int64_t kPanelDepth = 128;

struct WeightKernel {
  int columns = 0;  // Of a whole panel. Zero if there is no kernel.
  // Writes dense rows of whole panels, for a depth of at most kPanelDepth, which it may round up.
  void (*decode)(const Panel&, float* values) = nullptr;
  // sums += row @ panel. The depth is a multiple of kPanelDepth. Null without FMA instructions.
  void (*multiply_row)(const Panel&, const float* row, float* sums) = nullptr;
};

WeightKernel weight_kernel(Isa isa, Weight weight);

}  // namespace tilewise::gemm
