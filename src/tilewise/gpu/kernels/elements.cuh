// Loads and stores of elements whose type is known only at run time.
//
// Each call moves N elements under one switch, so that their memory accesses overlap. Element i
// lives at address(i), and is touched only if present(i).
#pragma once

#include "types.cuh"

namespace tw {

// A kernel for bare products knows its operands to be plain, aligned values of the type Bare. Its
// result has dense lines of that type or of the sums', and its epilogue has at most a host's alpha.
#ifdef TW_BARE
constexpr bool kBare = true;
using Bare = TW_BARE;
#else
constexpr bool kBare = false;
using Bare = Bool;  // Never used, but the branches that name it must compile.
#endif

// A kernel for layers is a bare one that also takes a vector as a bias, and an activation.
#ifdef TW_LAYER
constexpr bool kLayer = true;
#else
constexpr bool kLayer = false;
#endif
constexpr bool kOnlyScales = kBare && !kLayer;

struct Encoding {
  Type type;
  bool swapped;    // Each component has the other byte order.
  bool unaligned;  // Some address is no multiple of the element's size.
  bool conjugated;
  bool negated;
};

// The call's scalars. Each is an integer, or the two parts of a complex double.
struct Scalars {
  u64 words[2][2];

  template <class T>
  TW_DEVICE T get(int which) const {
    const double re = bit_cast<double>(words[which][0]), im = bit_cast<double>(words[which][1]);
    if constexpr (kIsComplex<T>) {
      return convert<T>(Complex<double>{re, im});
    } else if constexpr (kIsFloat<T>) {
      return convert<T>(re);
    } else {
      return T(words[which][0]);
    }
  }
};

// Whether a plan can ask for stored values of type S as T. Float32 never takes what it would round.
template <class T, class S>
constexpr bool kLoadable =
    kKind<S> <= kKind<T> && (!(kSame<T, float> || kSame<T, Complex<float>>) || sizeof(S) <= 2 ||
                             kSame<S, float> || kSame<S, Complex<float>>);

// With kRounds, it also takes the types that are not loadable only for their width.
template <class T, bool kRounds = false>
TW_DEVICE T load_bytewise(const char* address, Encoding encoding) {
  int size = 0, parts = 1;
  with_type(encoding.type, [&](auto stored) {
    parts = kIsComplex<decltype(stored)> ? 2 : 1;
    size = sizeof(stored);
  });
  const int flip = encoding.swapped ? size / parts - 1 : 0;
  Vector<u64, 2> bits = {};
#pragma unroll 1
  for (int i = 0; i < size; ++i) {
    const u64 byte = u64(u8(address[i ^ flip])) << i % 8 * 8;
    bits.at[0] |= i < 8 ? byte : 0;
    bits.at[1] |= i < 8 ? 0 : byte;
  }
  T value = {};
  with_type(encoding.type, [&](auto stored) {
    using S = decltype(stored);
    if constexpr (kRounds ? kKind<S> <= kKind<T> : kLoadable<T, S>) {
      value = convert<T>(bit_cast<S>(bits));
    }
  });
  return value;
}

// Applies a lazy conjugate and a lazy negation. The zero that a real value gains stays positive.
template <class T>
TW_DEVICE T with_signs(T x, Encoding encoding) {
  if constexpr (kIsComplex<T>) {
    const bool flips = encoding.type >= Type::kComplex64 && encoding.negated != encoding.conjugated;
    return {encoding.negated ? -x.re : x.re, flips ? -x.im : x.im};
  } else if constexpr (kIsFloat<T>) {
    return encoding.negated ? -x : x;
  } else {
    return x;
  }
}

// For aligned elements in native byte order. Absent ones read as zero.
template <class S, class T, int N, class Address, class Present>
TW_DEVICE void load_as(T (&values)[N], Address address, Present present) {
  S raw[N];
#pragma unroll
  for (int i = 0; i < N; ++i) raw[i] = present(i) ? *(const S*)address(i) : S{};
#pragma unroll
  for (int i = 0; i < N; ++i) values[i] = convert<T>(raw[i]);
}

template <class Visit>
TW_DEVICE void with_operand_type(Type type, Visit visit) {
  if constexpr (kBare) {
    visit(Bare{});
  } else {
    with_type(type, visit);
  }
}

// For any encoding. Where `load_as` would do, load_typed(S{}) does the work.
template <class T, int N, class Address, class Present, class LoadTyped>
TW_DEVICE void load_with(T (&values)[N], Encoding encoding, Address address, Present present,
                         LoadTyped load_typed) {
  if (!kBare && (encoding.swapped || encoding.unaligned)) {
#pragma unroll 1
    for (int i = 0; i < N; ++i) {
      const T value = present(i) ? load_bytewise<T>(address(i), encoding) : T{};
      // Indexing by i would move the array out of its registers.
#pragma unroll
      for (int j = 0; j + 1 < N; ++j) values[j] = values[j + 1];
      values[N - 1] = value;
    }
  } else {
    with_operand_type(encoding.type, [&](auto stored) {
      if constexpr (kLoadable<T, decltype(stored)>) {
        load_typed(stored);
      } else {
        __builtin_unreachable();
      }
    });
  }
  if (!kBare && (encoding.conjugated || encoding.negated)) {
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = with_signs(values[i], encoding);
  }
}

template <class T, int N, class Address, class Present>
TW_DEVICE void load(T (&values)[N], Encoding encoding, Address address, Present present) {
  load_with(values, encoding, address, present,
            [&](auto stored) { load_as<decltype(stored)>(values, address, present); });
}

// Like with_type, over the types that a sum of type T can be stored as. Results wrap, so a signed
// type stands in as its unsigned twin, which halves the code.
template <class T, class Visit>
TW_DEVICE void with_result_type(Type type, Visit visit) {
  if constexpr (kBare) {
    return sizeof(T) == 8 || type == Type::kFloat32 ? visit(T{}) : visit(Bare{});
  }
  constexpr int kToUnsigned = int(Type::kUInt8) - int(Type::kInt8);
  if (type >= Type::kInt8 && type <= Type::kInt64) type = Type(int(type) + kToUnsigned);
  with_type(type, [&](auto stored) {
    using S = decltype(stored);
    constexpr bool kSigned = kSame<S, i8> || kSame<S, i16> || kSame<S, i32> || kSame<S, i64>;
    constexpr bool kNoWider = kKind<S> == kKind<T> && sizeof(S) <= sizeof(T);
    if constexpr ((kNoWider && !kSigned) || (kSame<T, double> && kIsComplex<S>)) {
      visit(stored);
    } else {
      __builtin_unreachable();
    }
  });
}

// Rounds or wraps to the stored type, and makes NaNs canonical.
template <class T, int N, class Address, class Present>
TW_DEVICE void store(const T (&values)[N], Type type, Address address, Present present) {
  with_result_type<T>(type, [&](auto stored) {
    using S = decltype(stored);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const S value = canonical(convert<S>(values[i]));
      if (present(i)) *(S*)address(i) = value;
    }
  });
}

}  // namespace tw
