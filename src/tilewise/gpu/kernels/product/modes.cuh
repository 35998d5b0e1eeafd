// An operand whose rows, or whose k, are several axes of an array, as in a tensor contraction.
#pragma once

#include "operand.cuh"
#include "schedule.cuh"

namespace tw {

constexpr int kMostModes = 8;

struct Mode {
  Divisor size;
  i64 stride;
};

struct Modes {
  i32 count;
  Mode at[kMostModes];  // Innermost first.

  TW_DEVICE i64 offset_of(u32 index) const {
    i64 offset = 0;
#pragma unroll 1
    for (int i = 0; i < count; ++i) {
      const u32 outer = at[i].size.into(index);
      offset += (index - outer * at[i].size.value) * at[i].stride;
      index = outer;
    }
    return offset;
  }

  // Whether these indices lie in one stretch of the innermost mode.
  TW_DEVICE bool are_even(u32 first, u32 length) const {
    return at[0].size.into(first) == at[0].size.into(first + length - 1);
  }
};

// In place of an Operand's strides.
struct OperandModes {
  Modes rows, terms;
};

}  // namespace tw
