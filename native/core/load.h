// Reading and writing single elements at any address.
#pragma once

#include <cstring>

#include "core/convert.h"

namespace tilewise {
inline namespace TILEWISE_ISA {

template <class T>
inline T load(const void* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

template <class T>
inline void store(void* address, T value) {
  std::memcpy(address, &value, sizeof value);
}

template <class T>
inline T swap_bytes(T x) {
  if constexpr (sizeof(T) == 2) return bit_cast<T>(__builtin_bswap16(bit_cast<uint16_t>(x)));
  if constexpr (sizeof(T) == 4) return bit_cast<T>(__builtin_bswap32(bit_cast<uint32_t>(x)));
  if constexpr (sizeof(T) == 8) return bit_cast<T>(__builtin_bswap64(bit_cast<uint64_t>(x)));
  return x;
}

// The value of an element whose stored type is T.
template <class T>
inline T load(const char* address, const Encoding& encoding) {
  if constexpr (is_complex<T>) {
    using Real = decltype(T::re);
    const Real im = load<Real>(address + sizeof(Real), encoding);
    return {load<Real>(address, encoding), encoding.conjugated ? -im : im};
  } else {
    T value = load<T>(address);
    if (encoding.swapped) value = swap_bytes(value);
    if constexpr (is_half<T> || is_float8<T>) value.bits ^= encoding.negated << (8 * sizeof(T) - 1);
    if constexpr (std::is_floating_point_v<T>) value = encoding.negated ? -value : value;
    return value;
  }
}

}  // namespace TILEWISE_ISA
}  // namespace tilewise
