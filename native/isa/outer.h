// The outer-product kernel, for any arithmetic.
//
//   for each strip of kRows rows of A          stays in the first-level cache
//     for each micropanel of B                      streams from the second
//       for each step
//         sums[i][v] += broadcast(a[i]) * b[v]     kRows × kVectors registers
#pragma once

#include <array>
#include <utility>

#include "gemm/kernel.h"
#include "isa/arithmetic.h"

namespace tilewise::gemm {
inline namespace TILEWISE_ISA {

template <class Math, int kMostRows, int kMostVectors>
class Outer {
  using Simd = typename Math::Simd;
  using Part = typename Simd::Part;
  using Lanes = typename Math::Lanes;
  using Vector = typename Math::Vector;
  using Sum = typename Math::Sum;

  static constexpr int kBytes = Simd::kBytes;
  static constexpr int kLanes = kBytes / sizeof(typename Math::Lane);
  static constexpr int kColumns = kMostVectors * kLanes;
  static constexpr int kStepsWorthFetching = 64;
  // Enough for some two hundred vector operations, beside which a fetch costs little.
  static constexpr int kStepsBetweenFetches =
      192 * kBytes / sizeof(Sum) / (kMostRows * kMostVectors);
  // An integer sum has no order to keep, so to resume it is to add to it.
  static constexpr bool kResumes = std::is_floating_point_v<typename Math::Lane>;

  template <class V>
  static V read(const char* address, bool partial, Part part) {
    return partial ? V(Simd::load(address, part)) : load<V>(address);
  }

  // What a strip fetches while it works, after each tile's own sums.
  struct Upcoming {
    Lookahead a, b;
  };

  // With kRagged, only `part` of each row's last vector exists. A tile may span several
  // micropanels.
  template <int kRows, int kVectors, bool kRagged>
  [[gnu::always_inline]] static void tile(const Block& block, const char* a, const char* b, char* c,
                                          Part part, Upcoming* upcoming) {
    const int64_t a_line = block.a.line_stride, a_step = block.a.step_stride;
    const int64_t b_step = block.b.step_stride, c_row = block.row_stride;
    const bool resumes = kResumes && block.start == Start::resume;
    const bool adds = !resumes && block.start != Start::zero;
    const auto in_b = [micropanel = block.b.micropanel_stride](int v) {
      return v / kMostVectors * micropanel + v % kMostVectors * kBytes;
    };
    const auto partial = [](int v) { return kRagged && v == kVectors - 1; };

    Sum sums[kRows][kVectors];
    TILEWISE_UNROLL for (int i = 0; i < kRows; ++i) {
      TILEWISE_UNROLL for (int v = 0; v < kVectors; ++v) {
        sums[i][v] = Sum{};
        if constexpr (Math::kBiased) sums[i][v] = load<Sum>(b + block.steps * b_step + in_b(v));
      }
    }
    if constexpr (kResumes) {
      if (resumes) {
        TILEWISE_UNROLL for (int i = 0; i < kRows; ++i) {
          TILEWISE_UNROLL for (int v = 0; v < kVectors; ++v) {
            sums[i][v] = read<Lanes>(c + i * c_row + v * kBytes, partial(v), part);
          }
        }
      }
    }

    const auto step = [&]() __attribute__((always_inline)) {
      Vector columns[kVectors];
      TILEWISE_UNROLL for (int v = 0; v < kVectors; ++v) {
        columns[v] = read<Vector>(b + in_b(v), partial(v), part);
#ifdef __AVX2__
        // For one complex row GCC would load each vector twice, which takes twice the time.
        if constexpr (kRows == 1 && sizeof(Sum) > kBytes) asm("" : "+v"(columns[v]));
#endif
      }
      TILEWISE_UNROLL for (int i = 0; i < kRows; ++i) {
        const auto row = Math::broadcast(a + i * a_line);
        TILEWISE_UNROLL for (int v = 0; v < kVectors; ++v) {
          sums[i][v] = Math::step(sums[i][v], row, columns[v]);
        }
      }
      a += a_step, b += b_step;
    };
    int64_t left = block.steps;
    if (kRows == kMostRows && upcoming) {
      // Narrow rows of sums are few lines in all, which stay in the first-level cache until the
      // end.
      constexpr bool kNarrow = kVectors * kBytes <= 64;
      TILEWISE_UNROLL for (int i = 0; i < (kNarrow ? kRows : 0); ++i) {
        __builtin_prefetch(c + i * c_row, 1);
        __builtin_prefetch(c + i * c_row + kVectors * kBytes - 1, 1);
      }
      Lookahead own_sums(c, c_row, kNarrow ? 0 : kRows, kVectors * kBytes);
      for (; left >= kStepsBetweenFetches; left -= kStepsBetweenFetches) {
        if (!own_sums.fetch(kVectors * kBytes) && !upcoming->a.fetch() && !upcoming->b.fetch())
          break;
        _Pragma("GCC unroll 2") for (int i = 0; i < kStepsBetweenFetches; ++i) step();
      }
    }
    for (; left > 0; --left) step();

    // All loads come first. One that followed a store to the same offset in another page would
    // wait.
    Lanes totals[kRows][kVectors];
    TILEWISE_UNROLL for (int i = 0; i < kRows; ++i) {
      TILEWISE_UNROLL for (int v = 0; v < kVectors; ++v) totals[i][v] = Math::total(sums[i][v]);
    }
    if (adds) {
      TILEWISE_UNROLL for (int i = 0; i < kRows; ++i) {
        TILEWISE_UNROLL for (int v = 0; v < kVectors; ++v) {
          totals[i][v] += read<Lanes>(c + i * c_row + v * kBytes, partial(v), part);
        }
      }
    }
    TILEWISE_UNROLL for (int i = 0; i < kRows; ++i, c += c_row) {
      TILEWISE_UNROLL for (int v = 0; v < kVectors; ++v) {
        if (partial(v)) {
          Simd::store(c + v * kBytes, typename Simd::Raw(totals[i][v]), part);
        } else {
          store(c + v * kBytes, totals[i][v]);
        }
      }
    }
  }

  template <int kRows, int kVectors = 1>
  [[gnu::noinline]] static void ragged_tile(const Block& block, const char* a, const char* b,
                                            char* c, int columns, Upcoming* upcoming) {
    if constexpr (kVectors < kMostVectors) {
      if (columns > kVectors * kLanes) {
        return ragged_tile<kRows, kVectors + 1>(block, a, b, c, columns, upcoming);
      }
    }
    const int bytes = (columns - (kVectors - 1) * kLanes) * (kBytes / kLanes);
    tile<kRows, kVectors, true>(block, a, b, c, Part{bytes}, upcoming);
  }

  template <int kRows>
  static void strip(const Block& block, const char* a, char* c, Upcoming* upcoming) {
    const char* b = block.b.data;
    int64_t left = block.columns;
    // One or two rows have too few sums in a micropanel to hide the latency of a step.
    if constexpr (kResumes && kRows <= 2 && kMostRows >= 4) {
      constexpr int kMicropanels = kRows == 1 ? 8 / kMostVectors : 2;
      for (; left >= kMicropanels * kColumns; left -= kMicropanels * kColumns) {
        tile<kRows, kMicropanels * kMostVectors, false>(block, a, b, c, Part{kBytes}, nullptr);
        b += kMicropanels * block.b.micropanel_stride;
        c += kMicropanels * kMostVectors * kBytes;
      }
    }
    for (; left >= kColumns; left -= kColumns) {
      tile<kRows, kMostVectors, false>(block, a, b, c, Part{kBytes}, upcoming);
      b += block.b.micropanel_stride;
      c += kMostVectors * kBytes;
    }
    if (left > 0) ragged_tile<kRows>(block, a, b, c, int(left), upcoming);
  }

  template <int... kIndex>
  static constexpr auto strips(std::integer_sequence<int, kIndex...>) {
    return std::array{strip<kIndex + 1>...};
  }

 public:
  static void multiply(const Block& block) {
    static constexpr auto kStrips = strips(std::make_integer_sequence<int, kMostRows>{});
    const auto run_strip = [&](int64_t row, Upcoming* upcoming) {
      const int64_t rows = block.rows - row < kMostRows ? block.rows - row : kMostRows;
      kStrips[rows - 1](block, block.a.data + row * block.a.line_stride,
                        block.sums + row * block.row_stride, upcoming);
    };
    if (block.steps < kStepsWorthFetching) {
      for (int64_t row = 0; row < block.rows; row += kMostRows) run_strip(row, nullptr);
      return;
    }
    const Words& a = block.a;
    Upcoming upcoming{{}, block.next_b ? *block.next_b : Lookahead{}};
    for (int64_t row = 0; row < block.rows; row += kMostRows) {
      if (a.step_stride == sizeof(typename Math::Lane)) {
        upcoming.a = {a.data + (row + kMostRows) * a.line_stride, a.line_stride, kMostRows,
                      block.steps * a.step_stride};
      }
      run_strip(row, &upcoming);
    }
    if (block.next_b) *block.next_b = upcoming.b;
  }

  static Kernel kernel(const Method& method) {
    return {method, Form::outer, kMostRows, kColumns, kLanes, multiply};
  }
};

}  // namespace TILEWISE_ISA
}  // namespace tilewise::gemm
