// The ways in which a thread loads its share of a run.
//
// Each issues all the loads of a pass, some 64 bytes, before it uses any: that is what keeps the
// memory busy. Elements past the end read as `absent`. A reader with `Types` takes operands that
// are plain, aligned, and both of one of those types.
#pragma once

#include "engine.cuh"

namespace tw {

using Integers = OneOf<Bool, i8, i16, i32, i64, u8, u16, u32, u64>;
using NarrowFloats = OneOf<Half, BFloat, float>;
using WideFloats = OneOf<float, double>;
using Complexes = OneOf<Complex<float>, Complex<double>>;

template <auto kValue>
struct Constant {
  static constexpr auto value = kValue;
};

// What adds nothing: zero, or for a sample a NaN, which all ones are in every type of float.
template <Term kTerm, class T>
TW_DEVICE T absent() {
  if constexpr (kTerm >= Term::mean) {
    return bit_cast<T>(Vector<u32, 4>{{~0u, ~0u, ~0u, ~0u}});
  } else {
    return {};
  }
}

template <class Sum>
constexpr bool kTakesSamples = false;

// Calls visit(Constant<term>{}), among the terms that a plan can ask of this kind of sum.
template <class Sum, class Visit>
TW_DEVICE void with_term(Term term, Visit visit) {
  if constexpr (kTakesSamples<Sum>) {
    term == Term::mean ? visit(Constant<Term::mean>{}) : visit(Constant<Term::variance>{});
  } else if constexpr (kSame<Sum, Scaled>) {
    visit(Constant<Term::square>{});
  } else if constexpr (kSame<Sum, Parts<Compensated>>) {
    visit(Constant<Term::product>{});
  } else {
    if (term == Term::value) return visit(Constant<Term::value>{});
    term == Term::square ? visit(Constant<Term::square>{}) : visit(Constant<Term::product>{});
  }
}

// Loads a few vectors of each operand, and calls use(their count, x(vector, i), y(vector, i)).
template <class S, int kWidth, Term kTerm, int kPassBytes, class Use>
TW_DEVICE void for_each_pass(const char* x, const char* y, const Loop& loop, Share along, Use use) {
  using Packed = Vector<S, kWidth>;
  // Whole words, so that narrow elements stay packed while the loads are in flight.
  using Raw = Vector<u32, sizeof(Packed) / 4>;
  constexpr bool kTwo = kTerm == Term::product;
  // Floats take two registers each once they are converted, so a pass holds fewer narrow ones.
  // Samples are converted one by one.
  constexpr bool kSwells = kIsFloat<S> && sizeof(S) == 2 && kTerm < Term::mean;
  constexpr int kDepth = kPassBytes / (kTwo ? 2 : 1) / (kSwells ? 16 : sizeof(Packed));
  const i64 x_step = along.step * loop.stride.x, y_step = along.step * loop.stride.y;
  x += along.first * loop.stride.x, y += along.first * loop.stride.y;
#pragma unroll 1
  for (i64 left = loop.size - along.first; left > 0;) {
    Raw xs[kDepth], ys[kDepth];
#pragma unroll
    for (int i = 0; i < kDepth; ++i, x += x_step, y += y_step, left -= along.step) {
      xs[i] = ys[i] = absent<kTerm, Raw>();
      if (left > 0) xs[i] = *(const Raw*)x;
      if (left > 0 && kTwo) ys[i] = *(const Raw*)y;
    }
    const auto elements_of = [](const Raw(&raw)[kDepth]) {
      return [&](int vector, int i) { return bit_cast<Packed>(raw[vector]).at[i]; };
    };
    use(Constant<kDepth>{}, elements_of(xs), elements_of(ys));
  }
}

// The part of a dense run that lies in aligned vectors.
struct Body {
  const char *x, *y;
  Loop vectors;
};

// Adds the elements before and after it.
template <Term kTerm, class Sum, class S>
TW_DEVICE Body add_ends(Sum& sum, const S* x, const S* y, i64 size, Share along) {
  constexpr int kWidth = 16 / sizeof(S);
  const int head = smaller<i64>((0 - u64(x)) % 16 / sizeof(S), size);
  const i64 vectors = u64(size - head) / kWidth;
#pragma unroll 1
  for (i64 end = along.first; end < size - vectors * kWidth; end += along.step) {
    const i64 at = end < head ? end : end + vectors * kWidth;
    add_terms<kTerm, 1>(sum, [&](int) { return x[at]; }, [&](int) { return y[at]; });
  }
  return {(const char*)(x + head), (const char*)(y + head), {vectors, {16, 16}}};
}

// The run is dense. It is read in aligned vectors, but for a few elements at each end.
template <Term kTerm, class Types, int kPassBytes = 64>
struct Rows {
  static constexpr int kPlaces = 1, kNeighbours = 1;

  template <class Sum>
  static TW_DEVICE void add_run(Sum (&sums)[1], const ReduceArguments& arguments, const char* x_run,
                                const char* y_run, const Steps (&starts)[1], Share along) {
    Types::with(arguments.x_encoding.type, [&](auto stored) {
      using S = decltype(stored);
      constexpr int kWidth = 16 / sizeof(S);
      const S *x = (const S*)(x_run + starts[0].x), *y = (const S*)(y_run + starts[0].y);
      const Body body = add_ends<kTerm>(sums[0], x, y, arguments.along.size, along);
      const auto use = [&](auto depth, auto xs, auto ys) {
        add_terms<kTerm, decltype(depth)::value * kWidth>(
            sums[0], [&](int i) { return xs(i / kWidth, i % kWidth); },
            [&](int i) { return ys(i / kWidth, i % kWidth); });
      };
      for_each_pass<S, kWidth, kTerm, kPassBytes>(body.x, body.y, body.vectors, along, use);
    });
  }
};

// The outputs are dense: one aligned vector holds a term for each of kWidth neighbours.
template <Term kTerm, class Types, int kWidth, int kPassBytes = 64>
struct Columns {
  static constexpr int kPlaces = 1, kNeighbours = kWidth;

