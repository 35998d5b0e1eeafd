// Takes a warp's strip of the result, 16 rows high, from its registers to device memory.
#pragma once

#include "../product/epilogue.cuh"
#include "../product/halves.cuh"
#include "pipeline.cuh"

namespace tw {

constexpr int kStripRows = Redo::kStripRows;
constexpr int kStagingBytes = 2 * kStripRows * kLineBytes;  // For each warp.

// Two neighbours in a row, as they are stored.
template <class Stored, class Sum>
TW_DEVICE auto stored_pair(Sum first, Sum second) {
  if constexpr (kSame<Stored, Half> || kSame<Stored, BFloat>) {
    return round_pair<Stored>(first, second);
  } else {
    return Vector<Stored, 2>{{convert<Stored>(first), convert<Stored>(second)}};
  }
}

class StripWriter {
 public:
  TW_DEVICE StripWriter(char* staging, const TensorMap& map) : staging_(staging), map_(map) {}

  // Sends 128 bytes of each row to the copy engine. pair(i) gives the stored sums 2i and 2i + 1.
  // Boxes take turns in the two halves of the staging area, so a strip must have an even count.
  template <class Pair>
  TW_DEVICE void send_box(Coordinates strip, int box, Pair pair) const {
    using Stored = decltype(pair(0));
    constexpr int kPairsPerRow = kLineBytes / sizeof(Stored) / 4;
    char* buffer = staging_ + box % 2 * (kStagingBytes / 2);
    if (lane() == 0) wait_for_stores<1>();
    __syncwarp();
#pragma unroll
    for (int i = 0; i < 2 * kPairsPerRow; ++i) {
      const int row = lane() / 4 + i % 2 * 8, byte = (i / 2 * 4 + lane() % 4) * sizeof(Stored);
      *(Stored*)(buffer + row * kLineBytes + (byte ^ lane() / 4 * 16)) =
          pair(box * 2 * kPairsPerRow + i);
    }
    publish_to_copy_engine();
    __syncwarp();
    strip.x += box * 8 * kPairsPerRow;
    if (lane() == 0) store_box(map_, strip, shared_address(buffer));
  }

  // For a direct output.
  template <class Stored, class Sum, int N>
  TW_DEVICE void send(Coordinates strip, const Sum (&sums)[N]) const {
    constexpr int kBoxes = 2 * N * sizeof(Stored) / kLineBytes;
    static_assert(kBoxes % 2 == 0);
#pragma unroll
    for (int box = 0; box < kBoxes; ++box) {
      send_box(strip, box,
               [&](int i) { return stored_pair<Stored>(sums[2 * i], sums[2 * i + 1]); });
    }
  }

  // For any output. Squares of 16 × 32 values are turned so that each lane finishes one column.
  template <class T, class Sum, int N>
  TW_DEVICE void finish_all(const Sum (&sums)[N], const Output& output, const Shape& shape,
                            const Tile& strip) const {
    constexpr int kSumsPerSquare = kIsComplex<T> ? 32 : 16;
    static_assert(kStripRows * kWarp * sizeof(T) <= kStagingBytes);
    using Cell = Either<kIsComplex<T>, T, Sum>;
    const auto cell = [&](int row, int column) -> Cell& {
      return ((Cell*)staging_)[row * kWarp + (column ^ row % 4 * 8)];
    };
    // Rolled, so that the switch over types is compiled once.
#pragma unroll 1
    for (int square = 0; square < N / kSumsPerSquare; ++square) {
      const i64 first_column = strip.column + square * kWarp;
      if (first_column >= shape.n) break;
#pragma unroll
      for (int i = 0; i < N; i += 2) {
        if (i / kSumsPerSquare != square) continue;
        const int row = lane() / 4 + i / 2 % 2 * 8, pair = i % kSumsPerSquare / 4 * 4 + lane() % 4;
        if constexpr (kIsComplex<T>) {
          cell(row, pair) = {sums[i], sums[i + 1]};
        } else {
          cell(row, 2 * pair) = sums[i], cell(row, 2 * pair + 1) = sums[i + 1];
        }
      }
      __syncwarp();
      constexpr int kAtOnce = sizeof(Sum) == 8 ? 2 : 8;
#pragma unroll 1
      for (int top = 0; top < kStripRows; top += kAtOnce) {
        T column[kAtOnce];
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) column[i] = cell(top + i, lane());
        finish(column, output, shape, strip, strip.row + top, first_column + lane(),
               [](int i) { return Shift{i, 0}; });
      }
      __syncwarp();
    }
  }

  TW_DEVICE void close() const {
    if (lane() == 0) wait_for_stores<0>();
  }

  static TW_DEVICE int lane() { return threadIdx.x % kWarp; }

 private:
  char* staging_;
  const TensorMap& map_;
};

}  // namespace tw
