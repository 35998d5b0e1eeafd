// The engine for float64 on Hopper, which has only the warp's instruction for it.
//
// Each consumer warp takes 32 rows and half of the tile's columns. A transposed operand comes as
// boxes of 16 rows, with a line for each k.
#pragma once

#include "../mma/instructions.cuh"
#include "relay.cuh"
#include "strip_writer.cuh"

namespace tw {

template <int kLayout_>
class DoubleEngine : public StripWriter<64, kWidthStep / 2>, public Relay {
 public:
  static constexpr int kStrips = 2, kColumns = 64, kSums = kColumns / 2, kLayout = kLayout_;

  TW_DEVICE DoubleEngine(const TensorArguments& arguments, int warp, char* staging)
      : StripWriter(arguments, staging, arguments.ring.columns / 2),
        Relay(arguments, warp),
        ring_(arguments.ring),
        warp_(warp) {}

  TW_DEVICE int first_row() const { return warp_ / 2 * kStrips * kStripRows; }
  TW_DEVICE int first_column() const { return warp_ % 2 * columns(); }

  TW_DEVICE void begin(Leg leg, const Tile&, bool) { Relay::begin(leg); }

  TW_DEVICE bool relay(double (&sums)[kStrips][kSums], const Tile& strip) const {
    return strip.row >= arguments().shape.m || pass(sums, columns() / 2);
  }

  template <class A, class B>
  TW_DEVICE void sweep(double (&sums)[kStrips][kSums], const Pass& pass, bool) {
#pragma unroll
    for (int i = 0; i < kStrips * kSums; ++i) sums[i / kSums][i % kSums] = 0;
    with_width<kWidthStep, 2 * kColumns>(2 * columns(), [&](auto width) {
      constexpr int kGroups = decltype(width)::value / kWidthStep;
      with_layout<kLayout>(arguments(), [&](auto a, auto b) {
        multiply<kGroups, a.value, b.value>(sums, pass.steps);
      });
    });
  }

 private:
  // Two terms of row lane / 4 among the eight from `first + 8 * group` on. Any order of k will do
  // if a and b agree, and in this one neither layout has bank conflicts.
  // The instruction wants a's two apart, and the compiler would move them for each use.
  template <bool kTransposed, bool kApart>
  static TW_DEVICE DoublePair read(const char* operand, u32 first, int group, int slice) {
    const u32 row = lane() / 4, pair = lane() % 4 * 2 + (slice ^ lane() % 4 / 2);
    if constexpr (kTransposed) {
      const u32 top = first + group % 2 * 8;
      const char* box = operand + (top / 16 + group / 2) * 16 * kLineBytes + row % 2 * 8;
      const auto term = [&](u32 k) {
        return *(const double*)(box + swizzled(k, top % 16 / 2 + row / 2));
      };
      return {{term(2 * pair), term(2 * pair + 1)}};
    } else {
      const char* at = operand + (first + 8 * group) * kLineBytes + swizzled(row, pair);
      const volatile double* terms = (const double*)at;
      return kApart ? DoublePair{{terms[0], terms[1]}} : *(const DoublePair*)at;
    }
  }

  // Each read comes one turn before its use, also across the barrier between two stages.
  template <int kGroups, bool kATransposed, bool kBTransposed>
  TW_DEVICE void multiply(double (&sums)[kStrips][kSums], int steps) {
    constexpr int kTurns = 2 * kGroups;
    DoublePair rows[2][2 * kStrips], columns[2];
    const auto read_for = [&](int turn) {
      const int slice = turn / kGroups, group = turn % kGroups;
      const char* b = ring_memory() + ring_.start();
      columns[turn % 2] = read<kBTransposed, false>(b, first_column(), group, slice);
      if (group) return;
#pragma unroll
      for (int i = 0; i < 2 * kStrips; ++i) {
        rows[slice][i] =
            read<kATransposed, true>(b + arguments().ring.a_start, first_row(), i, slice);
      }
    };
    ring_.wait_until_full();
    read_for(0);
#pragma unroll 1
    do {
#pragma unroll
      for (int turn = 0; turn < kTurns; ++turn) {
        if (turn + 1 == kTurns) {
          __syncwarp();
          ring_.advance();
          ring_.release_last();
          if (steps > 1) ring_.wait_until_full();  // After the last step, what is read goes unused.
        }
        read_for((turn + 1) % kTurns);
        const DoublePair* own = rows[turn / kGroups];
#pragma unroll
        for (int i = 0; i < kStrips; ++i) {
          mma(&sums[i][turn % kGroups * 4], own[2 * i], own[2 * i + 1], columns[turn % 2]);
        }
      }
    } while (--steps);
  }

  Ring ring_;
  int warp_;
};

}  // namespace tw
