// The routines that move data between the caller's arrays and the kernels. They absorb types,
// encodings and strides, and are compiled once for each instruction set that speeds them up.
#pragma once

#include "core/sizes.h"
#include "gemm/kernel.h"
#include "gemm/problem.h"

namespace tilewise::gemm {

// A rectangle of an array.
struct Region : Matrix {
  int64_t rows, columns;
};

// How an operand is to be packed.
struct PackFormat {
  Type element;
  int group;
  int padded;            // Steps are filled with zeros up to a multiple of this.
  int micropanel_lines;  // How many lines lie side by side; zero if steps do.
};

// How sums become results.
struct Finish {
  Type sums, accumulator;
  bool canonical_nans;
  Epilogue epilogue;
  Scalar alpha, beta;
};

// The least and the greatest of some integers and zero.
struct Range {
  int64_t least = 0;
  uint64_t greatest = 0;
};

inline constexpr int64_t kMostStackedElements = 1024;

struct Packing {
  // The rows of `source` are the lines, and its columns run along K.
  void (*pack)(const Region& source, const PackFormat& format, const Words& target);

  // The same for codes, to floats. Their own lines run `along_k`, or else across it.
  void (*pack_codes)(const Codes& codes, bool along_k, int64_t lines, int64_t depth,
                     const PackFormat& format, const Words& target);

  // Turns packed complex lines of B into the real ones that a kernel takes. Their strides
  // leave every other step free, or for a dot kernel every other line.
  void (*expand_complex)(Type type, Form form, const Words& b, int micropanel_lines, int64_t lines,
                         int64_t steps);

  // Copies `count` matrices that are `stride` apart into one dense array of another type. Each has
  // from one to kMostStackedElements elements.
  void (*stack)(const Region& first, int64_t stride, int64_t count, Type type, char* target);

  // `sums` has dense rows. It may be the result itself. A `bias` without data is none.
  void (*finish)(const char* sums, int64_t row_stride, const Finish& finish, const Region& result,
                 const Matrix& bias);

  // Copies a region, transposed, to `target`, which has the same strides.
  void (*mirror)(const Region& source, char* target);

  void (*widen_range)(const Region& integers, Range& range);
};

const Packing& packing_of(Isa isa);

inline namespace TILEWISE_ISA {

inline Region region(const Matrix& matrix, int64_t row, int64_t rows, int64_t column,
                     int64_t columns) {
  Region part{matrix, rows, columns};
  part.data += row * matrix.row_stride + column * matrix.column_stride;
  return part;
}

// From this row and column on. One that has no data stays so.
inline Matrix moved(Matrix matrix, int64_t row, int64_t column) {
  if (matrix.data) matrix.data += row * matrix.row_stride + column * matrix.column_stride;
  return matrix;
}

inline Region transposed(const Region& x) {
  return {{x.encoding, x.column_stride, x.row_stride, x.data}, x.columns, x.rows};
}

// Packs a part of A, whose lines are rows, or of B. If it has `codes`, they start where it does.
inline void pack_operand(const Packing& packing, const Region& source, const Codes& codes,
                         bool is_b, const PackFormat& format, const Words& target) {
  const Region lines = is_b ? transposed(source) : source;
  if (!codes.coding) return packing.pack(lines, format, target);
  packing.pack_codes(codes, codes.coding->lines_are_rows != is_b, lines.rows, lines.columns, format,
                     target);
}

// Whether matrices like this one, `stride` apart, form one row-major array with no gaps.
inline bool is_dense(const Region& x, int64_t stride) {
  const int64_t size = size_of(x.encoding.type);
  return (x.columns == 1 || x.column_stride == size) &&
         (x.rows == 1 || x.row_stride == x.columns * size) && stride == x.rows * x.columns * size;
}

}  // namespace TILEWISE_ISA
}  // namespace tilewise::gemm
