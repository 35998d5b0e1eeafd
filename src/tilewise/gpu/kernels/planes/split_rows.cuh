// Both launches of split_floats.cuh in one, which reads the operands once.
//
// A block takes eight rows over all of k, and keeps their values in registers until it knows their
// extents. A warp reads four sectors' worth of each row at a time, so either layout is coalesced
// with no turn in shared memory. If k is too long for that, all but its start is read again.
#pragma once

#include "split_floats.cuh"

namespace tw {

constexpr int kSplitRows = 8, kLanesPerRow = 4, kMostSplitWarps = 32;

// A thread's values in one turn: a few groups, each of which makes one store.
template <class T>
class RowPart {
 public:
  static constexpr int kGroups = kBare ? 4 : 2;
  static constexpr int kTerms = kRealsPerStore * sizeof(float) / sizeof(T);

  TW_DEVICE RowPart(const Task& task, int row, int terms)
      : source_(task.side.source), terms_(task.first_row + row < task.side.rows ? terms : 0) {
    row_ = source_.data + offset_of(task) + (task.first_row + row) * source_.row_stride;
  }

  // From one of a thread's groups to the next.
  static TW_DEVICE int stride() { return blockDim.x / kSplitRows * kTerms; }

  TW_DEVICE void fetch(int first) {
    const auto k = [&](int i) { return first + i / kTerms * stride() + i % kTerms; };
    const auto address = [&](int i) { return row_ + k(i) * source_.k_stride; };
    const auto present = [&](int i) { return k(i) < terms_; };
    load_with(values_, source_.encoding, address, present, [&](auto stored) {
      if constexpr (kSame<decltype(stored), T>) {
#pragma unroll
        for (int i = 0; i < kGroups * kTerms; i += kTerms) {
          fetch_group(values_ + i, address(i), terms_ - k(i));
        }
      } else {
        load_as<decltype(stored)>(values_, address, present);
      }
    });
  }

  TW_DEVICE float real(int i) const { return real_at(values_, i); }

  // Memory is slow at single sectors, and the blocks beside this one want the others.
  static TW_DEVICE T load_with_neighbours(const T* at) {
    Vector<float, sizeof(T) / sizeof(float)> parts;
#pragma unroll
    for (int i = 0; i < sizeof(T) / sizeof(float); ++i) {
      asm volatile("ld.global.L2::256B.f32 %0, [%1];"
                   : "=f"(parts.at[i])
                   : "l"((const float*)at + i));
    }
    return bit_cast<T>(parts);
  }

 private:
  TW_DEVICE void fetch_group(T* values, const char* at, int left) const {
    using Group = Vector<T, kTerms>;
    if (left >= kTerms && source_.k_is_inner && u32(u64(at)) % alignof(Group) == 0 &&
        source_.run_alignment) {
      const Group group = *(const Group*)at;
#pragma unroll
      for (int i = 0; i < kTerms; ++i) values[i] = group.at[i];
      return;
    }
#pragma unroll
    for (int i = 0; i < kTerms; ++i, at += source_.k_stride) {
      values[i] = i < left ? load_with_neighbours((const T*)at) : T{};
    }
  }

  const Operand& source_;
  const char* row_;
  int terms_;
  T values_[kGroups * kTerms];
};

// Over the lanes that share a row. Each gets the result.
TW_DEVICE Extent merged_in_row(Extent own) {
#pragma unroll
  for (int apart = 1; apart < kLanesPerRow; apart *= 2) {
    const auto other = [&](u32 field) { return __shfl_xor_sync(~0u, field, apart); };
    own = merged(own, {other(own.largest), other(own.smallest_less_one), other(own.long_entries),
                       other(own.long_negatives)});
  }
  return own;
}

// `modes` is for the Part of split_tensors.cuh.
template <class T, class Part = RowPart<T>, class... Modes>
TW_DEVICE void split_rows(const PrepassArguments& arguments, const Modes&... modes) {
  __shared__ Extent found[kSplitRows][kMostSplitWarps + kLanesPerRow];

  const Task task = task_at<kSplitRows>(arguments, blockIdx.x);
  const Side& side = task.side;
  const int warp = threadIdx.x / 32, row = threadIdx.x / kLanesPerRow % kSplitRows;
  const int place = threadIdx.x % kLanesPerRow, own = (warp * kLanesPerRow + place) * Part::kTerms;
  const int terms = arguments.k, turn = Part::kGroups * Part::stride();
  const int padded = (terms + kPrepassTile - 1) / kPrepassTile * kPrepassTile;
  Part part(task, row, terms, modes...);

  Tally tally;
  int start = padded > turn ? (padded - 1) / turn * turn : 0;
#pragma unroll 1
  for (;; start -= turn) {
    part.fetch(start + own);
#pragma unroll
    for (int i = 0; i < Part::kGroups * kRealsPerStore; ++i) tally.include(part.real(i));
    if (start == 0) break;
  }
  found[row][warp] = merged_in_row(tally.extent());
  __syncthreads();
  Extent extent = no_extent();
#pragma unroll 1
  for (int i = place; i < blockDim.x / 32; i += kLanesPerRow) {
    extent = merged(extent, found[row][i]);
  }
  extent = merged_in_row(extent);
  if (!kBare && side.integer_limit) extent = integer_extent(side.integer_limit);

  char* target = plane_row(task, row);
  if (!target) return;
  if (own == 0) side.scales[u64(task.index) * kSplitRows + row] = row_scale<T>(arguments, extent);
  const float multiplier = power_of_two(-scale_exponent(extent));
#pragma unroll 1
  while (true) {
#pragma unroll
    for (int group = 0; group < Part::kGroups; ++group) {
      const int k = start + own + group * Part::stride();
      if (k >= padded) break;
      store_scaled<T>(arguments, side, target, k,
                      [&](int i) { return part.real(group * kRealsPerStore + i) * multiplier; });
    }
    if ((start += turn) >= padded) break;
    part.fetch(start + own);
  }
}

}  // namespace tw
