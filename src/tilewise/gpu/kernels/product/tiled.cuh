// The portable product: any types, any strides, on any card.
//
// A block owns a tile of the result, and each thread a few rows and columns of it, in registers.
// For each slice of k, the block fetches the next slices of a and b into registers, multiplies the
// current ones out of shared memory, and then swaps. Every sum takes its terms in the order of k,
// with no padded steps: this is the reference loop, so it serves "reproducible" too.
#pragma once

#include "epilogue.cuh"
#include "slice_loader.cuh"

namespace tw {

struct TiledArguments {
  Operand a, b;
  Output output;
  Redo redo;
  const char*
      start;       // Earlier sums that the reference loop goes on from; or null. Small tiles only.
  bool two_level;  // Add up slices of k apart, for a smaller error than the reference loop's.
  Shape shape;
};

template <int kThreadsY_, int kThreadsX_, int kOwnRows_, int kOwnColumns_, int kDepth_>
struct Tiling {
  static constexpr int kThreadsY = kThreadsY_, kThreadsX = kThreadsX_;
  static constexpr int kOwnRows = kOwnRows_, kOwnColumns = kOwnColumns_;  // Of each thread.
  static constexpr int kDepth = kDepth_;                                  // Of a slice of k.
  static constexpr int kThreads = kThreadsY * kThreadsX;
  static constexpr int kRows = kThreadsY * kOwnRows, kColumns = kThreadsX * kOwnColumns;
  static constexpr bool kRoomForTwoLevels = kOwnRows * kOwnColumns <= 16;
};

// A thread's rows (or columns) come in runs, interleaved with those of the other threads.
template <class T, int kThreads>
TW_DEVICE constexpr int own_offset(int i) {
  return i / kRun<T> * kThreads * kRun<T> + i % kRun<T>;
}

// Byte s says whether the s-th strip of the tile's rows is wanted. Only large tiles redo strips.
template <class Tiles>
TW_DEVICE u64 strips_to_do(const Redo& redo, const Tile& tile) {
  if (Tiles::kRows != 8 * Redo::kStripRows || !redo.flags) return ~0ull;
  return *(const u64*)redo.flag(tile.batch, tile.row, tile.column);
}

template <class T, class Tiles>
struct ThreadSums {
  static constexpr int kRows = Tiles::kOwnRows, kColumns = Tiles::kOwnColumns;

  T at[kRows][kColumns] = {};

  static TW_DEVICE int first_row() { return threadIdx.x / Tiles::kThreadsX * kRun<T>; }
  static TW_DEVICE int first_column() { return threadIdx.x % Tiles::kThreadsX * kRun<T>; }

  // Takes one k: a column of a's slice and a row of b's.
  TW_DEVICE void add_outer_product(const T* a_line, const T* b_line) {
    Run<T> a[kRows / kRun<T>], b[kColumns / kRun<T>];
#pragma unroll
    for (int i = 0; i < kRows; i += kRun<T>) {
      a[i / kRun<T>] = *(const Run<T>*)(a_line + first_row() + own_offset<T, Tiles::kThreadsY>(i));
    }
#pragma unroll
    for (int j = 0; j < kColumns; j += kRun<T>) {
      b[j / kRun<T>] =
          *(const Run<T>*)(b_line + first_column() + own_offset<T, Tiles::kThreadsX>(j));
    }
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
#pragma unroll
      for (int step = 0; step < kColumns; ++step) {
        const int j =
            i % 2 ? kColumns - 1 - step : step;  // Each FMA shares an operand with the last.
        at[i][j] =
            multiply_add(a[i / kRun<T>].at[i % kRun<T>], b[j / kRun<T>].at[j % kRun<T>], at[i][j]);
      }
    }
  }

  TW_DEVICE void resume(const TiledArguments& arguments, const Tile& tile) {
#pragma unroll
    for (int i = 0; i < kRows * kColumns; ++i) {
      const i64 row = tile.row + first_row() + own_offset<T, Tiles::kThreadsY>(i / kColumns);
      const i64 column =
          tile.column + first_column() + own_offset<T, Tiles::kThreadsX>(i % kColumns);
      if (row >= arguments.shape.m || column >= arguments.shape.n) continue;
      at[i / kColumns][i % kColumns] =
          *(const T*)(arguments.start + row * arguments.output.resumed.row_stride +
                      column * arguments.output.resumed.column_stride);
    }
  }

  TW_DEVICE void move_into(ThreadSums& total) {
#pragma unroll
    for (int i = 0; i < kRows * kColumns; ++i) {
      T& sum = at[i / kColumns][i % kColumns];
      total.at[i / kColumns][i % kColumns] = total.at[i / kColumns][i % kColumns] + sum;
      sum = {};
    }
  }

