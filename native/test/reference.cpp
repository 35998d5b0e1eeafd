#include "core/load.h"
#include "gemm/problem.h"

namespace tilewise::gemm {
namespace {

template <class T>
T step(T x, T y, T sum) {
  if constexpr (is_complex<T>) {
    return {std::fma(-x.im, y.im, std::fma(x.re, y.re, sum.re)),
            std::fma(x.im, y.re, std::fma(x.re, y.im, sum.im))};
  } else if constexpr (std::is_floating_point_v<T>) {
    return std::fma(x, y, sum);
  } else {
    return x * y + sum;
  }
}

template <class T>
T element(const Matrix& matrix, const char* data, int64_t row, int64_t column) {
  const char* address = data + row * matrix.row_stride + column * matrix.column_stride;
  return with_type(matrix.encoding.type, [&](auto tag) {
    using Stored = typename decltype(tag)::type;
    if constexpr (kind_of<Stored> <= kind_of<T>) {
      return convert<T>(load<Stored>(address, matrix.encoding));
    }
    return T{};
  });
}

template <class T>
T scalar(const Scalar& value) {
  if constexpr (is_complex<T>) {
    return convert<T>(value.number);
  } else {
    return std::is_integral_v<T> ? T(value.integer) : T(value.number.re);
  }
}

template <class T>
T result_at(const Problem& p, const Arguments& x, int64_t i, int64_t j) {
  T sum{};
  for (int64_t k = 0; k < p.k; ++k) {
    sum = step(element<T>(p.a, x.a, i, k), element<T>(p.b, x.b, k, j), sum);
  }
  if (p.scaled) {
    T addend{};
    if (p.reads_c) {
      const T beta = scalar<T>(x.beta), old = element<T>(p.c, x.c, i, j);
      if constexpr (is_complex<T>) {
        addend = step(beta, old, addend);
      } else {
        addend = beta * old;
      }
    }
    sum = step(scalar<T>(x.alpha), sum, addend);
  }
  return canonical(sum);
}

template <class T>
void multiply(const Problem& p, Arguments x, size_t axis) {
  if (axis < p.batch.size()) {
    const BatchAxis& loop = p.batch[axis];
    for (int64_t index = 0; index < loop.size; ++index) {
      multiply<T>(p, x, axis + 1);
      x.a += loop.a_stride, x.b += loop.b_stride, x.c += loop.c_stride;
    }
    return;
  }
  with_type(p.c.encoding.type, [&](auto tag) {
    using Result = typename decltype(tag)::type;
    if constexpr (kind_of<Result> >= kind_of<T> || std::is_integral_v<T>) {
      for (int64_t i = 0; i < p.m; ++i) {
        for (int64_t j = 0; j < p.n; ++j) {
          char* address = x.c + i * p.c.row_stride + j * p.c.column_stride;
          store(address, convert<Result>(result_at<T>(p, x, i, j)));
        }
      }
    }
  });
}

}  // namespace

void multiply_by_reference(const Problem& problem, const Arguments& arguments) {
  with_type(problem.accumulator, [&](auto tag) {
    using T = typename decltype(tag)::type;
    using Sum = std::conditional_t<kind_of<T> <= Kind::integer, uint64_t, T>;
    if constexpr (!is_half<T>) multiply<Sum>(problem, arguments, 0);
  });
}

}  // namespace tilewise::gemm
