// From finished sums to the result: activation(alpha·sum + beta·addend), rounded once.
#pragma once

#include "../elements.cuh"
#include "activation.cuh"
#include "schedule.cuh"

namespace tw {

// How the kernels on tensor cores can read an addend into their registers.
enum class AddendForm : u8 {
  kNone,
  kPerRow,     // One value for each row.
  kSharedRow,  // As kDense, with all rows the same and nothing to scale.
  kDense,      // Rows without gaps, which start at multiples of 16 bytes.
  kOther,      // They cannot: only `finish` can.
};

// An m×n matrix of values that join the sums.
struct Addend {
  const char* data;
  i64 row_stride, column_stride;
  Encoding encoding;
  bool bytewise;  // Its encoding or its alignment is none that a result could have.
};

struct Output {
  char* data;
  i64 row_stride, column_stride;
  Addend resumed;   // Sums so far, m·n for each of the batch; or null.
  Addend addend;    // The bias, or the result itself.
  Scalars scalars;  // alpha and beta.
  Activation activation;
  Type type;
  i32 resumed_itemsize;
  AddendForm addend_form;
  bool only_rounds, scaled, reads_c, bias_has_batch;
  // The kernel stores without `finish`. The rows are aligned, and of a type that it has code for.
  // On tensor cores it also has code for the epilogue; elsewhere that only rounds.
  bool direct;
  u8 scalar_sizes[2];  // Of a scalar on the device, whose address `scalars` holds; else 0.

  TW_DEVICE bool is_direct(const Tile& tile) const {
    return direct && u32(tile.offset.c) % 16 == 0;
  }

  // One on the device has the type of the sums, or is a half.
  template <class T>
  TW_DEVICE T scalar(int which) const {
    if (kBare || !scalar_sizes[which]) return scalars.get<T>(which);
    const u64 address = scalars.words[which][0];
    if constexpr (kSame<T, float>) {
      if (scalar_sizes[which] == sizeof(Half)) return widen(*(const Half*)address);
    }
    return *(const T*)address;
  }

  // The plan has dealt with a zero that the host could see.
  template <class T>
  TW_DEVICE bool is_zero_on_device(int which) const {
    if (!scalar_sizes[which]) return false;
    const T value = scalar<T>(which);
    if constexpr (kIsComplex<T>) {
      return value.re == 0 && value.im == 0;
    } else {
      return value == 0;
    }
  }

  template <class T>
  TW_DEVICE bool needs_addend() const {
    return addend_form != AddendForm::kNone && !is_zero_on_device<T>(1);
  }

  // All the epilogue that a bare product has.
  template <class T, int N>
  TW_DEVICE void scale(T (&sums)[N]) const {
    if (!scaled) return;
    const T alpha = scalar<T>(0);
#pragma unroll
    for (T& sum : sums) sum = multiply_add(alpha, sum, T{});
  }

  // Of the tile's product of the batch.
  TW_DEVICE const char* addend_matrix(const Shape& shape, const Tile& tile) const {
    return addend.data + (bias_has_batch ? bias_offset(shape, tile.batch)
                          : reads_c      ? tile.offset.c
                                         : 0);
  }
};

// A place relative to another, in the result.
struct Shift {
  int rows, columns;
};

template <class T>
TW_DEVICE T times(T a, T b) {
  if constexpr (kIsComplex<T>) {
    return multiply_add(a, b, T{});
  } else {
    return a * b;
  }
}

// alpha·sum + beta·addend, where both scalars are one unless the output is `scaled`. If the addend
// is not read, pass zero for it.
template <class T>
struct Scaling {
  T alpha, beta;
  bool ignores_sums;

  TW_DEVICE Scaling(const Output& output, bool reads)
      : alpha(output.scaled ? output.scalar<T>(0) : T{1}),
        beta(!reads          ? T{}
             : output.scaled ? output.scalar<T>(1)
                             : T{1}),  // Never -0.
        ignores_sums(output.is_zero_on_device<T>(0)) {}

