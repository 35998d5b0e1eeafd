// The partial sums of a mean or a variance: how to add to one, merge two, and finish.
//
// A variance adds up the deviations of its samples from a pivot, and their squares. The pivot is a
// sample or the mean so far, so a large offset cancels before anything is squared. A mean keeps
// its pivot at zero, and so is a plain sum.
//
// NaNs are always left out, and the other samples counted. So a NaN also stands for a sample past
// the end, and only the finish asks whether the caller wanted NaNs skipped.
//
// Like sums.cuh, this serves both devices. `Doubles` is a double, or on the CPU a vector of them.
#pragma once

#include "sums.cuh"

namespace tilewise::reduce {

// core/problem.py explains the fields.
struct Statistic {
  double correction;
  long long terms;
  bool skip_nan;
};

// What the sum is divided by. NaN if there is no answer, and then the result is NaN too.
TILEWISE_ANY_DEVICE double divisor_of(double count, const Statistic& statistic) {
  const double divisor = count - statistic.correction;
  const bool is_whole = statistic.skip_nan || count == double(statistic.terms);
  return is_whole && count > 0 && divisor > 0 ? divisor : from_bits(0xfffull << 51);
}

// Σd and Σd², for d = sample − pivot.
template <class Doubles>
struct MomentsOf {
  Doubles count, pivot, first, second;
};

// For float64. The samples of a huge one were first multiplied by kShrink.
template <class Doubles>
struct WideMomentsOf : MomentsOf<Doubles> {
  Doubles first_error, second_error, is_huge;
};

using Moments = MomentsOf<double>;
using WideMoments = WideMomentsOf<double>;

// 2⁶⁴ squares of deviations fit float64, be the samples below the first or shrunk by the second.
constexpr double kHugeSample = 0x1p400, kShrink = 0x1p-600;

TILEWISE_ANY_DEVICE void move_pivot(Moments& sum, double pivot) {
  const double step = sum.pivot - pivot, first = sum.first + sum.count * step;
  sum = {sum.count, pivot, first, sum.second + step * (sum.first + first)};
}

template <class Doubles>
TILEWISE_ANY_DEVICE void move_pivot(WideMomentsOf<Doubles>& sum, Doubles pivot) {
  const Doubles step = sum.pivot - pivot, before = sum.first + sum.first_error;
  sum.pivot = pivot, sum.first = before + sum.count * step, sum.first_error = Doubles{};
  sum.second_error += add_with_error(sum.second, step * (before + sum.first));
}

// Moves both pivots to the mean of both. An empty sum has no say in it.
template <class Sum>
TILEWISE_ANY_DEVICE void share_pivot(Sum& sum, Sum& other) {
  if (sum.count == 0) sum.pivot = other.pivot;
  if (other.count == 0 || sum.pivot == other.pivot) return;
  const double first = sum.first + other.first + other.count * (other.pivot - sum.pivot);
  const double pivot = sum.pivot + first / (sum.count + other.count);
  move_pivot(sum, pivot);
  move_pivot(other, pivot);
}

template <class Doubles, class Condition>
TILEWISE_ANY_DEVICE void make_huge_if(WideMomentsOf<Doubles>& sum, Condition condition) {
  const Doubles one = Doubles{} + 1, scale = (condition & (sum.is_huge == 0)) ? one * kShrink : one;
  sum.pivot *= scale, sum.first *= scale, sum.first_error *= scale;
  sum.second = sum.second * scale * scale, sum.second_error = sum.second_error * scale * scale;
  sum.is_huge = condition ? one : sum.is_huge;
}

// The next two take sums of one pivot.
template <class Doubles>
TILEWISE_ANY_DEVICE void add(MomentsOf<Doubles>& sum, const MomentsOf<Doubles>& other) {
  sum.count += other.count, sum.first += other.first, sum.second += other.second;
}

template <class Doubles>
TILEWISE_ANY_DEVICE void add(WideMomentsOf<Doubles>& sum, const MomentsOf<Doubles>& other) {
  sum.count += other.count;
  sum.first_error += add_with_error(sum.first, other.first);
  sum.second_error += add_with_error(sum.second, other.second);
}

TILEWISE_ANY_DEVICE void merge(Moments& sum, Moments other) {
  share_pivot(sum, other);
  add(sum, other);
}

TILEWISE_ANY_DEVICE void merge(WideMoments& sum, WideMoments other) {
  if (sum.is_huge != other.is_huge) make_huge_if(sum, true), make_huge_if(other, true);
  share_pivot(sum, other);
  add(sum, other);
  sum.first_error += other.first_error, sum.second_error += other.second_error;
}

// Of the samples x(kFirst) ... x(kFirst + N - 1), added pairwise.
template <Term kTerm, int N, int kFirst = 0, class Doubles, class Samples>
TILEWISE_ANY_DEVICE MomentsOf<Doubles> moments_about(Doubles pivot, const Samples& x) {
  if constexpr (N == 1) {
    const Doubles sample = x(kFirst), zero = {};
    const Doubles d = sample == sample ? (kTerm == Term::mean ? sample : sample - pivot) : zero;
    return {sample == sample ? zero + 1 : zero, pivot, d, d * d};
  } else {
    MomentsOf<Doubles> sum = moments_about<kTerm, N / 2, kFirst>(pivot, x);
    add(sum, moments_about<kTerm, N / 2, kFirst + N / 2>(pivot, x));
    return sum;
  }
}

// A variance goes over them twice, and the first time only moves its pivot to the new mean.
template <Term kTerm, int N, class Doubles>
TILEWISE_ANY_DEVICE void add_samples(WideMomentsOf<Doubles>& sum, Doubles (&samples)[N]) {
  const Doubles one = Doubles{} + 1;
  Doubles largest = {};
  for (const Doubles sample : samples) {
    const Doubles square = sample * sample;
    largest = square > largest ? square : largest;
  }
  make_huge_if(sum, largest > kHugeSample * kHugeSample);
  const Doubles scale = sum.is_huge != 0 ? one * kShrink : one;
  for (Doubles& sample : samples) sample *= scale;

  const auto x = [&](int i) { return samples[i]; };
  if constexpr (kTerm == Term::mean) {
    const MomentsOf<Doubles> more = moments_about<kTerm, N>(sum.pivot, x);
    sum.count += more.count, sum.first_error += add_with_error(sum.first, more.first);
  } else {
    Doubles any = {};
    for (const Doubles sample : samples) any = sample == sample ? sample : any;
    sum.pivot = sum.count == 0 ? any : sum.pivot;
    const MomentsOf<Doubles> more = moments_about<kTerm, N>(sum.pivot, x);
    const Doubles count = sum.count + more.count;
    move_pivot(sum, sum.pivot + (sum.first + more.first) / (count == 0 ? one : count));
    add(sum, moments_about<kTerm, N>(sum.pivot, x));
  }
}

TILEWISE_ANY_DEVICE double total(const Moments& sum, Term term, const Statistic& statistic) {
  const double divisor = divisor_of(sum.count, statistic);
  if (term == Term::mean) return sum.first / divisor;
  const double squares = sum.second - sum.first * sum.first / sum.count;
  return (squares < 0 ? 0.0 : squares) / divisor;
}

TILEWISE_ANY_DEVICE double total(const WideMoments& sum, Term term, const Statistic& statistic) {
  const Moments rounded = {sum.count, sum.pivot,
                           total(Compensated{sum.first, sum.first_error}, false),
                           total(Compensated{sum.second, sum.second_error}, false)};
  const double undo = sum.is_huge != 0 ? 1 / kShrink : 1.0;
  return total(rounded, term, statistic) * undo * (term == Term::mean ? 1.0 : undo);
}

}  // namespace tilewise::reduce
