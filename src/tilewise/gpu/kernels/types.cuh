// The element types and the conversions between them, with no header.
#pragma once

#ifdef __HIPCC__
#include "hip.cuh"
#define TW_OFFSET(type, field) __builtin_offsetof(type, field)
#else
#define TW_OFFSET(type, field) __INTADDR__(&((type*)0)->field)  // NVRTC has no offsetof.
#endif

#define TW_DEVICE __device__ __forceinline__

namespace tw {

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;

struct Bool {
  u8 byte;  // Any value but zero is true.
};
struct Half {
  u16 bits;
};
struct BFloat {
  u16 bits;
};
template <class Real>
struct alignas(2 * sizeof(Real)) Complex {
  Real re, im;
};

// N values that move as one.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Vector {
  T at[N];
};

// The codes of dtypes.py.
enum class Type : int {
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUInt8,
  kUInt16,
  kUInt32,
  kUInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
  // Only kernels that know of codes take these, so `with_type` leaves them out.
  kFloat8E4M3,
  kFloat8E5M2,
};

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;

template <bool kFirst, class A, class B>
struct Choice {
  using Type = A;
};
template <class A, class B>
struct Choice<false, A, B> {
  using Type = B;
};
template <bool kFirst, class A, class B>
using Either = typename Choice<kFirst, A, B>::Type;

template <class T>
constexpr bool kIsComplex = false;
template <class Real>
constexpr bool kIsComplex<Complex<Real>> = true;

template <class T>
constexpr bool kIsFloat = kSame<T, Half> || kSame<T, BFloat> || kSame<T, float> || kSame<T, double>;

// Bool counts as one.
template <class T>
constexpr bool kIsInteger = !kIsFloat<T> && !kIsComplex<T>;

template <class T>
constexpr int kKind = kIsComplex<T> ? 2
                      : kIsFloat<T> ? 1
                                    : 0;

// Calls visit(T{}) with the C++ type of a code.
template <class Visit>
TW_DEVICE void with_type(Type type, Visit visit) {
  // clang-format off
  switch (type) {
    case Type::kBool: return visit(Bool{});
    case Type::kInt8: return visit(i8{});
    case Type::kInt16: return visit(i16{});
    case Type::kInt32: return visit(i32{});
    case Type::kInt64: return visit(i64{});
    case Type::kUInt8: return visit(u8{});
    case Type::kUInt16: return visit(u16{});
    case Type::kUInt32: return visit(u32{});
    case Type::kUInt64: return visit(u64{});
    case Type::kFloat16: return visit(Half{});
    case Type::kBFloat16: return visit(BFloat{});
    case Type::kFloat32: return visit(float{});
    case Type::kFloat64: return visit(double{});
    case Type::kComplex64: return visit(Complex<float>{});
    case Type::kComplex128: return visit(Complex<double>{});
    case Type::kFloat8E4M3: case Type::kFloat8E5M2: return;
  }
  // clang-format on
}

// Calls visit(S{}) if the type is one of `Types`, which the plan has made sure of.
template <class... Types>
struct OneOf {
  template <class Visit>
  static TW_DEVICE void with(Type type, Visit visit) {
    with_type(type, [&](auto stored) {
      if constexpr ((kSame<decltype(stored), Types> || ...)) {
        visit(stored);
      } else {
        __builtin_unreachable();
      }
    });
  }
};

template <class To, class From>
TW_DEVICE To bit_cast(From from) {
  static_assert(sizeof(To) <= sizeof(From), "a narrower type takes the low bytes");
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

// Only a hint, so other makers' cards do without.
TW_DEVICE void prefetch(const char* address) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
}

// A launch may start while the kernel before it still runs, and must call this before it touches
// global memory. From then on the next one may start too.
TW_DEVICE void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

template <class T>
TW_DEVICE T smaller(T a, T b) {
  return b < a ? b : a;
}

template <class T>
TW_DEVICE T larger(T a, T b) {
  return a < b ? b : a;
}

TW_DEVICE float widen(Half x) {
#ifdef __CUDA_ARCH__
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(x.bits));
  return value;
#else
  // Shifted into place, the fields read as a float 2^112 too small, subnormals included.
  const u32 fields = u32(i32(i16(x.bits))) << 13 & 0x8fffe000u;
  const bool finite = (x.bits & 0x7c00) != 0x7c00;
  return finite ? bit_cast<float>(fields) * 0x1p112f : bit_cast<float>(fields | 0x7f800000u);
