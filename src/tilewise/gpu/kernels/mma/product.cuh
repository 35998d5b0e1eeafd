// The engine for every other card with tensor cores, and for complex128 on all of them: mma.sync.
//
// A block takes one tile. Its eight warps each own a part of it, and all its threads copy the
// stages, a few ahead, into a ring that is as long as the card's shared memory allows.
#pragma once

#include "../tensor/methods.cuh"
#include "boxes.cuh"

namespace tw {

// A strip of a direct output. Its rows are whole 16 bytes, so no pair straddles the end of one.
template <class Stored, int kParts>
class DirectStrip {
 public:
  TW_DEVICE DirectStrip(const TensorArguments& arguments, const Tile& strip) {
    const Output& output = arguments.output;
    const int row = strip.row + lane() / 4, column = strip.column * kParts + lane() % 4 * 2;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      char* line = output.data + strip.offset.c + (row + 8 * half) * output.row_stride;
      first_[half] = (Stored*)line + column;
      columns_[half] = row + 8 * half < row_end(arguments.shape, strip)
                           ? column_end(arguments.shape, strip) * kParts - column
                           : 0;
    }
  }

  template <class Sum, int N>
  TW_DEVICE void store(const Sum (&sums)[N]) const {
#pragma unroll
    for (int i = 0; i < N; i += 2) {
      auto pair = stored_pair<Stored>(sums[i], sums[i + 1]);
      if (exists(i)) *(decltype(pair)*)address(i) = pair;
    }
  }

 private:
  TW_DEVICE bool exists(int i) const { return i / 4 * 8 < columns_[i / 2 % 2]; }
  TW_DEVICE Stored* address(int i) const { return first_[i / 2 % 2] + i / 4 * 8; }

  Stored* first_[2];
  int columns_[2];
};

template <int kStrips_, int kColumns_>
class MmaEngine {
 public:
  static constexpr int kStrips = kStrips_, kColumns = kColumns_, kSums = kColumns / 2;
  static constexpr int kBlockColumns = 128, kWarpsAcross = kBlockColumns / kColumns;
  static constexpr int kWarpRows = kStrips * kStripRows,
                       kRows = kMmaWarps / kWarpsAcross * kWarpRows;
  static constexpr int kLayout = kAnyLayout;
  static constexpr int kStagingBytes = 8192;  // In the ring, once that is idle.

  TW_DEVICE MmaEngine(const TensorArguments& arguments, char* memory, int row, int column)
      : arguments_(arguments), memory_(memory), row_(row), column_(column) {}

  static TW_DEVICE u32 warp() { return threadIdx.x / kWarp; }
  static TW_DEVICE u32 first_row() { return warp() / kWarpsAcross * kWarpRows; }
  static TW_DEVICE u32 first_column() { return warp() % kWarpsAcross * kColumns; }

  static TW_DEVICE int columns() { return kColumns; }

  static TW_DEVICE bool has_part() { return false; }

  template <class Sums>
  static TW_DEVICE bool relay(Sums&, const Tile&) {
    return true;
  }

  TW_DEVICE char* staging() const { return memory_ + warp() * kStagingBytes; }

  template <class A, class B, bool kATransposed = false, bool kBTransposed = false, class Sum>
  TW_DEVICE void sweep(Sum (&sums)[kStrips][kSums], const Pass& pass, bool accumulate) const {
    if (!accumulate) {
#pragma unroll
      for (int i = 0; i < kStrips * kSums; ++i) sums[i / kSums][i % kSums] = 0;
    }
    Stages<kATransposed, kBTransposed> stages(arguments_, memory_, row_, column_, pass);
    if constexpr (kSame<A, double>) {
      multiply_doubles(sums[0], stages, pass.steps);
    } else {
      multiply<A, B, kATransposed, kBTransposed>(sums, stages, pass.steps);
    }
    stages.close();
  }

  TW_DEVICE void three_products(float (&total)[kSums], float (&cross)[kSums],
                                const Pass& pass) const {
    constexpr int kLow = 2;  // A stage has two slices of highs, then their lows.
#pragma unroll
    for (int i = 0; i < kSums; ++i) total[i] = cross[i] = 0;
    Stages<false, false> stages(arguments_, memory_, row_, column_, pass);
#pragma unroll 1
    for (int left = pass.steps; left > 0; --left, stages.advance()) {
      Quad a[2 * kLow];
#pragma unroll
      for (int i = 0; i < 2 * kLow; ++i)
        a[i] = load_fragment<false, true>(stages.a(), first_row(), i);
#pragma unroll
      for (int column = 0; column < kColumns; column += 16) {
        float large[8] = {};
#pragma unroll
        for (int i = 0; i < kLow; ++i) {
          const Quad high = load_fragment<false, false>(stages.b(), column, i);
          const Quad low = load_fragment<false, false>(stages.b(), column, kLow + i);
          stages.copy_some(column / 16 * kLow + i, kColumns / 16 * kLow);
#pragma unroll
          for (int half = 0; half < 2; ++half) {
            mma<Half, Half>(&cross[column / 2 + 4 * half], a[kLow + i], high, half);
            mma<Half, Half>(&large[4 * half], a[i], high, half);
            mma<Half, Half>(&cross[column / 2 + 4 * half], a[i], low, half);
          }
        }
#pragma unroll
        for (int i = 0; i < 8; ++i) total[column / 2 + i] += large[i];
      }
    }
    stages.close();
  }

