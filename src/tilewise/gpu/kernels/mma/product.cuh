// The engine for every other card with tensor cores, and for float64 on all of them: mma.sync.
//
// A block takes one tile. Its eight warps each own a part of it, and all its threads copy the
// stages, a few ahead, into a ring that is as long as the card's shared memory allows.
#pragma once

#include "../tensor/methods.cuh"
#include "boxes.cuh"

namespace tw {

template <int kStrips_, int kColumns_>
class MmaEngine {
 public:
  static constexpr int kStrips = kStrips_, kColumns = kColumns_, kSums = kColumns / 2;
  static constexpr int kBlockColumns = 128, kWarpsAcross = kBlockColumns / kColumns;
  static constexpr int kWarpRows = kStrips * kStripRows,
                       kRows = kMmaWarps / kWarpsAcross * kWarpRows;
  static constexpr int kStagingBytes = 8192;  // In the ring, once that is idle.

  TW_DEVICE MmaEngine(const TensorArguments& arguments, char* memory, int row, int column)
      : arguments_(arguments), memory_(memory), row_(row), column_(column) {}

  static TW_DEVICE u32 warp() { return threadIdx.x / kWarp; }
  static TW_DEVICE u32 first_row() { return warp() / kWarpsAcross * kWarpRows; }
  static TW_DEVICE u32 first_column() { return warp() % kWarpsAcross * kColumns; }

  TW_DEVICE char* staging() const { return memory_ + warp() * kStagingBytes; }

  template <class A, class B, bool kATransposed = false, bool kBTransposed = false, class Sum>
  TW_DEVICE void sweep(Sum (&sums)[kStrips][kSums], const Pass& pass, bool accumulate) const {
    if (!accumulate) {
#pragma unroll
      for (int i = 0; i < kStrips * kSums; ++i) sums[i / kSums][i % kSums] = 0;
    }
    for_each_stage<kATransposed, kBTransposed>(pass, [&](u32 a_boxes, u32 b_boxes, auto progress) {
      if constexpr (kSame<A, double>) {
        multiply_doubles(sums[0], a_boxes, b_boxes, progress);
      } else {
        constexpr int kSlices = kLineBytes / 32;
        Quad next = load_fragment<kBTransposed, false>(b_boxes, 0, 0);
#pragma unroll
        for (int slice = 0; slice < kSlices; ++slice) {
          Quad a[kStrips];
#pragma unroll
          for (int i = 0; i < kStrips; ++i) {
            a[i] = load_fragment<kATransposed, true>(a_boxes, first_row() + i * kStripRows, slice);
          }
#pragma unroll
          for (int column = 0; column < kColumns; column += 16) {
            const Quad b = next;
            const int ahead = slice * kColumns + column + 16;
            if (ahead < kSlices * kColumns)
              next =
                  load_fragment<kBTransposed, false>(b_boxes, ahead % kColumns, ahead / kColumns);
            progress(ahead / 16 - 1, kSlices * kColumns / 16);
#pragma unroll
            for (int i = 0; i < 2 * kStrips; ++i) {
              mma<A, B>(&sums[i / 2][column / 2 + i % 2 * 4], a[i / 2], b, i % 2);
            }
          }
        }
      }
    });
  }

