// The pre-pass of split_rows.cuh for two tensors, which it permutes as it reads them.
//
// A block reads all of its eight rows, so it uses every sector that it fetches, whichever of the
// modes is the dense one.
#pragma once

#include "split_rows.cuh"

namespace tw {

// As RowPart, for aligned elements of the type T.
template <class T>
class TensorRowPart {
 public:
  static constexpr int kGroups = 4, kTerms = RowPart<T>::kTerms;

  TW_DEVICE TensorRowPart(const Task& task, int row, int terms, const OperandModes& modes)
      : source_(task.side.source),
        modes_(modes.terms),
        terms_(task.first_row + row < task.side.rows ? terms : 0) {
    row_ = source_.data + offset_of(task) + modes.rows.offset_of(task.first_row + row);
  }

  static TW_DEVICE int stride() { return RowPart<T>::stride(); }

  TW_DEVICE void fetch(int first) {
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      fetch_group(values_ + group * kTerms, first + group * stride());
    }
    if (source_.encoding.conjugated || source_.encoding.negated) {
#pragma unroll
      for (T& value : values_) value = with_signs(value, source_.encoding);
    }
  }

  TW_DEVICE float real(int i) const { return real_at(values_, i); }

 private:
  TW_DEVICE void fetch_group(T* values, int k) const {
    using Group = Vector<T, kTerms>;
    if (k + kTerms > terms_ || !modes_.are_even(k, kTerms)) {
#pragma unroll
      for (int i = 0; i < kTerms; ++i) {
        values[i] = k + i < terms_ ? *(const T*)(row_ + modes_.offset_of(k + i)) : T{};
      }
      return;
    }
    const char* at = row_ + modes_.offset_of(k);
    const i64 step = modes_.at[0].stride;
    if (step == sizeof(T) && u32(u64(at)) % alignof(Group) == 0) {
      const Group group = *(const Group*)at;
#pragma unroll
      for (int i = 0; i < kTerms; ++i) values[i] = group.at[i];
      return;
    }
#pragma unroll
    for (int i = 0; i < kTerms; ++i, at += step) {
      values[i] = RowPart<T>::load_with_neighbours((const T*)at);
    }
  }

  const Operand& source_;
  const Modes& modes_;
  const char* row_;
  int terms_;
  T values_[kGroups * kTerms];
};

template <class T>
TW_DEVICE void split_tensor_rows(const TensorPrepassArguments& arguments) {
  const bool is_b = blockIdx.x >= arguments.prepass.sides[0].tasks;
  split_rows<T, TensorRowPart<T>>(arguments.prepass, arguments.modes[is_b]);
}

}  // namespace tw