  template <class Stored, int kParts = 1, class Sum>
  TW_DEVICE void send(const Tile& strip, Sum (&sums)[kSums]) const {
    if (activates<Sum, kParts>(arguments_)) activate<Stored>(arguments_, sums);
    DirectStrip<Stored, kParts>(arguments_, strip).store(sums);
  }

  template <class Narrow>
  TW_DEVICE void send_halves(const Tile& strip, float (&sums)[kSums], bool wanted) const {
    if (wanted) send<Narrow>(strip, sums);
  }

 private:
  template <bool kATransposed, bool kBTransposed>
  using Stages = CopiedRing<kRows, kBlockColumns, kATransposed, kBTransposed>;

  // Fragments are read ahead of their use, also across the barrier between two stages.
  template <class A, class B, bool kATransposed, bool kBTransposed, class Sum, class Ring>
  static TW_DEVICE void multiply(Sum (&sums)[kStrips][kSums], Ring& stages, int steps) {
    constexpr int kSlices = kLineBytes / 32, kGroups = kColumns / 16, kPoints = kSlices * kGroups;
    constexpr int kAhead = 2;
    Quad a[2][kStrips], b[2 * kAhead];
    const auto read = [&](int point) {
      const int slice = point / kGroups;
      const u32 b_boxes = stages.b() + first_column() * kLineBytes;
      b[point % (2 * kAhead)] =
          load_fragment<kBTransposed, false>(b_boxes, point % kGroups * 16, slice);
      if (point % kGroups) return;
#pragma unroll
      for (int i = 0; i < kStrips; ++i) {
        a[slice % 2][i] =
            load_fragment<kATransposed, true>(stages.a(), first_row() + i * kStripRows, slice);
      }
    };
#pragma unroll
    for (int point = 0; point < kAhead; ++point) read(point);
#pragma unroll 1
    do {
#pragma unroll
      for (int point = 0; point < kPoints; ++point) {
        if (point + kAhead == kPoints) stages.advance();
        read((point + kAhead) % kPoints);
        stages.copy_some(point, kPoints);
#pragma unroll
        for (int i = 0; i < 2 * kStrips; ++i) {
          mma<A, B>(&sums[i / 2][point % kGroups * 8 + i % 2 * 4], a[point / kGroups % 2][i / 2],
                    b[point % (2 * kAhead)], i % 2);
        }
      }
    } while (--steps);
  }

  // Any order of k will do if a and b agree, and in this one a lane reads 16 bytes without
  // conflict.
  template <class Ring>
  static TW_DEVICE void multiply_doubles(double (&sums)[kSums], Ring& stages, int steps) {
    constexpr int kGroups = kColumns / 8, kPoints = 2 * kGroups, kAhead = 4;
    DoublePair a[2][2], b[2 * kAhead];
    const auto read = [&](int point) {
      const int slice = point / kGroups;
      const u32 own = swizzled(lane() / 4, lane() % 4 * 2 + slice);
      b[point % (2 * kAhead)] = load_doubles(stages.b() + point % kGroups * 8 * kLineBytes + own);
      if (point % kGroups) return;
      a[slice][0] = load_doubles(stages.a() + first_row() * kLineBytes + own);
      a[slice][1] = load_doubles(stages.a() + (first_row() + 8) * kLineBytes + own);
    };
#pragma unroll
    for (int point = 0; point < kAhead; ++point) read(point);
#pragma unroll 1
    do {
#pragma unroll
      for (int point = 0; point < kPoints; ++point) {
        if (point + kAhead == kPoints) stages.advance();
        read((point + kAhead) % kPoints);
        stages.copy_some(point, kPoints);
        const DoublePair* rows = a[point / kGroups];
        mma(&sums[point % kGroups * 4], rows[0], rows[1], b[point % (2 * kAhead)]);
      }
    } while (--steps);
  }

  const TensorArguments& arguments_;
  char* memory_;
  int row_, column_;
};

template <class Method, int kStrips, int kColumns>
TW_DEVICE void mma_product(const TensorArguments& arguments) {
  using Engine = MmaEngine<kStrips, kColumns>;
  constexpr int kColumnsPerSum = kParts<typename Method::T>;
  extern __shared__ __align__(1024) char dynamic_memory[];

  Tile tile = locate<Order::kBands>(arguments.shape, blockIdx.x, Engine::kRows,
                                    Engine::kBlockColumns / kColumnsPerSum);
  if (is_empty(arguments.shape, tile)) return;
  const Engine engine(arguments, dynamic_memory, tile.row, tile.column * kColumnsPerSum);
  tile.row += Engine::first_row();
  tile.column += Engine::first_column() / kColumnsPerSum;
  Method{arguments}.compute(engine, tile);
}

}  // namespace tw
