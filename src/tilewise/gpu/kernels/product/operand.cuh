// An operand as the caller has it, seen as rows × k: b is described transposed.
#pragma once

#include "../elements.cuh"

namespace tw {

struct Operand {
  const char* data;
  i64 row_stride, k_stride;
  Encoding encoding;
  bool k_is_inner;  // Neighbours along k are closer in memory than neighbours across rows.
  bool vectorized;  // It holds the accumulator's type, in aligned runs along the inner axis.
};

}  // namespace tw
