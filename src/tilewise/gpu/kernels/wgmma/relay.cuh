// Stream-K: the blocks that share a tile hand their sums to the one that finishes it.
//
// That one is always started after the others, and they wait for nobody, so it cannot wait in vain
// even on a card that runs only a few of them at once. It adds the parts in a fixed order.
#pragma once

#include "ring.cuh"

namespace tw {

// One warp's side of it. A slot has a flag and then the sums, for each warp of a cluster.
class Relay {
 public:
  TW_DEVICE Relay(const TensorArguments& arguments, int warp)
      : stream_(arguments.stream),
        warp_(blockIdx.x % 2 * (arguments.ring.cluster - 1) * arguments.ring.rows / kStripRows +
              warp) {}

  TW_DEVICE void begin(Leg leg) { leg_ = leg; }
  TW_DEVICE bool has_part() const { return !leg_.is_whole(); }

  // Returns whether the sums are now the tile's. Of each strip, the first `count` matter.
  template <class Sum, int kStrips, int N>
  TW_DEVICE bool pass(Sum (&sums)[kStrips][N], int count) const {
    if (__builtin_expect(leg_.is_whole(), true)) return true;
    char* part = stream_.slots + leg_.slot() * stream_.slot_bytes + warp_ * stream_.warp_bytes;
    leg_.gives() ? give(sums, count, part) : take(sums, count, part);
    return !leg_.gives();
  }

 private:
  static constexpr int kFlagBytes = 128, kRunsAtOnce = 8;

  template <class Sum>
  static constexpr int kRun = kChunkBytes / sizeof(Sum);

  template <class Sum>
  using Run = Vector<Sum, kRun<Sum>>;

  template <class Sum>
  static TW_DEVICE Run<Sum>* runs_of(char* part) {
    return (Run<Sum>*)(part + kFlagBytes) + lane();
  }

  template <class Sum, int kStrips, int N>
  TW_DEVICE void give(const Sum (&sums)[kStrips][N], int count, char* part) const {
#pragma unroll
    for (int i = 0; i < kStrips * N / kRun<Sum>; ++i) {
      const int first = i / kStrips * kRun<Sum>;
      if (first >= count) break;
      Run<Sum> run;
#pragma unroll
      for (int j = 0; j < kRun<Sum>; ++j) run.at[j] = sums[i % kStrips][first + j];
      runs_of<Sum>(part)[i * kWarp] = run;
    }
    __syncwarp();
    if (lane() == 0) {
      asm volatile("st.release.gpu.global.u64 [%0], %1;" ::"l"(part), "l"(stream_.token)
                   : "memory");
    }
  }

  template <class Sum, int kStrips, int N>
  TW_DEVICE void take(Sum (&sums)[kStrips][N], int count, char* part) const {
    constexpr int kRuns = kStrips * N / kRun<Sum>;
    constexpr int kAtOnce = kRuns < kRunsAtOnce ? kRuns : kRunsAtOnce;
    const u32 givers = stream_.parts - !stream_.helpers;
    const u32 stride = stream_.tiles.value * stream_.slot_bytes;
    await_flag((u64*)(part + smaller(lane(), givers - 1) * stride));
#pragma unroll 1
    for (u32 left = givers; left; --left, part += stride) {
#pragma unroll
      for (int start = 0; start < kRuns; start += kAtOnce) {
        Run<Sum> runs[kAtOnce];
#pragma unroll
        for (int i = start; i < start + kAtOnce; ++i) {
          const bool exists = i / kStrips * kRun<Sum> < count;
          runs[i - start] = exists ? runs_of<Sum>(part)[i * kWarp] : Run<Sum>{};
        }
#pragma unroll
        for (int i = start * kRun<Sum>; i < (start + kAtOnce) * kRun<Sum>; ++i) {
          const int run = i / kRun<Sum>, at = i % kRun<Sum>;
          sums[run % kStrips][run / kStrips * kRun<Sum> + at] += runs[run - start].at[at];
        }
      }
    }
  }

  // The token is gone again before the launch ends, so the next one cannot mistake it for its own.
  TW_DEVICE void await_flag(u64* flag) const {
    u64 seen;
    do {
      asm volatile("ld.acquire.gpu.global.u64 %0, [%1];" : "=l"(seen) : "l"(flag) : "memory");
    } while (__any_sync(~0u, seen != stream_.token));
    __syncwarp();
    *flag = 0;
  }

  const StreamK& stream_;
  u32 warp_;
  Leg leg_;
};

}  // namespace tw
