// The terms that the default reductions add up.
#pragma once

#ifdef __F16C__
#include <immintrin.h>
#endif

#include "core/load.h"
#include "reduce/plan.h"

namespace tilewise::reduce::TILEWISE_ISA {

// The narrowest type in which eight integer terms cannot overflow.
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

// Of widened elements of type T, one or four at a time. Only the squares of float64 need a scale.
template <Term kTerm, class T, class Doubles>
inline Doubles real_term(Doubles x, Doubles y, double scale) {
  if (kTerm == Term::value) return x;
  if (kTerm == Term::product) return x * y;
  if (std::is_same_v<T, double>) x *= scale;
  return x * x;
}

// One part, real or imaginary, of the term that x and y make. In a complex product, a scale of -1
// conjugates x once more.
template <Term kTerm, class T>
inline auto term(T x, T y, int part, double scale) {
  if constexpr (kind_of<T> <= Kind::integer) {
    using Narrow = decltype(narrow_integer<T, kTerm>());
    const Narrow a = convert<Narrow>(x), b = convert<Narrow>(kTerm == Term::product ? y : x);
    return kTerm == Term::value ? a : Narrow(a * b);
  } else if constexpr (!is_complex<T>) {
    return real_term<kTerm, T>(convert<double>(x), convert<double>(y), scale);
  } else {
    const auto real = [=](auto a, auto b) { return term<kTerm>(a, b, 0, scale); };
    if (kTerm == Term::value) return double(part == 0 ? x.re : x.im);
    if (kTerm == Term::product) x.im *= decltype(x.im)(scale);
    return part == 0 ? real(x.re, y.re) + real(x.im, y.im) : real(x.re, y.im) - real(x.im, y.re);
  }
}

using Four [[gnu::vector_size(32)]] = double;

using FourIndices [[gnu::vector_size(32)]] = int64_t;

// Picks from the eight lanes of a and b. Before version 12, GCC has only a builtin of its own.
template <int... kLanes>
inline Four shuffle(Four a, Four b) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, kLanes...);
#else
  return __builtin_shuffle(a, b, FourIndices{kLanes...});
#endif
}

// This widens as it loads. In a plain loop the compiler would load more, and shuffle.
template <class T>
inline Four load_four(const T* at) {
#ifdef __F16C__
  if constexpr (std::is_same_v<T, float>) return _mm256_cvtps_pd(_mm_loadu_ps(at));
  if constexpr (std::is_same_v<T, Float16>)
    return _mm256_cvtps_pd(_mm_cvtph_ps(_mm_loadu_si64(at)));
  if constexpr (std::is_same_v<T, BFloat16>) {
    return _mm256_cvtps_pd(__m128(_mm_unpacklo_epi16(_mm_setzero_si128(), _mm_loadu_si64(at))));
  }
#endif
  if constexpr (std::is_same_v<T, double>) return load<Four>(at);
  const auto wide = [=](int i) { return convert<double>(at[i]); };
  return Four{wide(0), wide(1), wide(2), wide(3)};
}

constexpr int kLineBytes = 64;

// The terms along one row.
template <class T, Term kTerm>
struct Terms {
  static constexpr int kParts = is_complex<T> && kTerm != Term::square ? 2 : 1;

  const T *x, *y;
  double scale;

  Terms(const void* x_row, const void* y_row, double scale)
      : x(static_cast<const T*>(x_row)),
        y(static_cast<const T*>(kTerm == Term::product ? y_row : x_row)),
        scale(scale) {}

  auto operator()(int64_t i, int part = 0) const { return term<kTerm>(x[i], y[i], part, scale); }

  // The processor's own prefetcher stops at the end of each page.
  void prefetch_after(int64_t i) const {
    constexpr int kAhead = 8 * kLineBytes / sizeof(T), kToSecondLevel = 2;
    __builtin_prefetch(x + i + kAhead, 0, kToSecondLevel);
    if (kTerm == Term::product) __builtin_prefetch(y + i + kAhead, 0, kToSecondLevel);
  }

  // Four terms from i on, or the parts of two complex ones, with the operations of `term`.
  Four four(int64_t i) const {
    if constexpr (kParts == 2) {
      const Four a = load_four(&x[i].re), b = load_four(&y[i].re);
      const Four imaginary = shuffle<1, 1, 3, 3>(a, a) * Four{scale, -scale, scale, -scale};
      return shuffle<0, 0, 2, 2>(a, a) * b + imaginary * shuffle<1, 0, 3, 2>(b, b);
    } else if constexpr (is_complex<T>) {
      return Four{(*this)(i), (*this)(i + 1), (*this)(i + 2), (*this)(i + 3)};
    } else {
      return real_term<kTerm, T>(load_four(x + i), load_four(y + i), scale);
    }
  }
};

// Adds term(kFirst) ... term(kFirst + kCount - 1) pairwise.
template <int kFirst, int kCount, class Indexed>
[[gnu::always_inline]] inline auto tree(const Indexed& term) {
  if constexpr (kCount == 1) {
    return term(kFirst);
  } else {
    constexpr int kHalf = kCount / 2;
    return decltype(term(0))(tree<kFirst, kHalf>(term) +
                             tree<kFirst + kHalf, kCount - kHalf>(term));
  }
}

}  // namespace tilewise::reduce::TILEWISE_ISA