  template <class Sum>
  static TW_DEVICE void add_run(Sum (&sums)[kWidth], const ReduceArguments& arguments,
                                const char* x, const char* y, const Steps (&starts)[1],
                                Share along) {
    const auto use = [&](auto depth, auto xs, auto ys) {
#pragma unroll
      for (int column = 0; column < kWidth; ++column) {
        add_terms<kTerm, decltype(depth)::value>(
            sums[column], [&](int i) { return xs(i, column); },
            [&](int i) { return ys(i, column); });
      }
    };
    Types::with(arguments.x_encoding.type, [&](auto stored) {
      for_each_pass<decltype(stored), kWidth, kTerm, kPassBytes>(x + starts[0].x, y + starts[0].y,
                                                                 arguments.along, along, use);
    });
  }
};

// A thread serves several outputs, so even short runs fill its pass. Strides are free.
template <class Types, int kOutputs>
struct ShortRuns {
  static constexpr int kPlaces = kOutputs, kNeighbours = 1;

  template <class S, Term kTerm, class Sum>
  static TW_DEVICE void add_as(Sum (&sums)[kPlaces], const Loop& loop, const char* x, const char* y,
                               const Steps (&starts)[kPlaces], Share along) {
    constexpr bool kTwo = kTerm == Term::product;
    constexpr int kDepth = (sizeof(S) <= 4 ? 4 : 2) / (kTwo ? 2 : 1);
#pragma unroll 1
    for (i64 at = along.first; at < loop.size;) {
      S xs[kPlaces][kDepth] = {}, ys[kPlaces][kDepth] = {};
#pragma unroll
      for (int i = 0; i < kDepth; ++i, at += along.step) {
        if constexpr (kTerm >= Term::mean) {
#pragma unroll
          for (int place = 0; place < kPlaces; ++place) xs[place][i] = absent<kTerm, S>();
        }
        if (at >= loop.size) continue;
#pragma unroll
        for (int place = 0; place < kPlaces; ++place) {
          xs[place][i] = *(const S*)(x + at * loop.stride.x + starts[place].x);
          if (kTwo) ys[place][i] = *(const S*)(y + at * loop.stride.y + starts[place].y);
        }
      }
#pragma unroll
      for (int place = 0; place < kPlaces; ++place) {
        add_terms<kTerm, kDepth>(
            sums[place], [&](int i) { return xs[place][i]; }, [&](int i) { return ys[place][i]; });
      }
    }
  }

  template <class Sum>
  static TW_DEVICE void add_run(Sum (&sums)[kPlaces], const ReduceArguments& arguments,
                                const char* x, const char* y, const Steps (&starts)[kPlaces],
                                Share along) {
    Types::with(arguments.x_encoding.type, [&](auto stored) {
      with_term<Sum>(arguments.term, [&](auto term) {
        add_as<decltype(stored), decltype(term)::value>(sums, arguments.along, x, y, starts, along);
      });
    });
  }
};

// Any types, encodings and strides, an element at a time, converted to T.
template <class T, int kDepth>
struct Scattered {
  static constexpr int kPlaces = 1, kNeighbours = 1;

  template <class Sum>
  static TW_DEVICE void add_run(Sum (&sums)[1], const ReduceArguments& arguments, const char* x,
                                const char* y, const Steps (&starts)[1], Share along) {
    const Loop& loop = arguments.along;
    x += starts[0].x, y += starts[0].y;
#pragma unroll 1
    for (i64 first = along.first; first < loop.size; first += kDepth * along.step) {
      int present = 1;
#pragma unroll
      for (int i = 1; i < kDepth; ++i) present += first + i * along.step < loop.size;

      // Two turns through one load, so that its switch is compiled once: y if there is one, then x.
      T xs[kDepth], ys[kDepth];
#pragma unroll 1
      for (int turn = arguments.term != Term::product; turn < 2; ++turn) {
        const i64 stride = turn ? loop.stride.x : loop.stride.y, step = along.step * stride;
        const char* start = (turn ? x : y) + first * stride;
        load_terms(
            xs, turn ? arguments.x_encoding : arguments.y_encoding,
            [&](int i) { return start + i * step; }, [&](int i) { return i < present; });
        if (turn == 0 || arguments.term == Term::square) {
#pragma unroll
          for (int i = 0; i < kDepth; ++i) ys[i] = xs[i];
        }
      }
      const auto x_at = [&](int i) { return xs[i]; };
      if (arguments.term == Term::value) {
        add_terms<Term::value, kDepth>(sums[0], x_at, x_at);
      } else {
        add_terms<Term::product, kDepth>(sums[0], x_at, [&](int i) { return ys[i]; });
      }
    }
  }
};

// The sums that an earlier launch stored.
struct Partials {
  static constexpr int kPlaces = 1, kNeighbours = 1, kDepth = 4;

  template <class Sum>
  static TW_DEVICE void add_run(Sum (&sums)[1], const ReduceArguments& arguments, const char* x,
                                const char*, const Steps (&starts)[1], Share along) {
    const Loop& loop = arguments.along;
    for (i64 at = along.first; at < loop.size;) {
      Sum others[kDepth];
#pragma unroll
      for (int i = 0; i < kDepth; ++i, at += along.step) {
        others[i] = at < loop.size ? *(const Sum*)(x + starts[0].x + at * loop.stride.x) : Sum{};
      }
#pragma unroll
      for (const Sum& other : others) merge(sums[0], other);
    }
  }
};

}  // namespace tw
