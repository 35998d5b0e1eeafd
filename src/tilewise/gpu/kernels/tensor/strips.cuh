// A strip of the result as the tensor cores leave it: sum 4j + 2h + e of a lane is at row
// lane / 4 + 8h and column 8j + 2 * (lane % 4) + e.
#pragma once

#include "../planes/halves.cuh"
#include "arguments.cuh"

namespace tw {

template <class Sum, int kStrips, int N, class Visit>
TW_DEVICE void for_each_strip(Sum (&sums)[kStrips][N], Tile strip, Visit visit) {
  // Rolled, with the next strip moved to the top, so that the stores are compiled once.
#pragma unroll 1
  for (int i = 0; i < kStrips; ++i, strip.row += kStripRows) {
    visit(sums[0], strip);
#pragma unroll
    for (int j = 0; j < (kStrips - 1) * N; ++j) sums[j / N][j % N] = sums[j / N + 1][j % N];
  }
}

// Two neighbours in a row, as they are stored.
template <class Stored, class Sum>
TW_DEVICE auto stored_pair(Sum first, Sum second) {
  if constexpr (kSame<Stored, Half> || kSame<Stored, BFloat>) {
    return round_pair<Stored>(first, second);
  } else {
    return Vector<Stored, 2>{{convert<Stored>(first), convert<Stored>(second)}};
  }
}

// A direct output has earlier sums only if all rows share them, as they do a bias.
template <class Stored, int N>
TW_DEVICE void add_shared_row(float (&sums)[N], const TensorArguments& arguments,
                              const Tile& strip) {
  if (!arguments.output.direct || !arguments.output.earlier) return;
  const i64 column = strip.column + lane() % 4 * 2;
  const int columns_left = smaller<i64>(arguments.shape.n - column, 2 * N);
  const Stored* first = (const Stored*)arguments.output.earlier + column;
#pragma unroll
  for (int j = 0; j < N / 4; ++j) {
    Vector<Stored, 2> pair = {};
    if (8 * j < columns_left) pair = *(const Vector<Stored, 2>*)(first + 8 * j);
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[4 * j + i] += convert<float>(pair.at[i % 2]);
  }
}

// For any output. Pieces of 16 × 32 values are turned so that each lane finishes one column.
template <class T, class Engine, class Sum, int N>
TW_DEVICE void finish_strip(const Engine& engine, const Sum (&sums)[N],
                            const TensorArguments& arguments, const Tile& strip) {
  constexpr int kSumsPerPiece = 16 * kParts<T>;
  using Cell = Either<kIsComplex<T>, T, Sum>;
  static_assert(kStripRows * kWarp * sizeof(Cell) <= Engine::kStagingBytes);
  const auto cell = [&](int row, int column) -> Cell& {
    return ((Cell*)engine.staging())[row * kWarp + (column ^ row % 4 * 8)];
  };
  if (strip.row >= arguments.shape.m) return;
  // Rolled, so that the switch over types is compiled once.
#pragma unroll 1
  for (int piece = 0; piece < N / kSumsPerPiece; ++piece) {
    const i64 first_column = strip.column + piece * kWarp;
    if (first_column >= arguments.shape.n) break;
#pragma unroll
    for (int i = 0; i < N; i += 2) {
      if (i / kSumsPerPiece != piece) continue;
      const int row = lane() / 4 + i / 2 % 2 * 8, pair = i % kSumsPerPiece / 4 * 4 + lane() % 4;
      if constexpr (kIsComplex<T>) {
        cell(row, pair) = {sums[i], sums[i + 1]};
      } else {
        cell(row, 2 * pair) = sums[i], cell(row, 2 * pair + 1) = sums[i + 1];
      }
    }
    __syncwarp();
    constexpr int kAtOnce = kSame<Sum, i64>      ? 1
                            : kSame<Sum, double> ? 2
                                                 : 8;  // As registers allow.
#pragma unroll 1
    for (int top = 0; top < kStripRows; top += kAtOnce) {
      T column[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) column[i] = cell(top + i, lane());
      finish(column, arguments.output, arguments.shape, strip, strip.row + top,
             first_column + lane(), [](int i) { return Shift{i, 0}; });
    }
    __syncwarp();
  }
}

}  // namespace tw
