// How the portable product reads an operand.
#pragma once

#include "operand.cuh"

namespace tw {

// Values move in runs of 16 bytes.
template <class T>
constexpr int kRun = 16 / sizeof(T);
template <class T>
using Run = Vector<T, kRun<T>>;

// Carries the slices of one operand's tile from device memory, through registers, to shared memory.
// A thread takes a few runs along the operand's inner axis, evenly spaced along the outer one.
template <class T, int kRows, int kDepth, int kThreads>
class SliceLoader {
 public:
  // [k][row]. The padding spreads transposing stores over the banks.
  static constexpr int kPitch = kRows + kRun<T>;
  using Slice = T[kDepth][kPitch];

  TW_DEVICE SliceLoader(const Operand& operand, i64 offset, i64 first_row, i64 first_k,
                        i64 all_rows)
      : operand_(operand), rows_(smaller<i64>(kRows, all_rows - first_row)) {
    const Place at = place(operand.k_is_inner, 0);
    deposit_at_ = at.k * kPitch + at.row;
    in_rows_ = present(kDepth);
    next_ = operand.data + offset + (first_row + at.row) * operand.row_stride +
            (first_k + at.k) * operand.k_stride;
    spacing_ = operand.k_is_inner ? kThreads / kRunsAlongK * operand.row_stride
                                  : kThreads / kRunsAcross * operand.k_stride;
  }

  TW_DEVICE bool holds_sums() const { return operand_.holds_sums; }

  // Reads the next slice, which is whole along k and needs no conversion.
  TW_DEVICE void fetch_as_is() {
    if (operand_.run_alignment == sizeof(Run<T>) && rows_ == kRows) {
#pragma unroll
      for (int run = 0; run < kRuns; ++run) {
        const Run<T> loaded = *(const Run<T>*)(next_ + run * spacing_);
#pragma unroll
        for (int i = 0; i < kRun<T>; ++i) values_[run * kRun<T> + i] = loaded.at[i];
      }
    } else {
#pragma unroll
      for (int i = 0; i < kRuns * kRun<T>; ++i) {
        if (in_rows_ >> i & 1)
          values_[i] = ((const T*)(next_ + i / kRun<T> * spacing_))[i % kRun<T>];
      }
    }
    next_ += kDepth * operand_.k_stride;
  }

  // Reads the next slice, of which `depth` values of k exist.
  TW_DEVICE void fetch(int depth) {
    const u32 wanted = depth == kDepth ? in_rows_ : present(depth);
    const i64 step = operand_.k_is_inner ? operand_.k_stride : operand_.row_stride;
    load(
        values_, operand_.encoding,
        [&](u32 i) { return next_ + i / kRun<T> * spacing_ + i % kRun<T> * step; },
        [&](u32 i) { return wanted >> i & 1; });
    next_ += kDepth * operand_.k_stride;
  }

  TW_DEVICE void deposit(Slice& slice) const {
    T* first = slice[0] + deposit_at_;
    if (operand_.k_is_inner) {
#pragma unroll
      for (int i = 0; i < kRuns * kRun<T>; ++i) {
        first[i % kRun<T> * kPitch + i / kRun<T> * (kThreads / kRunsAlongK)] = values_[i];
      }
    } else {
#pragma unroll
      for (int run = 0; run < kRuns; ++run) {
        Run<T> values;
#pragma unroll
        for (int i = 0; i < kRun<T>; ++i) values.at[i] = values_[run * kRun<T> + i];
        *(Run<T>*)(first + run * (kThreads / kRunsAcross) * kPitch) = values;
      }
    }
  }

 private:
  static constexpr int kRunsAlongK = kDepth / kRun<T>, kRunsAcross = kRows / kRun<T>;
  static constexpr int kRuns = kRows * kRunsAlongK / kThreads;
  static_assert(kRuns * kThreads * kRun<T> == kRows * kDepth);
  static_assert(kThreads % kRunsAlongK == 0 && kThreads % kRunsAcross == 0);

  struct Place {
    int row, k;
  };

  static TW_DEVICE Place place(bool k_is_inner, int run) {
    const auto inner = [](u32 runs) { return int(threadIdx.x % runs * kRun<T>); };
    const auto outer = [=](u32 runs) { return int(threadIdx.x / runs + run * (kThreads / runs)); };
    return k_is_inner ? Place{outer(kRunsAlongK), inner(kRunsAlongK)}
                      : Place{inner(kRunsAcross), outer(kRunsAcross)};
  }

  // A bit for each of the thread's values that exists.
  TW_DEVICE u32 present(int depth) const {
    u32 bits = 0;
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      const Place at = place(operand_.k_is_inner, run);
      const int rows_left = rows_ - at.row, k_left = depth - at.k;
      const int length = smaller(operand_.k_is_inner ? k_left : rows_left, kRun<T>);
      if (rows_left > 0 && k_left > 0) bits |= ((1u << length) - 1) << run * kRun<T>;
    }
    return bits;
  }

  const Operand& operand_;
  int rows_, deposit_at_;
  u32 in_rows_;
  const char* next_;
  i64 spacing_;
  T values_[kRuns * kRun<T>] = {};
};

}  // namespace tw
