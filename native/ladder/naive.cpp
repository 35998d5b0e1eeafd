// Three loops: each sum walks along a row of a and down a column of b.
//
// A step down the column fetches a whole cache line for one value, and every multiply-add waits for
// the one before it.
#include "core/parallel.h"
#include "gemm/runs.h"
#include "gemm/scalar.h"
#include "gpu/kernels/reduce/sums.cuh"
#include "ladder/ladder.h"

namespace tilewise::ladder {
inline namespace TILEWISE_ISA {
namespace {

constexpr int64_t kStepsBetweenInterrupts = 1 << 16;

// An operand's elements, as values of type T.
template <class T>
class Elements {
 public:
  Elements(const Region& x, Type type)
      : x_(x), reader_(x.encoding, size_of(x.encoding.type), type) {}

  T operator()(int64_t row, int64_t column) const {
    char buffer[sizeof(T)];
    return load<T>(
        reader_.view(x_.data + row * x_.row_stride + column * x_.column_stride, 1, buffer));
  }

 private:
  const Region x_;
  const gemm::RunReader reader_;
};

template <class T>
struct PlainSum {
  T sum{};

  void add(T x, T y) { sum = gemm::multiply_add(x, y, sum); }
  T value() const { return sum; }
};

// For a matrix times a vector, whose error may not grow with k.
template <class T>
struct CompensatedSum {
  reduce::Compensated sum{};

  void add(T x, T y) { reduce::add(sum, double(x) * double(y)); }
  T value() const { return T(reduce::total(sum, false)); }
};

template <class Real>
struct CompensatedSum<Complex<Real>> {
  CompensatedSum<Real> re, im;

  void add(Complex<Real> x, Complex<Real> y) {
    re.add(x.re, y.re), re.add(-x.im, y.im), im.add(x.re, y.im), im.add(x.im, y.re);
  }
  Complex<Real> value() const { return {re.value(), im.value()}; }
};

template <class T, class Sum>
void multiply_naively(const Tile& tile) {
  const Elements<T> a(tile.a, tile.type), b(tile.b, tile.type);
  for (int64_t i = 0; i < tile.a.rows; ++i) {
    for (int64_t j = 0; j < tile.b.columns; ++j) {
      Sum sum;
      for (int64_t k = 0; k < tile.a.columns; ++k) {
        sum.add(a(i, k), b(k, j));
        if ((k + 1) % kStepsBetweenInterrupts == 0) check_interrupt();
      }
      store(tile.sums + (i * tile.b.columns + j) * sizeof(T), sum.value());
    }
    check_interrupt();
  }
}

}  // namespace

void naive(const Tile& tile, bool compensated) {
  gemm::with_accumulator(tile.type, [&](auto tag) {
    using T = typename decltype(tag)::type;
    if constexpr (!std::is_integral_v<T>) {
      if (compensated) return multiply_naively<T, CompensatedSum<T>>(tile);
    }
    multiply_naively<T, PlainSum<T>>(tile);
  });
}

}  // namespace TILEWISE_ISA
}  // namespace tilewise::ladder