#endif
}

TW_DEVICE float widen(BFloat x) { return bit_cast<float>(u32(x.bits) << 16); }

TW_DEVICE Half round_to_half(float x) {
  // Beside a power of two 2^13 times its own, x keeps just 11 bits, so the addition does the
  // rounding. The sum's low bits then count the halves' steps, subnormal or not.
  const float magnitude = fminf(fabsf(x), 65536.0f);
  const u32 exponent = larger(bit_cast<u32>(magnitude) >> 23, 127u - 14);
  const u32 steps = bit_cast<u32>(magnitude + bit_cast<float>((exponent + 13) << 23)) & 0xfffu;
  const u32 bits = (bit_cast<u32>(x) >> 16 & 0x8000u) | (((exponent - (127 - 14)) << 10) + steps);
  return {u16(x != x ? 0x7e00u : bits)};
}

TW_DEVICE BFloat round_to_bfloat(float x) {
  const u32 bits = bit_cast<u32>(x);
  return {u16(x != x ? 0x7fc0u : (bits + 0x7fffu + (bits >> 16 & 1)) >> 16)};
}

// A float from which one more rounding, to 16 bits, gives what rounding x directly would.
TW_DEVICE float round_to_odd(double x) {
  const float nearest = float(x);
  if (double(nearest) == x || x != x) return nearest;
  return bit_cast<float>((bit_cast<u32>(nearest) - (fabs(double(nearest)) > fabs(x))) | 1u);
}

// Integers wrap, and floats round once, to nearest even.
template <class To, class From>
TW_DEVICE To convert(From x) {
  static_assert(kKind<From> <= kKind<To>, "this would lose a kind");
  if constexpr (kSame<From, Bool>) {
    return convert<To>(u32(x.byte != 0));
  } else if constexpr (kSame<To, From>) {
    return x;
  } else if constexpr (kIsComplex<To> && kIsComplex<From>) {
    return {decltype(To::re)(x.re), decltype(To::re)(x.im)};
  } else if constexpr (kIsComplex<To>) {
    return {convert<decltype(To::re)>(x), 0};
  } else if constexpr (kSame<From, Half> || kSame<From, BFloat>) {
    return convert<To>(widen(x));
  } else if constexpr (kSame<To, float> && sizeof(From) <= 2) {
    // Floats near 1.5 * 2^23 count in ones. This is several times faster than a conversion.
    return bit_cast<float>(0x4b400000 + x) - 0x1.8p23f;
  } else if constexpr (kSame<To, Bool>) {
    return {x != 0};
  } else if constexpr (kSame<From, float> && kSame<To, Half>) {
    return round_to_half(x);
  } else if constexpr (kSame<From, float> && kSame<To, BFloat>) {
    return round_to_bfloat(x);
  } else if constexpr (kSame<To, Half> || kSame<To, BFloat>) {
    return convert<To>(round_to_odd(double(x)));
  } else {
    return To(x);
  }
}

// Every NaN becomes the positive quiet one. The roundings to 16 bits have done so already.
template <class T>
TW_DEVICE T canonical(T x) {
  if constexpr (kIsComplex<T>) {
    return {canonical(x.re), canonical(x.im)};
  } else if constexpr (kSame<T, float>) {
    return bit_cast<float>(x != x ? 0x7fc00000u : bit_cast<u32>(x));
  } else if constexpr (kSame<T, double>) {
    return bit_cast<double>(x != x ? 0x7ff8000000000000ull : bit_cast<u64>(x));
  } else {
    return x;
  }
}

// One step of the reference loop: sum + a * b.
template <class T>
TW_DEVICE T multiply_add(T a, T b, T sum) {
  if constexpr (kIsComplex<T>) {
    return {multiply_add(-a.im, b.im, multiply_add(a.re, b.re, sum.re)),
            multiply_add(a.im, b.re, multiply_add(a.re, b.im, sum.im))};
  } else if constexpr (kSame<T, float>) {
    return fmaf(a, b, sum);
  } else if constexpr (kSame<T, double>) {
    return fma(a, b, sum);
  } else {
    return sum + a * b;
  }
}

template <class Real>
TW_DEVICE Complex<Real> operator+(Complex<Real> a, Complex<Real> b) {
  return {a.re + b.re, a.im + b.im};
}

}  // namespace tw
