// Transposes dense rows of elements of any size, by squares that fit the registers.
#pragma once

#include "core/load.h"
#include "gemm/runs.h"

#if defined(__AVX2__)
#include <immintrin.h>
#endif

namespace tilewise::gemm {
inline namespace TILEWISE_ISA {

template <class T>
void transpose_singly(const char* source, int64_t source_stride, int64_t rows, int64_t columns,
                      char* target, int64_t target_stride) {
  for (int64_t j = 0; j < columns; ++j) {
    for (int64_t i = 0; i < rows; ++i) {
      store(target + j * target_stride + i * sizeof(T),
            load<T>(source + i * source_stride + j * sizeof(T)));
    }
  }
}

template <class T>
struct Square {
  static constexpr int kSide = 4;

  static void transpose(const char* source, int64_t source_stride, char* target,
                        int64_t target_stride) {
    transpose_singly<T>(source, source_stride, kSide, kSide, target, target_stride);
  }
};

#if defined(__AVX2__)

// Loading each half of a vector from a different row saves the shuffles that cross halves.
inline __m256 load_halves(const char* low, const char* high) {
  return _mm256_insertf128_ps(_mm256_castps128_ps256(load<__m128>(low)), load<__m128>(high), 1);
}

template <>
struct Square<Element<4>> {
  static constexpr int kSide = 8;

  static void transpose(const char* source, int64_t source_stride, char* target,
                        int64_t target_stride) {
    for (int half = 0; half < 2; ++half, source += 16, target += 4 * target_stride) {
      const auto rows = [&](int i) {
        return load_halves(source + i * source_stride, source + (i + 4) * source_stride);
      };
      const __m256 r0 = rows(0), r1 = rows(1), r2 = rows(2), r3 = rows(3);
      const __m256 low01 = _mm256_unpacklo_ps(r0, r1), high01 = _mm256_unpackhi_ps(r0, r1);
      const __m256 low23 = _mm256_unpacklo_ps(r2, r3), high23 = _mm256_unpackhi_ps(r2, r3);
      store(target, _mm256_shuffle_ps(low01, low23, 0x44));
      store(target + target_stride, _mm256_shuffle_ps(low01, low23, 0xee));
      store(target + 2 * target_stride, _mm256_shuffle_ps(high01, high23, 0x44));
      store(target + 3 * target_stride, _mm256_shuffle_ps(high01, high23, 0xee));
    }
  }
};

template <>
struct Square<Element<8>> {
  static constexpr int kSide = 4;

  static void transpose(const char* source, int64_t source_stride, char* target,
                        int64_t target_stride) {
    for (int half = 0; half < 2; ++half, source += 16, target += 2 * target_stride) {
      const auto r0 = __m256d(load_halves(source, source + 2 * source_stride));
      const auto r1 = __m256d(load_halves(source + source_stride, source + 3 * source_stride));
      store(target, _mm256_unpacklo_pd(r0, r1));
      store(target + target_stride, _mm256_unpackhi_pd(r0, r1));
    }
  }
};

#endif

inline void transpose(int size, const char* source, int64_t source_stride, int64_t rows,
                      int64_t columns, char* target, int64_t target_stride) {
  with_size(size, [=](auto tag) {
    using T = typename decltype(tag)::type;
    constexpr int kSide = Square<T>::kSide;
    const int64_t whole_rows = rows - rows % kSide, whole_columns = columns - columns % kSide;
    const auto from = [=](int64_t i, int64_t j) {
      return source + i * source_stride + j * sizeof(T);
    };
    const auto to = [=](int64_t i, int64_t j) {
      return target + j * target_stride + i * sizeof(T);
    };
    for (int64_t j = 0; j < whole_columns; j += kSide) {
      for (int64_t i = 0; i < whole_rows; i += kSide) {
        Square<T>::transpose(from(i, j), source_stride, to(i, j), target_stride);
      }
    }
    if (whole_rows < rows) {
      transpose_singly<T>(from(whole_rows, 0), source_stride, rows - whole_rows, whole_columns,
                          to(whole_rows, 0), target_stride);
    }
    transpose_singly<T>(from(0, whole_columns), source_stride, rows, columns - whole_columns,
                        to(0, whole_columns), target_stride);
  });
}

}  // namespace TILEWISE_ISA
}  // namespace tilewise::gemm
