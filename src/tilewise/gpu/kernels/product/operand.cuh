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
  bool holds_sums;    // It has the accumulator's type and a plain encoding, in 16-byte runs.
};

template <class S, int N>
TW_DEVICE S element(const u32 (&words)[N], int i) {
  if constexpr (sizeof(S) < 4) {
    return bit_cast<S>(words[i * sizeof(S) / 4] >> i * sizeof(S) % 4 * 8);
  } else {
    S value;
    memcpy(&value, words + i * sizeof(S) / 4, sizeof(S));
    return value;
  }
}

// Reads up to kLines runs of kLength values along the inner axis, at once where they are aligned.
// A run starts at a multiple of kLength. What lies beyond `lines` or `length` reads as zero.
template <int kLength, class T, int N>
TW_DEVICE void load_runs(T (&values)[N], const Operand& operand, const char* first, i64 line_stride,
                         int lines, int length) {
  constexpr int kLines = N / kLength;
  const Encoding encoding = operand.encoding;
  const i64 step = operand.k_is_inner ? operand.k_stride : operand.row_stride;
  const auto address = [&](u32 i) {
    return first + i / kLength * line_stride + i % kLength * step;
  };
  const auto present = [&](int i) { return i / kLength < lines && i % kLength < length; };

  load_with(values, encoding, address, present, [&](auto stored) {
    using Run = Vector<decltype(stored), kLength>;
    if (length < kLength || operand.run_alignment < alignof(Run)) {
      return load_as<decltype(stored)>(values, address, present);
    }
    // As words, or the compiler would take the runs apart as they arrive, and wait for each.
    using Words = Vector<u32, sizeof(Run) / 4>;
    Words runs[kLines];
#pragma unroll
    for (int line = 0; line < kLines; ++line) {
      runs[line] = line < lines ? *(const Words*)(first + line * line_stride) : Words{};
    }
#pragma unroll
    for (int i = 0; i < N; ++i) {
      values[i] = convert<T>(element<decltype(stored)>(runs[i / kLength].at, i % kLength));
    }
  });
}

}  // namespace tw
