// How the tiled product reads an operand.
#pragma once

#include "operand.cuh"
#include "schedule.cuh"

namespace tw {

// Values move in runs of 16 bytes.
template <class T>
constexpr int kRun = 16 / sizeof(T);
template <class T>
using Run = Vector<T, kRun<T>>;

// Carries the slices of one operand's tile from device memory, through registers, to shared memory.
// Neighbouring threads follow the operand's inner axis, with a whole run each where the type and
// the alignment allow, or else with one value. Each takes several such, evenly spaced on the outer
// axis.
template <class T, int kRows, int kDepth, int kThreads>
class SliceLoader {
 public:
  // [k][row]. The padding spreads transposing stores over the banks.
  static constexpr int kPitch = kRows + kRun<T>;
  using Slice = T[kDepth][kPitch];

  TW_DEVICE SliceLoader(const Operand& operand, i64 offset, i64 first_row, i64 first_k,
                        i64 all_rows)
      : operand_(operand),
        next_(operand.data + offset + first_row * operand.row_stride + first_k * operand.k_stride),
        rows_(smaller<i64>(kRows, all_rows - first_row)),
        in_runs_(operand.holds_sums && operand.run_alignment == sizeof(Run<T>) && rows_ == kRows &&
                 u32(kGrouped ? u64(next_) : offset) % sizeof(Run<T>) == 0) {
    in_runs_ ? take_places<kRun<T>>() : take_places<1>();
  }

  TW_DEVICE bool holds_sums() const { return operand_.holds_sums; }

  // Reads the next slice, which is whole along k and needs no conversion.
  TW_DEVICE void fetch_as_is() {
    if (in_runs_) {
#pragma unroll
      for (int i = 0; i < kValues; i += kRun<T>) {
        const Run<T> run = *(const Run<T>*)(next_ + i / kRun<T> * spacing_);
#pragma unroll
        for (int j = 0; j < kRun<T>; ++j) values_[i + j] = run.at[j];
      }
    } else {
#pragma unroll
      for (int i = 0; i < kValues; ++i) {
        if (i < present_) values_[i] = *(const T*)(next_ + i * spacing_);
      }
    }
    next_ += kDepth * operand_.k_stride;
  }

  // Reads the next slice, of which `depth` values of k exist.
  TW_DEVICE void fetch(int depth) {
    if (holds_sums() && depth == kDepth) return fetch_as_is();
    if (in_runs_) {
      next_ -= offset_of(place<kRun<T>>());
      in_runs_ = false;
      take_places<1>();
    }
    const int present = depth == kDepth ? present_ : count_present(depth);
    load(
        values_, operand_.encoding, [&](int i) { return next_ + i * spacing_; },
        [&](int i) { return i < present; });
    next_ += kDepth * operand_.k_stride;
  }

  TW_DEVICE void deposit(Slice& slice) const {
    T* first = slice[0] + deposit_at_;
    in_runs_ ? deposit<kRun<T>>(first) : deposit<1>(first);
  }

 private:
  static constexpr int kValues = kRows * kDepth / kThreads;
  static_assert(kValues % kRun<T> == 0 && kThreads % kDepth == 0 && kThreads % kRows == 0);

  struct Place {
    int row, k;
  };

  // Of the thread's first value, when each takes kLength at a time.
  template <int kLength>
  TW_DEVICE Place place() const {
    const u32 first = threadIdx.x * kLength;
    return operand_.k_is_inner ? Place{int(first / kDepth), int(first % kDepth)}
                               : Place{int(first % kRows), int(first / kRows)};
  }

  TW_DEVICE i64 offset_of(Place at) const {
    return at.row * operand_.row_stride + at.k * operand_.k_stride;
  }

  template <int kLength>
  TW_DEVICE void take_places() {
    constexpr int kAtOnce = kThreads * kLength;
    const Place at = place<kLength>();
    next_ += offset_of(at);
    spacing_ =
        offset_of(operand_.k_is_inner ? Place{kAtOnce / kDepth, 0} : Place{0, kAtOnce / kRows});
    deposit_at_ = at.k * kPitch + at.row;
    present_ = kLength == 1 ? count_present(kDepth) : 0;
  }

  // How many of the thread's single values exist.
  TW_DEVICE int count_present(int depth) const {
    constexpr u32 kRowsApart = kThreads / kDepth, kTermsApart = kThreads / kRows;
    const int rows = rows_ - place<1>().row, terms = depth - place<1>().k;
    if (rows <= 0 || terms <= 0) return 0;
    return operand_.k_is_inner ? (rows - 1) / kRowsApart + 1 : (terms - 1) / kTermsApart + 1;
  }

  template <int kLength>
  TW_DEVICE void deposit(T* first) const {
    constexpr int kAtOnce = kThreads * kLength;
    if (operand_.k_is_inner) {
#pragma unroll
      for (int i = 0; i < kValues; ++i) {
        first[i % kLength * kPitch + i / kLength * (kAtOnce / kDepth)] = values_[i];
      }
    } else {
#pragma unroll
      for (int i = 0; i < kValues; i += kLength) {
        Vector<T, kLength> run;
#pragma unroll
        for (int j = 0; j < kLength; ++j) run.at[j] = values_[i + j];
        *(decltype(run)*)(first + i / kLength * (kAtOnce / kRows) * kPitch) = run;
      }
    }
  }

  const Operand& operand_;
  const char* next_;
  int rows_;
  bool in_runs_;
  i64 spacing_;
  int deposit_at_, present_;
  T values_[kValues] = {};
};

}  // namespace tw
