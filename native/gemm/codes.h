// Matrices of quantised codes. core/formats.py and core/problem.py define them.
#pragma once

#include <cstdint>

#include "core/types.h"

namespace tilewise::gemm {

// The values are the codes in core/formats.py.
enum class Format { int8, int4, e4m3, e5m2, e2m1 };

struct FormatTraits {
  int bits;
  float largest;
  Type byte;         // A code that is moved into a byte has this type,
  float byte_unit;   // and this many times that byte's value.
  int mantissa;      // The bits after the point. Zero for integers.
  int least_normal;  // The exponent.
};

// clang-format off
inline constexpr FormatTraits kFormats[] = {
    {8, 127,   Type::int8,        1,  0, 0},
    {4, 7,     Type::int8,        1,  0, 0},
    {8, 448,   Type::float8_e4m3, 1,  3, -6},
    {8, 57344, Type::float8_e5m2, 1,  2, -14},
    {4, 6,     Type::float8_e4m3, 64, 1, 0},
};
// clang-format on

inline constexpr int kChunkBytes = 16;

// A *line* is a row or a column, whichever has its codes side by side. Strides count bytes.
struct Coding {
  Format format;
  bool lines_are_rows;
  int64_t line_stride;
  int64_t block_lines, block_length;
  int64_t scale_line_stride, scale_step;  // From one block to the next, across and along lines.
  int64_t matrix_stride, scale_matrix_stride;
  bool has_zero_points;
};

// One matrix, from the code at `position` of `line` on. Without a coding, there is none.
struct Codes {
  const Coding* coding = nullptr;
  char *data = nullptr, *scales = nullptr;
  int64_t line = 0, position = 0;
};

inline namespace TILEWISE_ISA {

inline const FormatTraits& traits_of(Format format) { return kFormats[int(format)]; }

// The matrix of a batch whose codes lie `offset` bytes after the first one's.
inline Codes codes_at(const Coding& coding, char* first, char* scales, int64_t offset) {
  const int64_t index = offset ? offset / coding.matrix_stride : 0;
  return {&coding, first + offset, scales + index * coding.scale_matrix_stride};
}

inline Codes moved(Codes codes, int64_t row, int64_t column) {
  if (!codes.coding) return codes;
  codes.line += codes.coding->lines_are_rows ? row : column;
  codes.position += codes.coding->lines_are_rows ? column : row;
  return codes;
}

// These take a line that counts from `codes.line`, and give its start.
inline char* line_of(const Codes& codes, int64_t line) {
  return codes.data + (codes.line + line) * codes.coding->line_stride;
}

inline char* scales_of(const Codes& codes, int64_t line) {
  const Coding& coding = *codes.coding;
  return codes.scales + (codes.line + line) / coding.block_lines * coding.scale_line_stride;
}

}  // namespace TILEWISE_ISA
}  // namespace tilewise::gemm
