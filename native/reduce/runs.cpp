#include "reduce/runs.h"

#include <algorithm>

#include "core/load.h"

namespace tilewise::reduce::TILEWISE_ISA {
namespace {

template <class From, class To>
void read(const char* __restrict run, int64_t stride, int64_t count, const Encoding& encoding,
          void* __restrict untyped) {
  To* buffer = static_cast<To*>(untyped);
  if (stride == 0 && count > 0) {
    std::fill_n(buffer, count, convert<To>(load<From>(run, encoding)));
  } else if (!is_plain(encoding)) {
    for (int64_t i = 0; i < count; ++i) {
      buffer[i] = convert<To>(load<From>(run + i * stride, encoding));
    }
  } else if (stride == sizeof(From)) {
    for (int64_t i = 0; i < count; ++i) {
      buffer[i] = convert<To>(load<From>(run + i * sizeof(From)));
    }
  } else {
    for (int64_t i = 0; i < count; ++i) buffer[i] = convert<To>(load<From>(run + i * stride));
  }
}

template <class From, class To>
void write(const void* __restrict untyped, int64_t count, char* __restrict run, int64_t stride) {
  const auto value = [buffer = static_cast<const From*>(untyped)](int64_t i) {
    if constexpr (std::is_floating_point_v<To>) {
      return canonical(To(buffer[i]));  // This order is the one that vectorises.
    } else {
      return convert<To>(canonical(buffer[i]));
    }
  };
  if (stride == sizeof(To)) {
    for (int64_t i = 0; i < count; ++i) reinterpret_cast<To*>(run)[i] = value(i);
  } else {
    for (int64_t i = 0; i < count; ++i) store(run + i * stride, value(i));
  }
}

template <class T>
constexpr bool is_buffer_type =
    std::is_same_v<T, uint64_t> || std::is_floating_point_v<T> || is_complex<T>;

// Calls visit(Tag<A>{}, Tag<B>{}) for the types that `a` and `b` name.
template <class Visitor>
auto with_types(Type a, Type b, Visitor visit) {
  return with_operand_type(a, [&](auto first) {
    return with_type(b, [&](auto second) { return visit(first, second); });
  });
}

}  // namespace

Reader find_reader(Type array, Type buffer) {
  return with_types(array, buffer, [](auto from, auto to) -> Reader {
    using From = typename decltype(from)::type;
    using To = typename decltype(to)::type;
    if constexpr (is_buffer_type<To> && kind_of<From> <= kind_of<To>) return read<From, To>;
    return nullptr;
  });
}

Writer find_writer(Type buffer, Type array) {
  return with_types(buffer, array, [](auto from, auto to) -> Writer {
    using From = typename decltype(from)::type;
    using To = typename decltype(to)::type;
    constexpr bool integers = std::is_integral_v<From>;
    if constexpr (is_buffer_type<From> &&
                  (integers ? kind_of<To> <= Kind::integer : kind_of<From> <= kind_of<To>)) {
      return write<From, To>;
    }
    return nullptr;
  });
}

}  // namespace tilewise::reduce::TILEWISE_ISA