  TW_DEVICE T operator()(T sum, T addend) const {
    return multiply_add(alpha, ignores_sums ? T{} : sum, times(beta, addend));
  }
};

template <class T, int N, class Address, class Present>
TW_DEVICE void load_addend(T (&values)[N], const Addend& addend, Address address, Present present) {
  if (addend.bytewise) {
#pragma unroll 1
    for (int i = 0; i < N; ++i) {
      const T value = present(i) ? load_bytewise<T, true>(address(i), addend.encoding) : T{};
      // Indexing by i would move the array out of its registers.
#pragma unroll
      for (int j = 0; j + 1 < N; ++j) values[j] = values[j + 1];
      values[N - 1] = with_signs(value, addend.encoding);
    }
  } else {
    with_result_type<T>(addend.encoding.type, [&](auto stored) {
      using S = decltype(stored);
      if constexpr (kLoadable<T, S>) load_as<S>(values, address, present);
    });
  }
}

struct Everywhere {
  TW_DEVICE bool operator()(Shift) const { return true; }
};

// Sum i belongs at shift(i) from (row, column), which may be outside the result.
template <class T, int N, class ShiftOf, class Wanted = Everywhere>
TW_DEVICE void finish(T (&sums)[N], const Output& output, const Shape& shape, const Tile& tile,
                      int row, int column, ShiftOf shift, Wanted wanted = {}) {
  const int rows_left = row_end(shape, tile) - row;
  const int columns_left = column_end(shape, tile) - column;
  const auto present = [&](int i) {
    return shift(i).rows < rows_left && shift(i).columns < columns_left && wanted(shift(i));
  };
  const auto walk = [&](auto matrix, i64 row_stride, i64 column_stride) {
    return [=, first = matrix + row * row_stride + column * column_stride](int i) {
      return first + shift(i).rows * row_stride + shift(i).columns * column_stride;
    };
  };

  // Two turns through one load, so that its switch is compiled once: resumed sums, then the addend.
  const int turns = output.scaled || output.addend_form != AddendForm::kNone ? 2 : 1;
#pragma unroll 1
  for (int turn = !output.resumed.data; !kBare && turn < turns; ++turn) {
    const Addend addend = turn ? output.addend : output.resumed;
    const char* matrix =
        turn ? output.addend_matrix(shape, tile)
             : addend.data + i64(tile.batch) * shape.m * shape.n * output.resumed_itemsize;
    T values[N] = {};
    const bool reads = turn == 0 || output.needs_addend<T>();
    if (reads) {
      load_addend(values, addend, walk(matrix, addend.row_stride, addend.column_stride), present);
    }
    if (turn == 0 || !output.scaled) {
#pragma unroll
      for (int i = 0; i < N; ++i) sums[i] = sums[i] + values[i];
    } else {
      const Scaling<T> scaling(output, reads);
#pragma unroll
      for (int i = 0; i < N; ++i) sums[i] = scaling(sums[i], values[i]);
    }
  }
  kBare ? output.scale(sums) : output.activation.apply(sums);
  store(sums, output.type,
        walk(output.data + tile.offset.c, output.row_stride, output.column_stride), present);
}

// For a tile of one row and N columns.
template <class T, int N>
TW_DEVICE void finish_run(T (&sums)[N], const Output& output, const Shape& shape,
                          const Tile& tile) {
  if (!output.is_direct(tile) || tile.column + N > shape.n) {
    return finish(sums, output, shape, tile, tile.row, tile.column,
                  [](int i) { return Shift{0, i}; });
  }
  Vector<T, N> run;
#pragma unroll
  for (int i = 0; i < N; ++i) run.at[i] = canonical(sums[i]);
  *(Vector<T, N>*)((T*)(output.data + tile.offset.c + tile.row * output.row_stride) + tile.column) =
      run;
}

}  // namespace tw
