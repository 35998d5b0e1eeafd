// An array as the executor sees it. core/view.py has the same for Python.
#pragma once

#include "core/types.h"
#include "executor/inline_vector.h"

namespace tilewise::executor {

inline constexpr int kHost = -1;  // The device number of the CPU.

struct Axis {
  int64_t size, stride;  // The stride counts bytes.
};

using Axes = InlineVector<Axis, 6>;

struct Layout {
  Encoding encoding{};
  int device = kHost;
  Axes axes;
};

struct Array {
  char* data = nullptr;
  Layout layout;
  bool is_bare = false;  // Only the address is known.

  // No kernel gains from more than 16 bytes.
  int alignment() const {
    const uintptr_t bits = uintptr_t(data) | 16;
    return int(bits & -bits);
  }
};

// Sums of sizes times strides, for which a caller may give any numbers.
using Wide = __int128;

// Addresses from `low` up to `high`. Both are zero for an empty array.
struct Span {
  Wide low, high;
};

// Of the axes whose strides are no multiples of `period`; of all, if that is zero.
Span span_of(const char* data, const Layout& layout, int64_t period = 0);

// A false alarm is possible, and only costs a copy. There is none for two blocks of one matrix.
bool may_overlap(const char* first, const Layout& first_layout, const char* second,
                 const Layout& second_layout);

}  // namespace tilewise::executor
