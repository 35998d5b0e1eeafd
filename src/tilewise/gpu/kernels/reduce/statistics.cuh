// Means and variances in the engine of engine.cuh. Each kernel serves both.
#pragma once

#include "exact.cuh"
#include "exact_moments.cuh"

namespace tw {

using tilewise::reduce::Moments;
using tilewise::reduce::Statistic;
using tilewise::reduce::WideMoments;

struct StatisticArguments {
  ReduceArguments reduction;
  Statistic statistic;
};

template <class Sum, class Reader>
TW_DEVICE void reduce_statistic(const StatisticArguments& arguments) {
  reduce<Sum, Reader>(arguments.reduction, arguments.statistic);
}

template <>
constexpr bool kTakesSamples<Moments> = true;
template <>
constexpr bool kTakesSamples<WideMoments> = true;
template <>
constexpr bool kTakesSamples<Parts<WideMoments>> = true;

// The pivot is a thread's first sample. The plan keeps its samples few enough for that to do.
template <Term kTerm, int N, class X, class Y>
TW_DEVICE void add_terms(Moments& sum, X x, Y) {
  using Sample = Either<sizeof(x(0)) == 8, double, float>;
  if (kTerm == Term::variance && sum.count == 0) {
    Sample any = 0;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const Sample sample = convert<Sample>(x(i));
      any = sample == sample ? sample : any;
    }
    sum.pivot = any;
  }
  // A NaN becomes the pivot before it is widened. That and a float count take fewest instructions.
  const Sample neutral = kTerm == Term::mean ? 0 : sum.pivot;
  float count = 0;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    const Sample given = convert<Sample>(x(i));
    const double sample = given == given ? given : neutral;
    if (given == given) count += 1;
    if constexpr (kTerm == Term::mean) {
      sum.first += sample;
    } else {
      const double deviation = sample - sum.pivot;
      sum.first += deviation;
      sum.second = fma(deviation, deviation, sum.second);
    }
  }
  sum.count += count;
}

template <Term kTerm, int N, class X, class Y>
TW_DEVICE void add_terms(WideMoments& sum, X x, Y) {
  constexpr int kAtOnce = N < 8 ? N : 8;
#pragma unroll
  for (int first = 0; first < N; first += kAtOnce) {
    double samples[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) samples[i] = convert<double>(x(first + i));
    tilewise::reduce::add_samples<kTerm>(sum, samples);
  }
}

template <Term kTerm, int N, class X, class Y>
TW_DEVICE void add_terms(Parts<WideMoments>& sum, X x, Y y) {
  add_terms<kTerm, N>(sum.at[0], [&](int i) { return x(i).re; }, y);
  add_terms<kTerm, N>(sum.at[1], [&](int i) { return x(i).im; }, y);
}

template <class Sum, int N, class Address, class Present>
TW_DEVICE void finish(const Sum (&sums)[N], const ReduceArguments& arguments, Address address,
                      Present present, const Statistic& statistic) {
  if (arguments.partial) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (present(i)) *(Sum*)address(i) = sums[i];
    }
  } else if constexpr (kSame<Sum, Parts<WideMoments>>) {
    const double re = total(sums[0].at[0], arguments.term, statistic);
    const double im = total(sums[0].at[1], arguments.term, statistic);
    if (arguments.term == Term::mean) {
      store<Complex<double>, 1>({{re, im}}, arguments.result, address, present);
    } else {
      store<double, 1>({re + im}, arguments.result, address, present);
    }
  } else {
    double values[N];
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = total(sums[i], arguments.term, statistic);
    store(values, arguments.result, address, present);
  }
}

// Takes a Reader for each of the two terms.
template <class ForMean, class ForVariance>
struct ByTerm {
  static constexpr int kPlaces = ForMean::kPlaces, kNeighbours = ForMean::kNeighbours;

  template <class Sums, class... Run>
  static TW_DEVICE void add_run(Sums& sums, const ReduceArguments& arguments, const Run&... run) {
    if (arguments.term == Term::mean) return ForMean::add_run(sums, arguments, run...);
    ForVariance::add_run(sums, arguments, run...);
  }
};

template <class Types, int kPassBytes>
using SampleRows =
    ByTerm<Rows<Term::mean, Types, kPassBytes>, Rows<Term::variance, Types, kPassBytes>>;

template <class Types, int kWidth, int kPassBytes>
using SampleColumns = ByTerm<Columns<Term::mean, Types, kWidth, kPassBytes>,
                             Columns<Term::variance, Types, kWidth, kPassBytes>>;

// As Scattered. A complex sample is NaN in both parts if it is in one.
template <class T, int kDepth>
struct ScatteredSamples {
  static constexpr int kPlaces = 1, kNeighbours = 1;

  template <class Use>
  static TW_DEVICE void for_each_pass(const ReduceArguments& arguments, const char* x, Share along,
                                      Use use) {
    const Loop& loop = arguments.along;
#pragma unroll 1
    for (i64 first = along.first; first < loop.size; first += kDepth * along.step) {
      int present = 1;
#pragma unroll
      for (int i = 1; i < kDepth; ++i) present += first + i * along.step < loop.size;
      T samples[kDepth];
      load_terms(
          samples, arguments.x_encoding,
          [&](int i) { return x + (first + i * along.step) * loop.stride.x; },
          [&](int i) { return i < present; });
#pragma unroll
      for (int i = 0; i < kDepth; ++i) {
        bool is_absent = i >= present;
        if constexpr (kIsComplex<T>) {
          is_absent |= samples[i].re != samples[i].re || samples[i].im != samples[i].im;
        }
        if (is_absent) samples[i] = absent<Term::mean, T>();
      }
      use(samples, present);
    }
  }

