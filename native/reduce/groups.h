// The inner loop for short rows: add each of many groups of terms to a sum of its own.
//
// The vectors have four lanes in every instruction set, so that all give the same bits.
#pragma once

#include <algorithm>

#include "reduce/terms.h"

namespace tilewise::reduce::TILEWISE_ISA {

struct Groups {
  const char *x, *y;
  int64_t x_pitch, y_pitch;  // From one group to the next, in bytes.
  int64_t count, length;
};

// a0 + a1, b0 + b1, a2 + a3, b2 + b3.
inline Four add_neighbours(Four a, Four b) {
  return shuffle<0, 4, 2, 6>(a, b) + shuffle<1, 5, 3, 7>(a, b);
}

// Lane i is the sum of the lanes of v[i]. With two parts, of those that hold this part.
template <int kParts>
inline Four sum_each(const Four (&v)[4], int part) {
  const auto pairs = [&](Four a, Four b) {
    if (kParts == 1) return add_neighbours(a, b);
    return part == 0 ? shuffle<0, 4, 2, 6>(a, b) : shuffle<1, 5, 3, 7>(a, b);
  };
  const Four a = pairs(v[0], v[1]), b = pairs(v[2], v[3]);
  return shuffle<0, 1, 6, 7>(a, b) + shuffle<2, 3, 4, 5>(a, b);
}

// Four groups at a time, each of which fills a vector at least. `terms_of(group)` has its Terms.
template <class Lane, class TermsOf>
inline void add_float_groups(Lane* sums, TermsOf terms_of, int64_t count, int64_t length) {
  constexpr bool kCompensated = std::is_same_v<Lane, Compensated>;
  constexpr int kParts = decltype(terms_of(0))::kParts, kStep = 4 / kParts;
  // The last vector ends with the group, and leaves out the terms that the one before it took.
  const auto is_new = FourIndices{0, 1, 2, 3} >= (-length * kParts & 3);
  // The four lie a quarter of the way apart, which makes four plain streams for the prefetcher.
  const int64_t quarter = (count + 3) / 4;
  for (int64_t first = 0; first < quarter; ++first) {
    const auto group = [&](int k) { return terms_of(std::min(first + k * quarter, count - 1)); };
    const decltype(group(0)) term[4] = {group(0), group(1), group(2), group(3)};
    Four high[4], low[4] = {};
#pragma GCC unroll 4
    for (int k = 0; k < 4; ++k) high[k] = Four(FourIndices(term[k].four(length - kStep)) & is_new);
    for (int64_t i = 0; i < length - kStep; i += kStep) {
#pragma GCC unroll 4
      for (int k = 0; k < 4; ++k) {
        if constexpr (kCompensated) {
          low[k] += add_with_error(high[k], term[k].four(i));
        } else {
          high[k] += term[k].four(i);
        }
      }
    }
#pragma GCC unroll 2
    for (int part = 0; part < kParts; ++part) {
      const Four highs = sum_each<kParts>(high, part), lows = sum_each<kParts>(low, part);
#pragma GCC unroll 4
      for (int k = 0; k < 4; ++k) {
        const int64_t at = first + k * quarter;
        if (at >= count) break;
        if constexpr (kCompensated) {
          merge(sums[at * kParts + part], Compensated{highs[k], lows[k]});
        } else {
          sums[at * kParts + part] += highs[k];
        }
      }
    }
  }
}

// Integers may be added in any order, so the compiler is left to choose one.
template <class TermsOf>
inline void add_integer_groups(Integer* sums, TermsOf terms_of, int64_t count, int64_t length) {
  for (int64_t group = 0; group < count; ++group) {
    const auto term = terms_of(group);
    std::conditional_t<sizeof(term(0)) == 2, int32_t, Integer> sum = 0;
    for (int64_t i = 0; i < length; ++i) sum += term(i);
    sums[group] += sum;
  }
}

template <int kLength, class Lane, class TermsOf>
inline void add_tiny_groups(Lane* sums, TermsOf terms_of, int64_t count) {
  for (int64_t group = 0; group < count; ++group)
    add(sums[group], tree<0, kLength>(terms_of(group)));
}

// Groups of two floats with no gaps between them.
template <class Row>
inline void add_pairs(double* sums, Row term, int64_t count) {
  for (int64_t at = 0; at + 4 <= count; at += 4) {
    term.prefetch_after(2 * at);
    const Four pairs = add_neighbours(term.four(2 * at), term.four(2 * at + 4));
    store(sums + at, load<Four>(sums + at) + shuffle<0, 2, 1, 3>(pairs, pairs));
  }
  for (int64_t at = count & ~3; at < count; ++at) sums[at] += term(2 * at) + term(2 * at + 1);
}

template <class T, Term kTerm, class Lane>
[[gnu::flatten]] void add_groups(const Groups& given, double scale, Lane* __restrict sums) {
  const Groups groups = given;
  const auto terms_of = [&](int64_t group) {
    return Terms<T, kTerm>(groups.x + group * groups.x_pitch, groups.y + group * groups.y_pitch,
                           scale);
  };
  if constexpr (Terms<T, kTerm>::kParts == 2) {
    return add_float_groups(sums, terms_of, groups.count, groups.length);
  } else if constexpr (std::is_same_v<Lane, double>) {
    const bool dense = groups.x_pitch == 2 * sizeof(T) && groups.y_pitch == groups.x_pitch;
    if (groups.length == 2 && dense) return add_pairs(sums, terms_of(0), groups.count);
  }
  if (groups.length == 2) return add_tiny_groups<2>(sums, terms_of, groups.count);
  if (groups.length == 3) return add_tiny_groups<3>(sums, terms_of, groups.count);
  if constexpr (std::is_integral_v<Lane>) {
    add_integer_groups(sums, terms_of, groups.count, groups.length);
  } else {
    add_float_groups(sums, terms_of, groups.count, groups.length);
  }
}

}  // namespace tilewise::reduce::TILEWISE_ISA
