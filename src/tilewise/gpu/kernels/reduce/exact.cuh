// Exact sums in the engine of engine.cuh.
//
// Each output of a block has a fixed-point sum (fixed_point.cuh) in shared memory, which threads
// reach with integer atomics. That is slow, so a thread first tries three float64 of its own: each
// takes the rounding error of the one before, and only what the last one loses is deposited. Data
// that spans fewer than some 150 bits never gets that far.
#pragma once

#include "fixed_point.cuh"
#include "readers.cuh"

namespace tw {

namespace fixed = tilewise::reduce::fixed_point;
using tilewise::reduce::add_with_error;

constexpr int kExactSumsPerBlock = 32;

struct Expansion {
  double levels[3];
  fixed::Word* words;
};

TW_DEVICE auto atomic_adder(fixed::Word* words) {
  return [=](int index, fixed::Word amount) {
    if (amount != 0) atomicAdd((u64*)words + index, u64(amount));
  };
}

// Out of line, as it is seldom reached and would otherwise be copied into every unrolled step.
__device__ __noinline__ void deposit(fixed::Word* words, double x, double y) {
  fixed::deposit_product(x, y, atomic_adder(words));
}

template <int kFirstLevel = 0>
TW_DEVICE void absorb(Expansion& sum, double term) {
#pragma unroll
  for (int level = kFirstLevel; level < 2; ++level) term = add_with_error(sum.levels[level], term);
  if (term == 0) return;
  term = add_with_error(sum.levels[2], term);
  if (term != 0) deposit(sum.words, term, 1.0);
}

TW_DEVICE void merge(Expansion& sum, const Expansion& other) {
#pragma unroll
  for (const double level : other.levels) absorb(sum, level);
}

// `kShort` promises factors of 26 bits at most, whose product does not round.
template <bool kShort>
TW_DEVICE void add_product(Expansion& sum, double x, double y) {
  const double product = x * y;
  if (!fixed::splits_exactly(x, y, product)) return deposit(sum.words, x, y);
  absorb(sum, product);
  if (!kShort) absorb<1>(sum, fma(x, y, -product));
}

TW_DEVICE void add_value(Expansion& sum, double x) {
  fabs(x) < fixed::kLargestToAdd ? absorb(sum, x) : deposit(sum.words, x, 1.0);
}

template <Term kTerm, int N, class X, class Y>
TW_DEVICE void add_terms(Expansion& sum, X x, Y y) {
#pragma unroll
  for (int i = 0; i < N; ++i) {
    const double value = convert<double>(x(i));
    if constexpr (kTerm == Term::value) {
      add_value(sum, value);
    } else {
      add_product<sizeof(x(0)) <= 4>(sum, value,
                                     kTerm == Term::square ? value : convert<double>(y(i)));
    }
  }
}

TW_DEVICE double value_of(const Expansion& sum, const ReduceArguments& arguments) {
  const bool narrow = arguments.result != Type::kFloat64 && arguments.result != Type::kComplex128;
  return fixed::rounded(sum.words, arguments.root, narrow);
}

// Clears the block's fixed-point sums, and returns the first of this thread's.
TW_DEVICE fixed::Word* cleared_words(Role outputs, int parts) {
  __shared__ fixed::Word words[kExactSumsPerBlock * fixed::kWords];
  const int each = parts * fixed::kWords;
  for (int i = threadIdx.x; i < outputs.count() * each; i += kReduceThreads) words[i] = 0;
  __syncthreads();
  return words + outputs.index() * each;
}

template <>
struct Lifecycle<Expansion> {
  static TW_DEVICE Expansion start(const ReduceArguments& arguments) {
    return {{}, cleared_words(arguments.output_role, 1)};
  }

  // After this the words hold the whole sum.
  static TW_DEVICE void settle(Expansion& sum, bool leads) {
#pragma unroll
    for (const double level : sum.levels) {
      if (leads && level != 0) deposit(sum.words, level, 1.0);
    }
    __syncthreads();
  }

  static TW_DEVICE void store_partial(const Expansion& sum, char* address) {
    for (int i = 0; i < fixed::kWords; ++i) ((fixed::Word*)address)[i] = sum.words[i];
  }
};

template <>
struct Lifecycle<Parts<Expansion>> {
  static TW_DEVICE Parts<Expansion> start(const ReduceArguments& arguments) {
    fixed::Word* words = cleared_words(arguments.output_role, 2);
    return {{{{}, words}, {{}, words + fixed::kWords}}};
  }

