// Few rows times *weights*: a B whose columns run along K in memory, as a model's layers store it.
//
// Each weight is read once, a *panel* of columns at a time, by one of two kernels.
//
// The panel kernel transposes codes, which is cheaper than for floats, and only then decodes them.
// Its lanes are columns, so each sum can take the steps of the reference loop. The dot kernel needs
// no transposition, and scales whole sums in place of codes. It is about twice as fast for one row.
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
  int64_t k;        // It starts a chunk.
  int64_t depth;
  // For each block along K, a row of scales and then any row of zero points. A row is as wide as a
  // whole panel. Blocks are whole chunks.
  const float* scales;
  int64_t block_length;
  bool has_zero_points;
  Lookahead* next;  // What will be read next. The kernel fetches as much as it reads.
};

inline constexpr int64_t kPanelDepth = 128;

// sums = a @ panel, from the start of K. Its depth and its blocks are multiples of kDotSteps.
struct Dots {
  Panel panel;
  const float* const* scales;  // Each column's, in place of the panel's. They are dense.
  const float* a;
  float* sums;
  int64_t rows, a_pitch, sums_pitch;
};

inline constexpr int kDotSteps = 32;

// Beyond these, a sum of codes may leave the range of float32 where one of values would not, or the
// other way round. The products of integer codes lose nothing to underflow.
inline constexpr float kLeastModerate = 0x1p-100f, kMostModerate = 0x1p90f;

struct WeightKernel {
  int columns = 0;  // Of a whole panel. Zero if there is no kernel.
  // Writes dense rows of whole panels, for a depth of at most kPanelDepth, which it may round up.
  void (*decode)(const Panel&, float* values) = nullptr;
  // sums += row @ panel. The depth is a multiple of kPanelDepth. Null without FMA instructions.
  void (*multiply_row)(const Panel&, const float* row, float* sums) = nullptr;
  // Null for floats of 16 bits or more. `a` and the scales must be moderate.
  void (*dot)(const Dots&) = nullptr;
  // Whether all are zero, or lie in size above `least` and up to kMostModerate.
  bool (*is_moderate)(const float* values, int64_t count, float least) = nullptr;
};

WeightKernel weight_kernel(Isa isa, Weight weight);

}  // namespace tilewise::gemm
