// The tiled product of two tensors, which redoes the strips that the float32 split rules out.
#pragma once

#include "modes.cuh"
#include "tiled.cuh"

namespace tw {

struct TiledTensorArguments {
  TiledArguments product;
  OperandModes modes[2];
};

// As SliceLoader, for aligned elements of the type T. Each thread keeps to one row.
template <class T, int kRows, int kDepth, int kThreads>
class TensorSliceLoader {
 public:
  using Slice = typename SliceLoader<T, kRows, kDepth, kThreads>::Slice;

  TW_DEVICE TensorSliceLoader(const Operand& operand, i64 offset, i64 first_row, i64 first_k,
                              i64 all_rows, const OperandModes& modes)
      : operand_(operand), terms_(modes.terms), k_(first_k + own_k()) {
    const i64 row = smaller(first_row + threadIdx.x % kRows, all_rows - 1);
    row_ = operand.data + offset + modes.rows.offset_of(row);
  }

  TW_DEVICE bool holds_sums() const { return true; }
  TW_DEVICE void fetch_as_is() { fetch(kDepth); }

  TW_DEVICE void fetch(int depth) {
#pragma unroll
    for (int i = 0; i < kValues; ++i) {
      if (own_k() + i < depth) values_[i] = *(const T*)(row_ + terms_.offset_of(k_ + i));
    }
    k_ += kDepth;
  }

  TW_DEVICE void deposit(Slice& slice) const {
#pragma unroll
    for (int i = 0; i < kValues; ++i) {
      slice[own_k() + i][threadIdx.x % kRows] = with_signs(values_[i], operand_.encoding);
    }
  }

 private:
  static constexpr int kValues = kRows * kDepth / kThreads;
  static_assert(kThreads % kRows == 0);

  static TW_DEVICE int own_k() { return threadIdx.x / kRows * kValues; }

  const Operand& operand_;
  const Modes& terms_;
  u32 k_;
  const char* row_;
  T values_[kValues] = {};
};

template <class T, class Tiles>
TW_DEVICE void tiled_tensor_product(const TiledTensorArguments& arguments) {
  tiled_product<T, Tiles, TensorSliceLoader>(arguments.product, arguments.modes);
}

}  // namespace tw
