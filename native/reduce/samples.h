// The vectors of moments.cpp: how samples are loaded and added, and how lanes are merged.
#pragma once

#include "reduce/terms.h"

namespace tilewise::reduce::TILEWISE_ISA {

// The machine's own width, as compilers take wider comparisons apart.
#if defined(__AVX512F__)
constexpr int kWidth = 8;
#elif defined(__AVX2__)
constexpr int kWidth = 4;
#else
constexpr int kWidth = 2;
#endif
using Doubles [[gnu::vector_size(8 * kWidth)]] = double;

constexpr int kPass = 8;  // The samples that a lane takes at a time.

inline void prefetch(const void* at, uintptr_t bytes_ahead) {
  __builtin_prefetch(reinterpret_cast<const void*>(uintptr_t(at) + bytes_ahead), 0, 2);
}

template <class T>
inline Doubles load_samples(const T* at) {
  if constexpr (std::is_same_v<T, double>) {
    return load<Doubles>(at);
  } else {
#if defined(__AVX512F__)
    // The forms without a mask make GCC 12 warn of its own header.
    const auto wide = [](__m256 floats) { return _mm512_maskz_cvtps_pd(0xff, floats); };
    if constexpr (std::is_same_v<T, float>) return wide(_mm256_loadu_ps(at));
    if constexpr (std::is_same_v<T, Float16>) return wide(_mm256_cvtph_ps(load<__m128i>(at)));
    return wide(__m256(_mm256_slli_epi32(_mm256_cvtepu16_epi32(load<__m128i>(at)), 16)));
#elif defined(__AVX2__)
    return load_four(at);
#else
    return Doubles{convert<double>(at[0]), convert<double>(at[1])};
#endif
  }
}

inline Doubles add_square(Doubles sum, Doubles x) {
#if defined(__AVX512F__)
  return _mm512_fmadd_pd(x, x, sum);
#elif defined(__AVX2__)
  return _mm256_fmadd_pd(x, x, sum);
#else
  return Doubles{std::fma(x[0], x[0], sum[0]), std::fma(x[1], x[1], sum[1])};
#endif
}

inline bool has_zero(Doubles x) {
#if defined(__AVX512F__)
  return _mm512_cmpeq_pd_mask(x, Doubles{});
#elif defined(__AVX2__)
  return _mm256_movemask_pd(Doubles(x == 0));
#else
  return x[0] == 0 || x[1] == 0;
#endif
}

// Adds x(0) ... x(kPass - 1). Unless it has a pivot, a lane takes one of its first samples.
template <Term kTerm, bool kHasPivot = false, class Samples>
inline void add_pass(MomentsOf<Doubles>& lanes, const Samples& x) {
  if (kTerm == Term::variance && !kHasPivot && has_zero(lanes.count)) {
    Doubles any = {};
    for (int i = 0; i < kPass; ++i) any = x(i) == x(i) ? x(i) : any;
    lanes.pivot = lanes.count == 0 ? any : lanes.pivot;
  }
  const Doubles zero = {}, pivot = lanes.pivot;
  Doubles count = zero, first = zero, second = zero;
#pragma GCC unroll 8
  for (int i = 0; i < kPass; ++i) {
    const Doubles sample = x(i);
    count = sample == sample ? count + 1 : count;
    if constexpr (kTerm == Term::mean) {
      first = sample == sample ? first + sample : first;
    } else {
      const Doubles deviation = sample == sample ? sample - pivot : zero;
      first += deviation, second = add_square(second, deviation);
    }
  }
  lanes.count += count, lanes.first += first;
  if (kTerm == Term::variance) lanes.second += second;
}

template <Term kTerm, bool kHasPivot = false, class Samples>
inline void add_pass(WideMomentsOf<Doubles>& lanes, const Samples& x) {
  Doubles samples[kPass];
  for (int i = 0; i < kPass; ++i) samples[i] = x(i);
  add_samples<kTerm>(lanes, samples);
}

inline Moments lane_of(const MomentsOf<Doubles>& lanes, int i) {
  return {lanes.count[i], lanes.pivot[i], lanes.first[i], lanes.second[i]};
}

inline WideMoments lane_of(const WideMomentsOf<Doubles>& lanes, int i) {
  const MomentsOf<Doubles>& leading = lanes;
  return {lane_of(leading, i), lanes.first_error[i], lanes.second_error[i], lanes.is_huge[i]};
}

// Of a real run, whose lanes have one pivot.
template <int kVectors>
inline void merge_lanes(Moments* sum, int, const MomentsOf<Doubles> (&lanes)[kVectors]) {
  const auto across = [&](Doubles MomentsOf<Doubles>::* field) {
    return tree<0, kVectors * kWidth>(
        [&](int i) { return (lanes[i / kWidth].*field)[i % kWidth]; });
  };
  using Lanes = MomentsOf<Doubles>;
  merge(*sum, Moments{across(&Lanes::count), lanes[0].pivot[0], across(&Lanes::first),
                      across(&Lanes::second)});
}

template <int kVectors>
inline void merge_lanes(WideMoments* sums, int parts,
                        const WideMomentsOf<Doubles> (&lanes)[kVectors]) {
  for (int i = 0; i < kVectors * kWidth; ++i) {
    merge(sums[i & (parts - 1)], lane_of(lanes[i / kWidth], i % kWidth));
  }
}

}  // namespace tilewise::reduce::TILEWISE_ISA
