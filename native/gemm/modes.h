// An operand whose rows or columns are several axes of an array, as in a tensor contraction.
#pragma once

#include "gemm/packing.h"

namespace tilewise::gemm {

// One such matrix, from this row and column on. Without modes, there is none.
struct Tensor {
  const Modes* modes = nullptr;
  const char* data = nullptr;
  int64_t row = 0, column = 0;
};

inline Tensor moved(const Tensor& tensor, int64_t row, int64_t column) {
  return {tensor.modes, tensor.data, tensor.row + row, tensor.column + column};
}

int64_t tensor_buffer_bytes(const Kernel& kernel);

// As `pack_operand`. `part` gives only the encoding and the sizes.
void pack_tensor(const Packing& packing, const Tensor& tensor, const Region& part, bool is_b,
                 const PackFormat& format, const Words& target, char* buffer);

}  // namespace tilewise::gemm