  static TW_DEVICE void settle(Parts<Expansion>& sum, bool leads) {
    Lifecycle<Expansion>::settle(sum.at[0], leads);
    Lifecycle<Expansion>::settle(sum.at[1], leads);
  }

  static TW_DEVICE void store_partial(const Parts<Expansion>& sum, char* address) {
    Lifecycle<Expansion>::store_partial(sum.at[0], address);
    Lifecycle<Expansion>::store_partial(sum.at[1], address + fixed::kWords * sizeof(fixed::Word));
  }
};

TW_DEVICE void add_to_part(Expansion& sum, int, double x, double y) {
  add_product<false>(sum, x, y);
}

TW_DEVICE void add_to_part(Parts<Expansion>& sum, int part, double x, double y) {
  part == 0 ? add_product<false>(sum.at[0], x, y) : add_product<false>(sum.at[1], x, y);
}

// An element of any type, as one or two float64.
struct Factors {
  double first = 1, second = 0;
  int count = 1;
  bool is_integer = false;

  Factors() = default;

  TW_DEVICE Factors(const char* address, Encoding encoding) {
    const auto here = [&](int) { return address; };
    const auto always = [](int) { return true; };
    is_integer = encoding.type < Type::kFloat16;
    if (is_integer) {
      u64 integer[1];
      load(integer, encoding, here, always);
      second = fixed::trailing_bits(integer[0], encoding.type != Type::kUInt64, first);
      count += second != 0;
    } else {
      Complex<double> number[1];
      load_terms(number, encoding, here, always);
      first = number[0].re, second = number[0].im;
      count += encoding.type == Type::kComplex64 || encoding.type == Type::kComplex128;
    }
  }
};

// For complex numbers and 64-bit integers, which no single float64 holds.
struct TwoFactors {
  static constexpr int kPlaces = 1, kNeighbours = 1;

  template <class Sum>
  static TW_DEVICE void add_run(Sum (&sums)[1], const ReduceArguments& arguments, const char* x,
                                const char* y, const Steps (&starts)[1], Share along) {
    const Loop& loop = arguments.along;
#pragma unroll 1
    for (i64 at = along.first; at < loop.size; at += along.step) {
      const Factors b(y + starts[0].y + at * loop.stride.y, arguments.y_encoding);
      Factors a = arguments.term == Term::square ? b : Factors();  // A value is conj(1)·y.
      if (arguments.term == Term::product) {
        a = Factors(x + starts[0].x + at * loop.stride.x, arguments.x_encoding);
      }
#pragma unroll 1
      for (int pair = 0; pair < 4; ++pair) {
        const int i = pair / 2, j = pair % 2;
        if (i >= a.count || j >= b.count) continue;
        const auto pairing = fixed::pair_factors(i, a.is_integer, j, b.is_integer);
        const double left = i ? a.second : a.first, right = j ? b.second : b.first;
        if (pairing.trailing && !(fixed::is_finite(left) && fixed::is_finite(right))) continue;
        add_to_part(sums[0], pairing.part, pairing.sign * left, right);
      }
    }
  }
};

// The fixed-point sums that an earlier launch stored. Threads share out the words, not the slices.
struct ExactPartials {
  static constexpr int kPlaces = 1, kNeighbours = 1;

  static TW_DEVICE void add_run(Expansion (&sums)[1], const ReduceArguments& arguments,
                                const char* x, const char*, const Steps (&starts)[1], Share along) {
    const Loop& loop = arguments.along;
    for (int index = along.first; index < fixed::kWords; index += along.step) {
      const char* column = x + starts[0].x + index * sizeof(fixed::Word);
      fixed::Word low = 0, high = 0;
#pragma unroll 16
      for (int slice = 0; slice < loop.size; ++slice) {
        const fixed::Word word = *(const fixed::Word*)(column + slice * loop.stride.x);
        low += word & fixed::kDigitMask, high += word >> 32;
      }
      // Each word hands on its upper half, so none grows however often sums are merged. The top
      // digit, which holds little but the sign, keeps its own, and so do the counts after it.
      const bool carries = index < fixed::kDigits - 1;
      atomic_adder(sums[0].words)(index, carries ? low : low + high * (1ll << 32));
      if (carries) atomic_adder(sums[0].words)(index + 1, high);
    }
  }
};

}  // namespace tw
