// The pre-pass of a tensor for the methods that would read a matrix in place: one plane of its own
// bytes. The plan orders the axes so that a warp writes whole sectors and a block reads whole
// lines.
#pragma once

#include "../product/schedule.cuh"

namespace tw {

constexpr int kGatherThreads = 256, kWordsPerThread = 4, kMostGatherAxes = 64;

struct GatherAxis {
  Divisor size;
  i64 source_stride, target_stride;
};

struct GatherArguments {
  const char* source;
  char* target;
  u32 words;
  i32 word_size;
  i32 axis_count;
  GatherAxis axes[kMostGatherAxes];  // Innermost first.
};

TW_DEVICE void gather(const GatherArguments& arguments) {
  const u32 first = blockIdx.x * (kGatherThreads * kWordsPerThread) + threadIdx.x;
  u32 index[kWordsPerThread];
  i64 from[kWordsPerThread] = {}, to[kWordsPerThread] = {};
#pragma unroll
  for (int i = 0; i < kWordsPerThread; ++i) {
    index[i] = smaller(first + i * kGatherThreads, arguments.words - 1);
  }
#pragma unroll 1
  for (int level = 0; level < arguments.axis_count; ++level) {
    const GatherAxis& axis = arguments.axes[level];
#pragma unroll
    for (int i = 0; i < kWordsPerThread; ++i) {
      const u32 outer = axis.size.into(index[i]), position = index[i] - outer * axis.size.value;
      from[i] += position * axis.source_stride, to[i] += position * axis.target_stride;
      index[i] = outer;
    }
  }
  const auto move = [&](auto word) {
    decltype(word) words[kWordsPerThread];
#pragma unroll
    for (int i = 0; i < kWordsPerThread; ++i) {
      words[i] = *(const decltype(word)*)(arguments.source + from[i]);
    }
#pragma unroll
    for (int i = 0; i < kWordsPerThread; ++i) {
      if (first + i * kGatherThreads < arguments.words) {
        *(decltype(word)*)(arguments.target + to[i]) = words[i];
      }
    }
  };
  const int size = arguments.word_size;
  if (size >= 8) return size == 8 ? move(u64{}) : move(Vector<u64, 2>{});
  size == 4 ? move(u32{}) : size == 2 ? move(u16{}) : move(u8{});
}

}  // namespace tw
