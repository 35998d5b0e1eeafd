// The inner loop of the default reductions: add rows of terms to a row of sums, lane by lane.
//
// Lanes never meet here, so the compiler vectorises the loop without reordering anything, and every
// instruction set gives the same bits.
#pragma once

#include "core/convert.h"
#include "reduce/plan.h"

namespace tilewise::reduce::TILEWISE_ISA {

constexpr int kMostRows = 8;

// The rows of one pass. Eight streams keep the memory busy; more would crowd a set of the cache.
constexpr int rows_per_pass(Term term) { return term == Term::product ? kMostRows / 2 : kMostRows; }

struct Rows {
  const void *x[kMostRows], *y[kMostRows];
};

// The narrowest type in which the integer terms of one pass cannot overflow.
template <class T, Term kTerm>
auto narrow_integer() {
  constexpr int kBytes =
      kTerm == Term::value || std::is_same_v<T, Bool> ? sizeof(T) : 2 * sizeof(T);
  if constexpr (kBytes == 1) {
    return int16_t();
  } else if constexpr (kBytes == 2) {
    return int32_t();
  } else {
    return uint64_t();
  }
}

// One part, real or imaginary, of the term that x and y make.
template <Term kTerm, class T>
inline auto term(T x, T y, int part, double scale) {
  if constexpr (kind_of<T> <= Kind::integer) {
    using Narrow = decltype(narrow_integer<T, kTerm>());
    const Narrow a = convert<Narrow>(x), b = convert<Narrow>(kTerm == Term::product ? y : x);
    return kTerm == Term::value ? a : Narrow(a * b);
  } else if constexpr (!is_complex<T>) {
    if (kTerm == Term::value) return double(x);
    if (kTerm == Term::product) return double(x) * double(y);
    const double scaled = std::is_same_v<T, double> ? x * scale : x;
    return scaled * scaled;
  } else {
    const auto real = [=](auto a, auto b) { return term<kTerm>(a, b, 0, scale); };
    if (kTerm == Term::value) return double(part == 0 ? x.re : x.im);
    return part == 0 ? real(x.re, y.re) + real(x.im, y.im) : real(x.re, y.im) - real(x.im, y.re);
  }
}

// Adds term(kFirst) ... term(kFirst + kCount - 1) pairwise.
template <int kFirst, int kCount, class Terms>
[[gnu::always_inline]] inline auto tree(const Terms& term) {
  if constexpr (kCount == 1) {
    return term(kFirst);
  } else {
    constexpr int kHalf = kCount / 2;
    return decltype(term(0))(tree<kFirst, kHalf>(term) + tree<kFirst + kHalf, kHalf>(term));
  }
}

template <class T, Term kTerm, int kRows, class Lane>
[[gnu::flatten]] void add_rows(const Rows& addresses, int64_t width, double scale,
                               Lane* __restrict lanes) {
  constexpr int kParts = is_complex<T> && kTerm != Term::square ? 2 : 1;
  using Wide = std::conditional_t<std::is_integral_v<Lane>, Integer, double>;
  const Rows rows = addresses;
#pragma GCC ivdep
  for (int64_t i = 0; i < width; ++i) {
    for (int part = 0; part < kParts; ++part) {
      const auto term_of_row = [&](int row) {
        const T* x = static_cast<const T*>(rows.x[row]);
        const T* y = kTerm == Term::product ? static_cast<const T*>(rows.y[row]) : x;
        return term<kTerm>(x[i], y[i], part, scale);
      };
      add(lanes[kParts * i + part], Wide(tree<0, kRows>(term_of_row)));
    }
  }
}

template <class Lane>
struct RowKernels {
  using Kernel = void (*)(const Rows&, int64_t width, double scale, Lane* lanes);
  Kernel one_row, full_pass;
};

template <class T, Term kTerm, class Lane>
constexpr RowKernels<Lane> kRowKernels = {add_rows<T, kTerm, 1, Lane>,
                                          add_rows<T, kTerm, rows_per_pass(kTerm), Lane>};

// Integer lanes take any integer type, and the others take any float type of 32 bits or more.
template <class Lane>
RowKernels<Lane> find_row_kernels(Type type, Term term) {
  return with_type(type, [&](auto tag) -> RowKernels<Lane> {
    using T = typename decltype(tag)::type;
    if constexpr (!is_half<T> && std::is_integral_v<Lane> == (kind_of<T> <= Kind::integer)) {
      if (term == Term::value) return kRowKernels<T, Term::value, Lane>;
      if (term == Term::square) return kRowKernels<T, Term::square, Lane>;
      return kRowKernels<T, Term::product, Lane>;
    }
    return {};
  });
}

}  // namespace tilewise::reduce::TILEWISE_ISA