  template <class Sum>
  static TW_DEVICE void add_run(Sum (&sums)[1], const ReduceArguments& arguments, const char* x,
                                const char*, const Steps (&starts)[1], Share along) {
    for_each_pass(arguments, x + starts[0].x, along, [&](const T(&samples)[kDepth], int) {
      const auto at = [&](int i) { return samples[i]; };
      with_term<Sum>(arguments.term,
                     [&](auto term) { add_terms<decltype(term)::value, kDepth>(sums[0], at, at); });
    });
  }
};

// The exact sums of one output. Their words follow each other as in a record: those of each part,
// and for a variance then those of the squares.
template <int kParts>
struct ExactMoments {
  Expansion at[kParts + 1];

  static TW_DEVICE int words_of(Term term) {
    return (kParts + (term == Term::variance)) * fixed::kWords;
  }
};

template <int kParts>
TW_DEVICE void merge(ExactMoments<kParts>& sum, const ExactMoments<kParts>& other) {
#pragma unroll
  for (int i = 0; i <= kParts; ++i) merge(sum.at[i], other.at[i]);
}

template <int kParts>
struct Lifecycle<ExactMoments<kParts>> {
  using Sum = ExactMoments<kParts>;

  static TW_DEVICE Sum start(const ReduceArguments& arguments) {
    fixed::Word* words = cleared_words(arguments.output_role, kParts + 1);
    Sum sum;
#pragma unroll
    for (int i = 0; i <= kParts; ++i) sum.at[i] = {{}, words + i * fixed::kWords};
    return sum;
  }

  static TW_DEVICE void settle(Sum& sum, bool leads) {
#pragma unroll
    for (Expansion& each : sum.at) Lifecycle<Expansion>::settle(each, leads);
  }
};

template <int kParts, class Address, class Present>
TW_DEVICE void finish(const ExactMoments<kParts> (&sums)[1], const ReduceArguments& arguments,
                      Address address, Present present, const Statistic& statistic) {
  fixed::Word* words = sums[0].at[0].words;
  if (arguments.partial) {
    const int count = ExactMoments<kParts>::words_of(arguments.term);
    for (int i = 0; i < count; ++i) ((fixed::Word*)address(0))[i] = words[i];
    return;
  }
  const bool narrow = arguments.result != Type::kFloat64 && arguments.result != Type::kComplex128;
  const double value = arguments.term == Term::mean
                           ? fixed::exact_mean(words, statistic, narrow)
                           : fixed::exact_variance(words, kParts, statistic, narrow);
  if (kParts == 2 && arguments.term == Term::mean) {
    const double im = fixed::exact_mean(words + fixed::kWords, statistic, narrow);
    store<Complex<double>, 1>({{value, im}}, arguments.result, address, present);
  } else {
    store<double, 1>({value}, arguments.result, address, present);
  }
}

template <int kParts>
struct ExactSamples {
  static constexpr int kPlaces = 1, kNeighbours = 1, kDepth = 4 / kParts;
  using Sum = ExactMoments<kParts>;

  // A sample is `high + low`, where only an integer of 64 bits has the second.
  static TW_DEVICE void add_sample(Sum& sum, int part, double high, double low, Term term) {
    add_value(sum.at[part], high);
    if (low != 0) add_value(sum.at[part], low);
    if (term == Term::mean || high != high) return;
    add_product<false>(sum.at[kParts], high, high);
    if (low != 0) {
      add_product<false>(sum.at[kParts], 2 * high, low);
      add_value(sum.at[kParts], low * low);
    }
  }

  static TW_DEVICE void add_run(Sum (&sums)[1], const ReduceArguments& arguments, const char* x,
                                const char*, const Steps (&starts)[1], Share along) {
    const Type type = arguments.x_encoding.type;
    const Loop& loop = arguments.along;
    x += starts[0].x;
    if (kParts == 1 && (type == Type::kInt64 || type == Type::kUInt64)) {
#pragma unroll 1
      for (i64 at = along.first; at < loop.size; at += along.step) {
        const Factors sample(x + at * loop.stride.x, arguments.x_encoding);
        add_sample(sums[0], 0, sample.first, sample.second, arguments.term);
      }
      return;
    }
    using T = Either<kParts == 1, double, Complex<double>>;
    const auto use = [&](const T(&samples)[kDepth], int present) {
#pragma unroll
      for (int i = 0; i < kDepth; ++i) {
        if (i >= present) continue;
        const auto sample = convert<Complex<double>>(samples[i]);
        add_sample(sums[0], 0, sample.re, 0.0, arguments.term);
        if (kParts == 2) add_sample(sums[0], 1, sample.im, 0.0, arguments.term);
      }
    };
    ScatteredSamples<T, kDepth>::for_each_pass(arguments, x, along, use);
  }
};

template <int kParts>
struct ExactMomentPartials {
  static constexpr int kPlaces = 1, kNeighbours = 1;
  using Sum = ExactMoments<kParts>;

  static TW_DEVICE void add_run(Sum (&sums)[1], const ReduceArguments& arguments, const char* x,
                                const char* y, const Steps (&starts)[1], Share along) {
#pragma unroll 1
    for (int at = 0; at < Sum::words_of(arguments.term); at += fixed::kWords) {
      Expansion one[1] = {{{}, sums[0].at[0].words + at}};
      ExactPartials::add_run(one, arguments, x + at * sizeof(fixed::Word), y, starts, along);
    }
  }
};

}  // namespace tw
