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

inline void add_four(double* lanes, Four terms) { store(lanes, load<Four>(lanes) + terms); }

inline void add_four(Compensated* lanes, Four terms) {
  const Four a = load<Four>(lanes), b = load<Four>(lanes + 2);
  Four high = shuffle<0, 4, 2, 6>(a, b), low = shuffle<1, 5, 3, 7>(a, b);
  low += add_with_error(high, shuffle<0, 2, 1, 3>(terms, terms));
  store(lanes, shuffle<0, 4, 2, 6>(high, low));
  store(lanes + 2, shuffle<1, 5, 3, 7>(high, low));
}

template <class T, Term kTerm, int kRows, class Lane>
[[gnu::flatten]] void add_rows(const Rows& addresses, int64_t width, double scale,
                               Lane* __restrict lanes) {
  if constexpr (is_complex<T> && kTerm == Term::value) {
    return add_rows<decltype(T::re), kTerm, kRows>(addresses, 2 * width, scale, lanes);
  }
  constexpr int kParts = Terms<T, kTerm>::kParts;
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
      add_four(lanes + i, tree<0, kRows>([&](int row) { return terms_of(row).four(i); }));
    }
    for (int left = width & 3; left > 0; --left) add_lane(width - left);
  } else if constexpr (kParts == 2 && kTerm == Term::product) {
    for (int64_t i = 0; i + 2 <= width; i += 2) {
      if (i % (kLineBytes / sizeof(T)) == 0) {
        for (int row = 0; row < kRows; ++row) terms_of(row).prefetch_after(i);
      }
      add_four(lanes + 2 * i, tree<0, kRows>([&](int row) { return terms_of(row).four(i); }));
    }
    if (width & 1) add_lane(width - 1);
  } else {
    TILEWISE_INDEPENDENT
    for (int64_t i = 0; i < width; ++i) add_lane(i);
  }
}

}  // namespace tilewise::reduce::TILEWISE_ISA
