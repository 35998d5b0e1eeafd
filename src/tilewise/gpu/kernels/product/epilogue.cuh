// From finished sums to the result: resume from an earlier panel, scale, round and store.
#pragma once

#include "../elements.cuh"
#include "schedule.cuh"

namespace tw {

struct Output {
  char* data;
  i64 row_stride, column_stride;
  const char* earlier;  // Sums over the earlier panels of k, as [batch][m][n]; or null.
  Scalars scalars;      // alpha and beta.
  Type type, earlier_type;
  i32 earlier_itemsize;
  bool scaled, reads_c;
  bool direct;  // The sums are stored as they are, in aligned rows, so a kernel may skip `finish`.
};

// A place relative to another, in the result.
struct Shift {
  int rows, columns;
};

// Sum i belongs at shift(i) from (row, column), which may be outside the result.
template <class T, int N, class ShiftOf>
TW_DEVICE void finish(T (&sums)[N], const Output& output, const Shape& shape, const Tile& tile,
                      i64 row, i64 column, ShiftOf shift) {
  const int rows_left = smaller<i64>(shape.m - row, 1024);
  const int columns_left = smaller<i64>(shape.n - column, 1024);
  const auto present = [&](int i) {
    return shift(i).rows < rows_left && shift(i).columns < columns_left;
  };
  char* first =
      output.data + tile.offset.c + row * output.row_stride + column * output.column_stride;
  const auto address = [&](int i) {
    return first + shift(i).rows * output.row_stride + shift(i).columns * output.column_stride;
  };

  T addends[N];
  if (output.earlier) {
    const i64 start = (tile.batch * shape.m + row) * shape.n + column;
    const auto earlier = [&](int i) {
      const i64 index = start + shift(i).rows * shape.n + shift(i).columns;
      return output.earlier + index * output.earlier_itemsize;
    };
    load_plain(addends, output.earlier_type, earlier, present);
#pragma unroll
    for (int i = 0; i < N; ++i) sums[i] = sums[i] + addends[i];
  }
  if (output.scaled) {
    const T alpha = output.scalars.get<T>(0), beta = output.scalars.get<T>(1);
    load_plain(addends, output.type, address, [&](int i) { return output.reads_c && present(i); });
#pragma unroll
    for (int i = 0; i < N; ++i) {
      T addend = {};
      if constexpr (kIsComplex<T>) {
        if (output.reads_c) addend = multiply_add(beta, addends[i], addend);
      } else {
        if (output.reads_c) addend = beta * addends[i];
      }
      sums[i] = multiply_add(alpha, sums[i], addend);
    }
  }
  store(sums, output.type, address, present);
}

}  // namespace tw