  TW_DEVICE void store(const TiledArguments& arguments, const Tile& tile) {
    constexpr int kLinesAtOnce = Tiles::kThreads / Tiles::kColumns;
    __shared__ __align__(16) T lines[Tiles::kThreadsY][Tiles::kColumns];
    const u64 strips = strips_to_do<Tiles>(arguments.redo, tile);
    const auto wanted = [&](u32 row) { return u8(strips >> row / Redo::kStripRows * 8) != 0; };
    const Output& output = arguments.output;
    const bool whole_runs =
        output.is_direct(tile) && tile.column + Tiles::kColumns <= arguments.shape.n;

    // One row of each thread a turn, moved to the top, so that the switch over types is compiled
    // once.
#pragma unroll 1
    for (int i = 0; i < kRows; ++i) {
      const int turn_row = own_offset<T, Tiles::kThreadsY>(i);
      if (whole_runs) {
        const i64 row = tile.row + turn_row + first_row();
        T* start = (T*)(output.data + tile.offset.c + row * output.row_stride) + tile.column;
        if (row < row_end(arguments.shape, tile) && wanted(turn_row + first_row()))
          store_runs(start);
      } else {
        // The rows change hands, so that neighbouring threads store neighbouring elements.
        __syncthreads();
        store_runs(lines[threadIdx.x / Tiles::kThreadsX]);
        __syncthreads();
        const int line = threadIdx.x / Tiles::kColumns, column = threadIdx.x % Tiles::kColumns;
        const int row = turn_row + line * kRun<T>;
#pragma unroll
        for (int j = 0; j < kColumns; ++j) at[0][j] = lines[line + j * kLinesAtOnce][column];
        finish(
            at[0], output, arguments.shape, tile, tile.row + row, tile.column + column,
            [](int j) { return Shift{j * kLinesAtOnce * kRun<T>, 0}; },
            [&](Shift shift) { return wanted(row + shift.rows); });
      }
#pragma unroll
      for (int j = 0; j < (kRows - 1) * kColumns; ++j) {
        at[j / kColumns][j % kColumns] = at[j / kColumns + 1][j % kColumns];
      }
    }
  }

  TW_DEVICE void store_runs(T* row) const {
#pragma unroll
    for (int j = 0; j < kColumns; j += kRun<T>) {
      Run<T> run;
#pragma unroll
      for (int i = 0; i < kRun<T>; ++i) run.at[i] = canonical(at[0][j + i]);
      *(Run<T>*)(row + first_column() + own_offset<T, Tiles::kThreadsX>(j)) = run;
    }
  }
};

template <class T, class Tiles, template <class, int, int, int> class Loader, class... Modes>
TW_DEVICE void multiply_tile(const TiledArguments& arguments, const Tile& tile,
                             const Modes&... modes) {
  constexpr int kDepth = Tiles::kDepth, kTermsPerLevel = 64;
  using ALoader = Loader<T, Tiles::kRows, kDepth, Tiles::kThreads>;
  using BLoader = Loader<T, Tiles::kColumns, kDepth, Tiles::kThreads>;
  __shared__ __align__(16) typename ALoader::Slice a_slices[2];
  __shared__ __align__(16) typename BLoader::Slice b_slices[2];

  const Shape& shape = arguments.shape;
  ALoader a(arguments.a, tile.offset.a, tile.row, tile.offset.k, row_end(shape, tile), modes[0]...);
  BLoader b(arguments.b, tile.offset.b, tile.column, tile.offset.k, shape.n, modes[1]...);
  ThreadSums<T, Tiles> sums, total;
  const bool two_level = Tiles::kRoomForTwoLevels && !kIsInteger<T> && arguments.two_level;
  if (Tiles::kRoomForTwoLevels && !kIsInteger<T> && arguments.start) sums.resume(arguments, tile);
  int current = 0;

  i64 unread = tile.depth;
  int depth = 0;  // Of the slices in registers.

  // The fetch comes before the barrier, which keeps the compiler from delaying it.
  const auto turn = [&](auto fetch, auto multiply) {
    a.deposit(a_slices[current]);
    b.deposit(b_slices[current]);
    fetch();
    __syncthreads();
    multiply([&](int i) { sums.add_outer_product(a_slices[current][i], b_slices[current][i]); });
    if (two_level && u32(unread) % kTermsPerLevel < kDepth) sums.move_into(total);
    unread -= kDepth;
    current ^= 1;
  };

#pragma unroll 1
  do {
    // The common case has a loop of its own, with nothing left to decide.
    if (depth == kDepth && a.holds_sums() && b.holds_sums()) {
#pragma unroll 1
      while (unread >= kDepth) {
        turn([&] { a.fetch_as_is(), b.fetch_as_is(); },
             [](auto add) {
#pragma unroll
               for (int i = 0; i < kDepth; ++i) add(i);
             });
      }
    }
    const int next_depth = smaller<i64>(kDepth, unread);
    turn(
        [&] {
          if (next_depth > 0) a.fetch(next_depth), b.fetch(next_depth);
        },
        [&](auto add) {
#pragma unroll(Tiles::kRoomForTwoLevels ? 4 : 1)
          for (int i = 0; i < depth; ++i) add(i);
        });
    depth = next_depth;
  } while (depth > 0);

  if (two_level) total.move_into(sums);
  sums.store(arguments, tile);
}

// `modes` is for the Loader of tiled_tensors.cuh.
template <class T, class Tiles, template <class, int, int, int> class Loader = SliceLoader,
          class... Modes>
TW_DEVICE void tiled_product(const TiledArguments& arguments, const Modes&... modes) {
  const Tile tile =
      locate<Order::kBands>(arguments.shape, blockIdx.x, Tiles::kRows, Tiles::kColumns);
  if (is_empty(arguments.shape, tile)) return;
  if (strips_to_do<Tiles>(arguments.redo, tile))
    multiply_tile<T, Tiles, Loader>(arguments, tile, modes...);
}

}  // namespace tw
