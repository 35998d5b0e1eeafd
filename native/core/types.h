// The element types, and the step from a type's code to a template argument.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/isa.h"

namespace tilewise {

// The values are the codes in core/dtypes.py.
enum class Type {
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
  complex64,
  complex128,
  // Only operands have these.
  float8_e4m3,
  float8_e5m2,
};

// Any byte but zero is true, which a C++ bool does not allow.
struct Bool {
  uint8_t byte;
};

struct Float16 {
  uint16_t bits;
};

struct BFloat16 {
  uint16_t bits;
};

struct Float8E4M3 {
  uint8_t bits;
};

struct Float8E5M2 {
  uint8_t bits;
};

template <class Real>
struct Complex {
  Real re, im;
};

// alpha or beta: `integer` for an integer or bool accumulator, else `number`.
struct Scalar {
  uint64_t integer = 0;
  Complex<double> number = {0, 0};
};

// How stored bytes map to a value.
struct Encoding {
  Type type;
  bool swapped = false;     // Each component has the other byte order.
  bool conjugated = false;  // Complex types only.
  bool negated = false;     // Float and complex types only.
};

template <class T>
struct Tag {
  using type = T;
};

template <class T>
inline constexpr bool is_complex = false;
template <class Real>
inline constexpr bool is_complex<Complex<Real>> = true;

template <class T>
inline constexpr bool is_half = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

template <class T>
inline constexpr bool is_float8 = std::is_same_v<T, Float8E4M3> || std::is_same_v<T, Float8E5M2>;

// Ordered: a value may be converted to its own kind or a higher one.
enum class Kind { boolean, integer, real, complex };

template <class T>
inline constexpr Kind kind_of = std::is_same_v<T, Bool> ? Kind::boolean
                                : std::is_integral_v<T> ? Kind::integer
                                : is_complex<T>         ? Kind::complex
                                                        : Kind::real;

inline namespace TILEWISE_ISA {

// Returns visit(Tag<T>{}) for the T that `type` names, which is not FP8.
template <class Visitor>
auto with_type(Type type, Visitor&& visit) {
  // clang-format off
  switch (type) {
    case Type::boolean: return visit(Tag<Bool>{});
    case Type::int8: return visit(Tag<int8_t>{});
    case Type::int16: return visit(Tag<int16_t>{});
    case Type::int32: return visit(Tag<int32_t>{});
    case Type::int64: return visit(Tag<int64_t>{});
    case Type::uint8: return visit(Tag<uint8_t>{});
    case Type::uint16: return visit(Tag<uint16_t>{});
    case Type::uint32: return visit(Tag<uint32_t>{});
    case Type::uint64: return visit(Tag<uint64_t>{});
    case Type::float16: return visit(Tag<Float16>{});
    case Type::bfloat16: return visit(Tag<BFloat16>{});
    case Type::float32: return visit(Tag<float>{});
    case Type::float64: return visit(Tag<double>{});
    case Type::complex64: return visit(Tag<Complex<float>>{});
    case Type::complex128: return visit(Tag<Complex<double>>{});
    default: __builtin_unreachable();
  }
  // clang-format on
}

// The same for any type.
template <class Visitor>
auto with_operand_type(Type type, Visitor&& visit) {
  if (type == Type::float8_e4m3) return visit(Tag<Float8E4M3>{});
  if (type == Type::float8_e5m2) return visit(Tag<Float8E5M2>{});
  return with_type(type, visit);
}

inline bool is_fp8(Type type) { return type >= Type::float8_e4m3; }

inline int size_of(Type type) {
  return with_operand_type(type,
                           [](auto tag) { return int(sizeof(typename decltype(tag)::type)); });
}

inline Kind kind(Type type) {
  return with_operand_type(type, [](auto tag) { return kind_of<typename decltype(tag)::type>; });
}

inline bool is_plain(const Encoding& encoding) {
  return !(encoding.swapped || encoding.conjugated || encoding.negated);
}

}  // namespace TILEWISE_ISA
}  // namespace tilewise
