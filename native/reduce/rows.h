// The inner loop of the default reductions: add rows of terms to a row of sums, lane by lane.
//
// Lanes never meet here, so the compiler vectorises the loop without reordering anything, and every
// instruction set gives the same bits.
#pragma once

#include "reduce/groups.h"

namespace tilewise::reduce::TILEWISE_ISA {

constexpr int kMostRows = 8;

// The rows of one pass. Eight streams keep the memory busy; more would crowd a set of the cache.
constexpr int rows_per_pass(Term term) { return term == Term::product ? kMostRows / 2 : kMostRows; }

struct Rows {
  const void *x[kMostRows], *y[kMostRows];
};

template <class T, Term kTerm, int kRows, class Lane>
[[gnu::flatten]] void add_rows(const Rows& addresses, int64_t width, double scale,
                               Lane* __restrict lanes) {
  if constexpr (is_complex<T> && kTerm == Term::value) {
    return add_rows<decltype(T::re), kTerm, kRows>(addresses, 2 * width, scale, lanes);
  }
  constexpr int kParts = is_complex<T> && kTerm != Term::square ? 2 : 1;
  using Wide = std::conditional_t<std::is_integral_v<Lane>, Integer, double>;
  const Rows rows = addresses;
  const auto terms_of = [&](int row) { return Terms<T, kTerm>(rows.x[row], rows.y[row], scale); };
  const auto add_lane = [&](int64_t i) {
    for (int part = 0; part < kParts; ++part) {
      const auto term_of_row = [&](int row) { return terms_of(row)(i, part); };
      add(lanes[kParts * i + part], Wide(tree<0, kRows>(term_of_row)));
    }
  };
  if constexpr (kind_of<T> == Kind::real && std::is_same_v<Lane, double>) {
    for (int64_t i = 0; i + 4 <= width; i += 4) {
      if (i % (kLineBytes / sizeof(T)) == 0) {
        for (int row = 0; row < kRows; ++row) terms_of(row).prefetch_after(i);
      }
      const Four terms = tree<0, kRows>([&](int row) { return terms_of(row).four(i); });
      store(lanes + i, load<Four>(lanes + i) + terms);
    }
    for (int left = width & 3; left > 0; --left) add_lane(width - left);
  } else if constexpr (kParts == 2 && std::is_same_v<Lane, double>) {
    // Two complex products at a time, with the operations of `term`.
    for (int64_t i = 0; i + 2 <= width; i += 2) {
      const Four terms = tree<0, kRows>([&](int row) {
        const auto own = terms_of(row);
        if (i % (kLineBytes / sizeof(T)) == 0) own.prefetch_after(i);
        const Four x = load_four(&own.x[i].re), y = load_four(&own.y[i].re);
        return add_neighbours(x * y, x * shuffle<1, 0, 3, 2>(y, y) * Four{1, -1, 1, -1});
      });
      store(lanes + 2 * i, load<Four>(lanes + 2 * i) + terms);
    }
    if (width & 1) add_lane(width - 1);
  } else {
    TILEWISE_INDEPENDENT
    for (int64_t i = 0; i < width; ++i) add_lane(i);
  }
}

}  // namespace tilewise::reduce::TILEWISE_ISA
