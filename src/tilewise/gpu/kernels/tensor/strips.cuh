// A strip of the result as the tensor cores leave it: sum 4j + 2h + e of a lane is at row
// lane / 4 + 8h and column 8j + 2 * (lane % 4) + e.
#pragma once

#include "../planes/halves.cuh"
#include "strip_epilogue.cuh"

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

// For a direct output. A complex one only rounds.
template <class T, class Stored, class Engine, class Sum, int N>
TW_DEVICE void send_strip(Engine& engine, Sum (&sums)[N], const TensorArguments& arguments,
                          const Tile& strip) {
  if constexpr (!kIsComplex<T>) apply_epilogue<T, Stored>(sums, arguments, strip, engine.columns());
  engine.template send<Stored, kParts<T>>(strip, sums);
}

// For any output. Pieces of 16 × 32 values are turned so that each lane finishes one column.
template <class T, class Engine, class Sum, int N>
TW_DEVICE void finish_strip(const Engine& engine, const Sum (&sums)[N],
                            const TensorArguments& arguments, const Tile& strip) {
  constexpr int kSumsPerPiece = 16 * kParts<T>;
  using Cell = Either<kIsComplex<T>, T, Sum>;
  static_assert(kStripRows * kWarp * sizeof(Cell) <= Engine::kStagingBytes);
  Cell* cells = (Cell*)engine.staging();
  const auto cell = [&](int row, int column) -> Cell& {
    return cells[row * kWarp + (column ^ row % 4 * 8)];
  };
  if (strip.row >= row_end(arguments.shape, strip)) return;
  // Rolled, so that the switch over types is compiled once.
#pragma unroll 1
  for (int piece = 0; piece < N / kSumsPerPiece; ++piece) {
    const int first_column = strip.column + piece * kWarp;
    const int own = engine.columns() / kParts<T> - piece * kWarp;
    if (first_column >= column_end(arguments.shape, strip) || own <= 0) break;
    with_constant<0, N / kSumsPerPiece - 1>(piece, [&](auto which) {
#pragma unroll
      for (int i = 0; i < kSumsPerPiece; i += 2) {
        const int row = lane() / 4 + i / 2 % 2 * 8, pair = i / 4 * 4 + lane() % 4;
        const int at = which.value * kSumsPerPiece + i;
        if constexpr (kIsComplex<T>) {
          cell(row, pair) = {sums[at], sums[at + 1]};
        } else {
          cell(row, 2 * pair) = sums[at], cell(row, 2 * pair + 1) = sums[at + 1];
        }
      }
    });
    __syncwarp();
    // As registers allow, and for the widest tiles the time to compile.
    constexpr int kAtOnce = kSame<Sum, i64> ? 1 : kSame<Sum, double> ? 2 : N < 96 ? 8 : 4;
#pragma unroll 1
    for (int top = 0; top < kStripRows && int(lane()) < own; top += kAtOnce) {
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
