// The dot-product kernel, for any arithmetic: for few columns, whose lanes would otherwise idle.
//
//   for each tile of kRows × kColumns sums
//     for each vector of steps
//       partial[i][j] += a[i] * b[j]
//     sums[i][j] = the lanes of partial[i][j], added up
#pragma once

#include "gemm/kernel.h"
#include "isa/arithmetic.h"

namespace tilewise::gemm {
inline namespace TILEWISE_ISA {

template <class Lane, class V>
Lane add_lanes(V vector) {
  if constexpr (sizeof(V) == 2 * sizeof(Lane)) {
    return vector[0] + vector[1];
  } else {
    struct Halves {
      VectorOf<Lane, sizeof(V) / 2> low, high;
    };
    const auto halves = bit_cast<Halves>(vector);
    return add_lanes<Lane>(halves.low + halves.high);
  }
}

template <class Math, int kMostColumns>
class Dot {
  using Simd = typename Math::Simd;
  using Lane = typename Math::Lane;
  using Vector = typename Math::Vector;

  static constexpr int kMostRows = 4;
  static constexpr int kBytes = Simd::kBytes;
  static constexpr int kBytesAhead = 512;

  template <int kRows, int kColumns>
  static void tile(const Block& block, const char* a, const char* b, char* c) {
    const int64_t a_line = block.a.line_stride, b_line = block.b.line_stride;
    typename Math::Sum sums[kRows][kColumns] = {};
    const auto step = [&](auto read) __attribute__((always_inline)) {
      Vector columns[kColumns];
      TILEWISE_UNROLL for (int j = 0; j < kColumns; ++j) columns[j] = read(b + j * b_line);
      TILEWISE_UNROLL for (int i = 0; i < kRows; ++i) {
        const Vector row = read(a + i * a_line);
        TILEWISE_UNROLL for (int j = 0; j < kColumns; ++j) {
          sums[i][j] = Math::step(sums[i][j], row, columns[j]);
        }
      }
    };

    // The odd steps come first, so that the sums need not outlive the loop in two versions.
    int64_t left = block.steps * sizeof(Lane);
    if (const int odd = left % kBytes) {
      const typename Simd::Part part{odd};
      step([&](const char* address) { return Vector(Simd::load(address, part)); });
      left -= odd, a += odd, b += odd;
    }
    for (; left > 0; left -= kBytes, a += kBytes, b += kBytes) {
      // One column leaves the memory as the limit, and its own prefetcher stops at each page.
      TILEWISE_UNROLL for (int i = 0; i < kRows * (kColumns == 1); ++i) {
        __builtin_prefetch(a + i * a_line + kBytesAhead);
      }
      step([](const char* address) { return load<Vector>(address); });
    }

    const int64_t c_row = block.row_stride, c_column = block.column_stride;
    const bool adds = block.start != Start::zero;
    TILEWISE_UNROLL for (int i = 0; i < kRows; ++i) {
      TILEWISE_UNROLL for (int j = 0; j < kColumns; ++j) {
        char* address = c + i * c_row + j * c_column;
        const Lane total = add_lanes<Lane>(Math::total(sums[i][j]));
        store<Lane>(address, adds ? load<Lane>(address) + total : total);
      }
    }
  }

  template <int kRows, int kColumns = kMostColumns>
  static void strip(const Block& block, const char* a, char* c, int64_t column = 0) {
    for (; column + kColumns <= block.columns; column += kColumns) {
      tile<kRows, kColumns>(block, a, block.b.data + column * block.b.line_stride,
                            c + column * block.column_stride);
    }
    if constexpr (kColumns > 1) strip<kRows, kColumns - 1>(block, a, c, column);
  }

  template <int kRows>
  static void strips(const Block& block, int64_t row) {
    for (; row + kRows <= block.rows; row += kRows) {
      strip<kRows>(block, block.a.data + row * block.a.line_stride,
                   block.sums + row * block.row_stride);
    }
    if constexpr (kRows > 1) strips<kRows / 2>(block, row);
  }

  static void multiply(const Block& block) { strips<kMostRows>(block, 0); }

 public:
  static Kernel kernel(const Method& method) {
    constexpr int kLanes = kBytes / sizeof(Lane);
    return {method, Form::dot, kMostRows, kMostColumns, kLanes, multiply};
  }
};

}  // namespace TILEWISE_ISA
}  // namespace tilewise::gemm
