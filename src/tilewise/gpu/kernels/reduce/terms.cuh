// From loaded elements to terms, and into a thread's partial sum.
//
// `add_terms<kTerm, N>(sum, x, y)` takes the elements x(0) ... x(N - 1), and likewise of y. It adds
// their terms pairwise, and only then pays for whatever makes the sum itself wide or accurate.
#pragma once

#include "../types.cuh"
#include "sums.cuh"

namespace tw {

using tilewise::reduce::add;
using tilewise::reduce::Compensated;
using tilewise::reduce::Integer;
using tilewise::reduce::merge;
using tilewise::reduce::Scaled;
using tilewise::reduce::Term;
using tilewise::reduce::total;

// The real and the imaginary part of a sum.
template <class Sum>
struct Parts {
  Sum at[2];
};

template <class Sum>
TW_DEVICE void merge(Parts<Sum>& sum, const Parts<Sum>& other) {
  merge(sum.at[0], other.at[0]);
  merge(sum.at[1], other.at[1]);
}

template <int kCount, int kFirst = 0, class Terms>
TW_DEVICE auto pairwise(Terms term) {
  if constexpr (kCount == 1) {
    return term(kFirst);
  } else {
    return pairwise<kCount / 2, kFirst>(term) + pairwise<kCount / 2, kFirst + kCount / 2>(term);
  }
}

// The sum of N real terms, in the arithmetic of T.
template <class T, Term kTerm, int N, class X, class Y>
TW_DEVICE T sum_of_terms(X x, Y y) {
  return pairwise<N>([&](int i) {
    const T value = convert<T>(x(i));
    return kTerm == Term::value ? value
                                : value * (kTerm == Term::square ? value : convert<T>(y(i)));
  });
}

template <Term kTerm, int N, class X, class Y>
TW_DEVICE void add_terms(Integer& sum, X x, Y y) {
  if constexpr (sizeof(x(0)) <= (kTerm == Term::value ? 2 : 1)) {
    sum += i64(sum_of_terms<i32, kTerm, N>(x, y));
  } else {
    sum += sum_of_terms<Integer, kTerm, N>(x, y);
  }
}

template <Term kTerm, int N, class X, class Y>
TW_DEVICE void add_terms(double& sum, X x, Y y) {
  sum += sum_of_terms<double, kTerm, N>(x, y);
}

template <Term kTerm, int N, class X, class Y>
TW_DEVICE void add_terms(Compensated& sum, X x, Y y) {
  add(sum, sum_of_terms<double, kTerm, N>(x, y));
}

template <Term, int N, class X, class Y>
TW_DEVICE void add_terms(Scaled& scaled, X x, Y) {
  double squares = sum_of_terms<double, Term::square, N>(x, x);
  raise_range(scaled, tilewise::reduce::range_for(squares));
  if (scaled.range != Scaled::kOrdinary) {
    const auto in_range = [&](int i) { return x(i) * tilewise::reduce::scale_of(scaled.range); };
    squares = sum_of_terms<double, Term::square, N>(in_range, in_range);
  }
  add(scaled.sum, squares);
}

template <Term kTerm, int N, class X, class Y>
TW_DEVICE void add_terms(Parts<Compensated>& sum, X x, Y y) {
  const Complex<double> terms = pairwise<N>([&](int i) {
    const auto a = convert<Complex<double>>(x(i)), b = convert<Complex<double>>(y(i));
    if (kTerm == Term::value) return a;
    return Complex<double>{a.re * b.re + a.im * b.im, a.re * b.im - a.im * b.re};
  });
  add(sum.at[0], terms.re);
  add(sum.at[1], terms.im);
}

}  // namespace tw
