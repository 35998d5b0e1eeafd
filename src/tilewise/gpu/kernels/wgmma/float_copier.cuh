// Copies the float32 rows of a to shared memory as they are. The consumers cut them into pieces in
// their registers, from where wgmma can take its first operand.
//
// A slot holds one step, as a line of 32 floats for each row. In a transposed operand a line has
// one term of 32 rows instead, and each 32 lines are a step of those rows.
#pragma once

#include "../mma/instructions.cuh"
#include "ring.cuh"

namespace tw {

constexpr int kLineFloats = kLineBytes / sizeof(float);

// A consumer reads 32 bytes from each of four lines at once, which this keeps in different banks.
template <bool kTransposed>
TW_DEVICE u32 float_place(u32 line, u32 byte) {
  return line * kLineBytes + (byte ^ (line >> kTransposed) % 4 * 32);
}

template <int kRows, int kThreads>
class FloatCopier {
 public:
  static constexpr int kSlotBytes = kRows * kLineBytes;

  // For the rows from `top` on, and the terms from `k` on.
  TW_DEVICE void open(const Operand& operand, i64 offset, int top, int rows, int k, int terms) {
    next_ = operand.data + offset + top * operand.row_stride + k * operand.k_stride;
    rows_left_ = smaller(rows - top, kRows), terms_left_ = terms - k;
  }

  TW_DEVICE void copy(const Operand& operand, u32 slot) {
    operand.k_is_inner ? copy_lines<false>(operand.row_stride, slot)
                       : copy_lines<true>(operand.k_stride, slot);
    next_ += kLineFloats * operand.k_stride, terms_left_ -= kLineFloats;
  }

 private:
  template <bool kTransposed>
  TW_DEVICE void copy_lines(i64 pitch, u32 slot) const {
    const int length = kTransposed ? rows_left_ : smaller(terms_left_, kLineFloats);
    if ((u32(u64(next_) | pitch) | length * sizeof(float)) % kChunkBytes == 0) {
      copy_in<kTransposed, kChunkBytes>(pitch, slot);
    } else {
      copy_in<kTransposed, sizeof(float)>(pitch, slot);
    }
  }

  // With kBytes in each copy.
  template <bool kTransposed, int kBytes>
  TW_DEVICE void copy_in(i64 pitch, u32 slot) const {
    constexpr int kThreadsPerLine = kLineBytes / kBytes, kLinesAtOnce = kThreads / kThreadsPerLine;
    constexpr int kLines = kTransposed ? kLineFloats : kRows;  // In the operand.
    const u32 line = threadIdx.x / kThreadsPerLine, byte = threadIdx.x % kThreadsPerLine * kBytes;
    const int lines = (kTransposed ? terms_left_ : rows_left_) - line;
    const int length = (kTransposed ? rows_left_ : terms_left_) - byte / sizeof(float);
    const char* source = next_ + line * pitch + byte;
#pragma unroll
    for (int ahead = 0; ahead < kLines; ahead += kLinesAtOnce, source += kLinesAtOnce * pitch) {
      const u32 place =
          float_place<kTransposed>(line + ahead % 8, byte) + ahead / 8 * 8 * kLineBytes;
#pragma unroll
      for (int along = 0; along < kRows; along += kLines) {
        copy_or_clear<kBytes>(slot + place + along * kLineBytes, source + along * sizeof(float),
                              ahead < lines && along < length);
      }
    }
  }

  const char* next_;
  int rows_left_, terms_left_;
};

// A consumer warp's side of the slots, which follow each other as the stages do.
class FloatReader {
 public:
  using Slice = Vector<float, 2>[4];  // In the order of wgmma's registers.

  // For the strip from this row of the tile on.
  TW_DEVICE FloatReader(const TensorArguments& arguments, u32 top) : arguments_(arguments) {
    const u32 row = top + lane() / 4, k = lane() % 4 * 2;
    place_ = arguments.a_transposed ? float_place<true>(row / kLineFloats * kLineFloats + k,
                                                        row % kLineFloats * sizeof(float))
                                    : float_place<false>(row, k * sizeof(float));
  }

  // The first or the second 16 terms of the step.
  TW_DEVICE void read(Slice& pairs, int which) const {
    const RingLayout& layout = arguments_.ring;
    // The slot comes first, or the compiler would keep a register for each swizzled place.
    const u32 first = layout.a_start + slot_ * layout.a.bytes + place_;
    const auto at = [&](u32 byte, u32 line) {
      return ring_memory() + (first ^ byte) + line * kLineBytes;
    };
    if (arguments_.a_transposed) {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const int k = 16 * which + i / 4 * 8 + i % 2;
        pairs[i / 2].at[i % 2] = *(const float*)at(i / 2 % 2 * 32, k);
      }
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        pairs[i] = *(const Vector<float, 2>*)at((2 * which + i / 2) * 32, i % 2 * 8);
      }
    }
  }

  TW_DEVICE void advance() { slot_ = slot_ + 1 == arguments_.ring.a.number ? 0 : slot_ + 1; }

 private:
  const TensorArguments& arguments_;
  u32 place_, slot_ = 0;
};

}  // namespace tw