  TW_DEVICE void three_products(float (&total)[kSums], const Pass& pass) const {
    constexpr int kLow = 2;  // A stage has two slices of highs, then their lows.
    float cross[kSums] = {};
#pragma unroll
    for (float& sum : total) sum = 0;
    for_each_stage<false, false>(pass, [&](u32 a_boxes, u32 b_boxes, auto progress) {
      Quad a[2 * kLow];
#pragma unroll
      for (int i = 0; i < 2 * kLow; ++i) a[i] = load_fragment<false, true>(a_boxes, first_row(), i);
#pragma unroll
      for (int column = 0; column < kColumns; column += 16) {
        float large[8] = {};
#pragma unroll
        for (int i = 0; i < kLow; ++i) {
          const Quad high = load_fragment<false, false>(b_boxes, column, i);
          const Quad low = load_fragment<false, false>(b_boxes, column, kLow + i);
          progress(column / 16 * kLow + i, kColumns / 16 * kLow);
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
    });
#pragma unroll
    for (int i = 0; i < kSums; ++i) total[i] = fmaf(cross[i], 1 / kLowScale, total[i]);
  }

  // A direct output has rows of whole 16 bytes, so no pair straddles the end of one.
  template <class Stored, int kParts = 1, class Sum>
  TW_DEVICE void send(const Tile& strip, const Sum (&sums)[kSums]) const {
    const Output& output = arguments_.output;
    const i64 column = strip.column * kParts + lane() % 4 * 2;
    const int columns = smaller<i64>(arguments_.shape.n * kParts - column, kColumns);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const i64 row = strip.row + lane() / 4 + 8 * half;
      if (row >= arguments_.shape.m) return;
      Stored* first = (Stored*)(output.data + strip.offset.c + row * output.row_stride) + column;
#pragma unroll
      for (int i = 2 * half; i < kSums; i += 4) {
        auto pair = stored_pair<Stored>(sums[i], sums[i + 1]);
        if (i / 4 * 8 < columns) *(decltype(pair)*)(first + i / 4 * 8) = pair;
      }
    }
  }

  template <class Narrow>
  TW_DEVICE void send_halves(const Tile& strip, const float (&sums)[kSums], bool wanted) const {
    if (wanted) send<Narrow>(strip, sums);
  }

 private:
  static constexpr int kStageBytes = (kRows + kBlockColumns) * kLineBytes;

  // multiply(a, b, progress) calls progress(i, n) at each of n points. The copies for a later stage
  // are spread over those, since in one burst they would hold up the reads from shared memory.
  template <bool kATransposed, bool kBTransposed, class Multiply>
  TW_DEVICE void for_each_stage(const Pass& pass, Multiply multiply) const {
    BoxCopier<kRows, kATransposed> a(arguments_.a, row_, pass.a_matrix, pass.first_step);
    BoxCopier<kBlockColumns, kBTransposed> b(arguments_.b, column_, pass.b_matrix, pass.first_step);
    constexpr int kACopies = a.kCopies, kCopies = a.kCopies + b.kCopies,
                  kBStart = kRows * kLineBytes;
    const int ahead = dynamic_memory_size() / kStageBytes - 1;  // 1 or 2.
    const u32 first = shared_address(memory_), last = first + ahead * kStageBytes;
    u32 filling = first, reading = first;
    int unfilled = pass.steps;

    const auto progress = [&](int point, int points) {
#pragma unroll
      for (int i = 0; i < kCopies; ++i) {
        if (i * points * 3 / 4 / kCopies != point) continue;
        i < kACopies ? a.copy(filling, i) : b.copy(filling + kBStart, i - kACopies);
      }
    };
    const auto end_filling = [&] {
      commit_copies();
      a.advance(), b.advance();
      if (--unfilled <= 0) a.stop(), b.stop();
      filling = filling == last ? first : filling + kStageBytes;
    };

#pragma unroll 1
    for (int step = 0; step < ahead; ++step) progress(0, 1), end_filling();
#pragma unroll 1
    for (int step = 0; step < pass.steps; ++step) {
      ahead == 1 ? wait_for_copies<0>() : wait_for_copies<1>();
      __syncthreads();
      multiply(reading, reading + kBStart + first_column() * kLineBytes, progress);
      end_filling();
      reading = reading == last ? first : reading + kStageBytes;
    }
    wait_for_copies<0>();
    __syncthreads();
  }

  // Any order of k will do if a and b agree, and in this one a lane reads 16 bytes without
  // conflict.
  template <class Progress>
  static TW_DEVICE void multiply_doubles(double (&sums)[kSums], u32 a_boxes, u32 b_boxes,
                                         Progress progress) {
    constexpr int kSlices = 2, kGroups = kColumns / 8;
    const auto load = [](u32 boxes, u32 row, int slice) {
      return load_doubles(boxes + row * kLineBytes + swizzled(lane() / 4, lane() % 4 * 2 + slice));
    };
    DoublePair next = load(b_boxes, 0, 0);
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      const DoublePair upper = load(a_boxes, first_row(), slice),
                       lower = load(a_boxes, first_row() + 8, slice);
#pragma unroll
      for (int group = 0; group < kGroups; ++group) {
        const DoublePair b = next;
        const int ahead = slice * kGroups + group + 1;
        if (ahead < kSlices * kGroups) next = load(b_boxes, ahead % kGroups * 8, ahead / kGroups);
        progress(ahead - 1, kSlices * kGroups);
        mma(&sums[4 * group], upper, lower, b);
      }
    }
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

  Tile tile =
      locate<8>(arguments.shape, blockIdx.x, Engine::kRows, Engine::kBlockColumns / kColumnsPerSum);
  const Engine engine(arguments, dynamic_memory, tile.row, tile.column * kColumnsPerSum);
  tile.row += Engine::first_row();
  tile.column += Engine::first_column() / kColumnsPerSum;
  Method{arguments}.compute(engine, tile);
}

}  // namespace tw
