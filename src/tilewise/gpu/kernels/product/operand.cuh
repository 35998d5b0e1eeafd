// An operand as the caller has it, seen as rows × k: b is described transposed.
#pragma once

#include "../elements.cuh"

namespace tw {

struct Operand {
  const char* data;
  i64 row_stride, k_stride;
  Encoding encoding;
  i32 run_alignment;  // Of the start of each line along the inner axis; 0 unless those are dense.
  bool k_is_inner;    // Which axis a kernel reads along.
  bool holds_sums;    // It has the sums' type, aligned, in a plain encoding.
};

// Aligned runs of stored values. They are kept as words until they are wanted, or the compiler
// would take them apart as they arrive, and wait for each.
template <class S, int kLines, int kLength>
class Runs {
 public:
  using Words = Vector<u32, sizeof(S) * kLength / 4>;

  TW_DEVICE Runs(const char* first, i64 line_stride, int lines) {
#pragma unroll
    for (int line = 0; line < kLines; ++line) {
      lines_[line] = line < lines ? *(const Words*)(first + line * line_stride) : Words{};
    }
  }

  template <class T>
  TW_DEVICE void convert_to(T (&values)[kLines * kLength]) const {
#pragma unroll
    for (int i = 0; i < kLines * kLength; ++i) {
      const int byte = i % kLength * sizeof(S);
      const u32* word = lines_[i / kLength].at + byte / 4;
      if constexpr (kSame<T, float> && (kSame<S, i8> || kSame<S, u8>)) {
        // As `convert` does it, but with one instruction to pick the byte and put it under 2^23.
        constexpr u32 kBias = kSame<S, i8> ? 128 : 0;
        const u32 bits = __byte_perm(*word ^ kBias * 0x01010101u, 0x4b000000u, 0x7540 + byte % 4);
        values[i] = bit_cast<float>(bits) - (0x1p23f + kBias);
        continue;
      }
      S stored;
      if constexpr (sizeof(S) < 4) {
        stored = bit_cast<S>(*word >> byte % 4 * 8);
      } else {
        memcpy(&stored, word, sizeof(S));
      }
      values[i] = convert<T>(stored);
    }
  }

 private:
  Words lines_[kLines];
};

// Reads runs of kLength values along the inner axis, at once where they are aligned.
// A run starts at a multiple of kLength. What lies beyond `lines` or `length` reads as zero.
template <int kLength, class T, int N>
TW_DEVICE void load_runs(T (&values)[N], const Operand& operand, const char* first, i64 line_stride,
                         int lines, int length) {
  const Encoding encoding = operand.encoding;
  const i64 step = operand.k_is_inner ? operand.k_stride : operand.row_stride;
  const auto address = [&](u32 i) {
    return first + i / kLength * line_stride + i % kLength * step;
  };
  const auto present = [&](int i) { return i / kLength < lines && i % kLength < length; };

  load_with(values, encoding, address, present, [&](auto stored) {
    using Aligned = Runs<decltype(stored), N / kLength, kLength>;
    constexpr int kSize = alignof(typename Aligned::Words);
    // A matrix from a table may be less aligned than the plan hoped.
    if (length >= kLength && operand.run_alignment >= kSize && u32(u64(first)) % kSize == 0) {
      Aligned(first, line_stride, lines).convert_to(values);
    } else {
      load_as<decltype(stored)>(values, address, present);
    }
  });
}

}  // namespace tw
