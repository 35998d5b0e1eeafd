// The pre-pass of a tensor for the methods that would read a matrix in place: one plane of its own
// bytes. The plan orders the axes so that a warp writes whole sectors and a block reads whole
// sectors too.
#pragma once

#include "../product/schedule.cuh"

namespace tw {

constexpr int kGatherThreads = 256, kWordsPerThread = 4, kMostGatherAxes = 30;

struct GatherAxis {
  Divisor size;
  i64 source_stride, target_stride;
};

struct GatherJob {
  const char* source;
  char* target;
  // If not zero, a word is a complex64 and becomes the real matrix [[re, s·im], [−s·im, re]].
  i64 second_line;
  i32 sign;
  i32 word_size;
  u32 threads, blocks;
  // A thread's words lie along the outermost axis, a step apart, so it finds its place only once.
  GatherAxis outermost;
  u32 step;
  i32 axis_count;
  GatherAxis axes[kMostGatherAxes];  // The others, innermost first.
};

struct GatherArguments {
  GatherJob jobs[2];
};

TW_DEVICE void gather_block(const GatherJob& job, u32 block) {
  const u32 thread = block * kGatherThreads + threadIdx.x;
  u32 index = thread;
  const char* source = job.source;
  char* target = job.target;
  const auto advance = [&](const GatherAxis& axis, u32 position) {
    source += position * axis.source_stride, target += position * axis.target_stride;
  };
#pragma unroll 1
  for (int level = 0; level < job.axis_count; ++level) {
    const GatherAxis& axis = job.axes[level];
    const u32 outer = axis.size.into(index);
    advance(axis, index - outer * axis.size.value);
    index = outer;
  }
  if (thread >= job.threads) return;  // Not before the loop, whose loads then stay uniform.
  advance(job.outermost, index);
  const i64 source_step = job.step * job.outermost.source_stride;
  const i64 target_step = job.step * job.outermost.target_stride;

  const auto move = [&](auto word, auto store) {
    const auto present = [&](int i) { return index + i * job.step < job.outermost.size.value; };
    decltype(word) words[kWordsPerThread] = {};
#pragma unroll
    for (int i = 0; i < kWordsPerThread; ++i) {
      if (present(i)) words[i] = *(const decltype(word)*)(source + i * source_step);
    }
#pragma unroll
    for (int i = 0; i < kWordsPerThread; ++i) {
      if (present(i)) store(target + i * target_step, words[i]);
    }
  };
  const auto as_it_is = [](char* at, auto word) { *(decltype(word)*)at = word; };
  if (job.second_line) {
    using Parts = Vector<float, 2>;
    return move(Parts{}, [&](char* at, Parts word) {
      const float re = word.at[0], im = job.sign < 0 ? -word.at[1] : word.at[1];
      *(Parts*)at = {{re, im}};
      *(Parts*)(at + job.second_line) = {{-im, re}};
    });
  }
  const int size = job.word_size;
  if (size >= 8) return size == 8 ? move(u64{}, as_it_is) : move(Vector<u64, 2>{}, as_it_is);
  size == 4 ? move(u32{}, as_it_is) : size == 2 ? move(u16{}, as_it_is) : move(u8{}, as_it_is);
}

// A branch, since an index that is not constant would make every load of an argument slow.
TW_DEVICE void gather(const GatherArguments& arguments) {
  if (blockIdx.x < arguments.jobs[0].blocks) return gather_block(arguments.jobs[0], blockIdx.x);
  gather_block(arguments.jobs[1], blockIdx.x - arguments.jobs[0].blocks);
}

}  // namespace tw
