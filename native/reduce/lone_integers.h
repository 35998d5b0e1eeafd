// As lone.h, for integers or bools of one type. They are read in place, whatever their strides,
// and are multiplied in lanes no wider than the result needs.
#pragma once

#include <algorithm>
#include <utility>

#include "reduce/driver.h"
#include "reduce/terms.h"

namespace tilewise::reduce::TILEWISE_ISA {

template <class T, class Result>
[[gnu::flatten]] void multiply_integers(const char* x, int64_t x_stride, const char* y,
                                        int64_t y_stride, int64_t count, char* __restrict result) {
  const auto each = [&](int64_t x_step, auto factor) {
    for (int64_t i = 0; i < count; ++i) {
      const T a = load<T>(x + i * x_step), b = factor(i);
      if constexpr (std::is_same_v<T, Bool>) {
        store(result + i * sizeof(Result), Result(std::min(a.byte, b.byte) != 0));
      } else {
        store(result + i * sizeof(Result), Result(term<Term::product>(a, b, 0, 1)));
      }
    }
  };
  if (x_stride == 0) std::swap(x, y), std::swap(x_stride, y_stride);
  if (x_stride == sizeof(T) && y_stride == 0) {
    each(sizeof(T), [repeated = load<T>(y)](int64_t) { return repeated; });
  } else if (x_stride == sizeof(T) && y_stride == sizeof(T)) {
    each(sizeof(T), [=](int64_t i) { return load<T>(y + i * sizeof(T)); });
  } else {
    each(x_stride, [=](int64_t i) { return load<T>(y + i * y_stride); });
  }
}

using MultiplyIntegers = decltype(&multiply_integers<uint64_t, uint64_t>);

// For a plan with lone products. Null unless the result has integers as wide as the operands, or
// of 64 bits.
inline MultiplyIntegers find_lone_integers_kernel(const Plan& plan) {
  const Type type = plan.x.encoding.type;
  if (plan.method != Method::integer || plan.y.encoding.type != type) return nullptr;
  if (!is_plain(plan.x.encoding) || !is_plain(plan.y.encoding)) return nullptr;
  if (kind(type) > Kind::integer || (plan.result == Type::boolean && type != Type::boolean))
    return nullptr;
  if (kind(plan.result) > Kind::integer) return nullptr;  // Those need converting.
  return with_type(type, [&](auto tag) -> MultiplyIntegers {
    using T = typename decltype(tag)::type;
    if constexpr (kind_of<T> <= Kind::integer) {
      const int size = size_of(plan.result);
      if constexpr (std::is_same_v<T, Bool>) {
        if (size == 1) return multiply_integers<Bool, uint8_t>;
      } else {
        using Bits = std::make_unsigned_t<T>;  // Signs do not change the bits that are kept.
        if (size == sizeof(T)) return multiply_integers<Bits, Bits>;
      }
      if constexpr (sizeof(T) < 8) {
        if (size == 8) return multiply_integers<T, uint64_t>;
      }
    }
    return nullptr;
  });
}

inline void multiply_lone(MultiplyIntegers kernel, const Plan& plan, const Arrays& arrays,
                          int threads) {
  parallel_for(threads, count_tasks(plan), [&](int64_t task) {
    for_each_tile(plan, task, [&](const Tile& tile) {
      kernel(arrays.x + tile.place.x, plan.x.lane_stride, arrays.y + tile.place.y,
             plan.y.lane_stride, tile.columns, arrays.result + tile.place.result);
    });
  });
}

}  // namespace tilewise::reduce::TILEWISE_ISA
