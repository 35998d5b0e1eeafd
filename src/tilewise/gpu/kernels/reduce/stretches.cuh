// Readers of narrow floats for cards with slow float64.
//
// A thread adds up a `stretch` of a few passes in float-float, and only that sum becomes float64.
// A stretch that leaves float32's range is read again, and each of its terms converted.
#pragma once

#include "../float_float.cuh"
#include "readers.cuh"

namespace tw {

struct Stretch {
  FloatFloat sum;
  float factor;  // The largest, over its products, of the smaller factor's magnitude.

  // A product loses at most 2⁻¹⁵⁰ to underflow, which is nothing if the magnitudes add up to 2⁻⁸⁸.
  TW_DEVICE bool is_in_range() const {
    return sum.is_finite() && (factor == 0 || factor >= 0x1p-44f || fabsf(sum.high) >= 0x1p-88f);
  }
};

// A float holds all the bits of a product of two 16-bit floats.
template <class S, Term kTerm>
constexpr bool kRoundsTerms = kSame<S, float> && kTerm != Term::value;

template <Term kTerm, int N, class X, class Y>
TW_DEVICE void add_terms(Stretch& stretch, X x, Y y) {
  using S = decltype(x(0));
  const auto term = [&](int i) {
    const float a = convert<float>(x(i)), b = kTerm == Term::product ? convert<float>(y(i)) : a;
    if (kTerm == Term::value) return FloatFloat::of(a);
    if (!kSame<S, Half>) stretch.factor = fmaxf(stretch.factor, fminf(fabsf(a), fabsf(b)));
    return kRoundsTerms<S, kTerm> ? FloatFloat::product(a, b) : FloatFloat::of(a * b);
  };
  stretch.sum = stretch.sum + pairwise<N>(term);
}

// The operations that a term may pass through in a stretch. A depth of d costs 32·d² of the n + 8
// units in the error bound, and the additions in float64 need under n/5. Plans have n ≥ 1024.
TW_DEVICE int allowed_depth(const ReduceArguments& arguments) {
  const i64 terms = arguments.runs * arguments.along.size;
  return terms >= 4096 ? 10 : terms >= 2048 ? 7 : 5;
}

constexpr int floor_log2(int n) { return n > 1 ? 1 + floor_log2(n / 2) : 0; }

// The elements of each vector go to the outputs in turn.
template <class S, int kWidth, Term kTerm, int kOutputs>
TW_DEVICE void add_stretches(double (&sums)[kOutputs], const char* x, const char* y,
                             const Loop& loop, Share along, int depth) {
  constexpr int kVectors = (kTerm == Term::product ? 32 : 64) / (kWidth * sizeof(S));
  constexpr int kPassBytes = 16 * kVectors * (kTerm == Term::product ? 2 : 1);
  constexpr int kPassDepth = floor_log2(kVectors * kWidth / kOutputs) + kRoundsTerms<S, kTerm>;
  const i64 length = (depth - kPassDepth + 1) * kVectors * along.step;
  const auto adding_to = [](auto& parts) {
    return [&parts](auto vectors, auto xs, auto ys) {
      constexpr int kEach = kWidth / kOutputs;
#pragma unroll
      for (int output = 0; output < kOutputs; ++output) {
        add_terms<kTerm, decltype(vectors)::value * kEach>(
            parts[output], [&](int i) { return xs(i / kEach, i % kEach + output); },
            [&](int i) { return ys(i / kEach, i % kEach + output); });
      }
    };
  };

#pragma unroll 1
  for (; along.first < loop.size; along.first += length) {
    const Loop part = {smaller(loop.size, along.first + length), loop.stride};
    Stretch stretches[kOutputs] = {};
    for_each_pass<S, kWidth, kTerm, kPassBytes>(x, y, part, along, adding_to(stretches));
    bool in_range = true;
#pragma unroll
    for (const Stretch& stretch : stretches) in_range &= stretch.is_in_range();
    double values[kOutputs] = {};
    if (in_range) {
#pragma unroll
      for (int i = 0; i < kOutputs; ++i) values[i] = stretches[i].sum.value();
    } else {
      for_each_pass<S, kWidth, kTerm, 32>(x, y, part, along, adding_to(values));
    }
#pragma unroll
    for (int i = 0; i < kOutputs; ++i) sums[i] += values[i];
  }
}

template <Term kTerm>
struct RowStretches : Rows<kTerm, NarrowFloats> {
  static TW_DEVICE void add_run(double (&sums)[1], const ReduceArguments& arguments,
                                const char* x_run, const char* y_run, const Steps (&starts)[1],
                                Share along) {
    NarrowFloats::with(arguments.x_encoding.type, [&](auto stored) {
      using S = decltype(stored);
      const S *x = (const S*)(x_run + starts[0].x), *y = (const S*)(y_run + starts[0].y);
      const Body body = add_ends<kTerm>(sums[0], x, y, arguments.along.size, along);
      add_stretches<S, 16 / sizeof(S), kTerm>(sums, body.x, body.y, body.vectors, along,
                                              allowed_depth(arguments));
    });
  }
};

template <Term kTerm, int kWidth>
struct ColumnStretches : Columns<kTerm, NarrowFloats, kWidth> {
  static TW_DEVICE void add_run(double (&sums)[kWidth], const ReduceArguments& arguments,
                                const char* x, const char* y, const Steps (&starts)[1],
                                Share along) {
    NarrowFloats::with(arguments.x_encoding.type, [&](auto stored) {
      add_stretches<decltype(stored), kWidth, kTerm>(
          sums, x + starts[0].x, y + starts[0].y, arguments.along, along, allowed_depth(arguments));
    });
  }
};

}  // namespace tw
