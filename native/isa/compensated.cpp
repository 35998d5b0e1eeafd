// The kernels of a vector times a matrix, for any width of vector register.
//
// Terms are multiplied and added in pairs, in float64, and each pair goes into a total. That is all
// that float32 needs. For float64, a total also keeps what its additions lose, so a term meets
// three roundings: two in its pair, and one when the total becomes a result.
//
// What does not fill a vector takes vectors of half the width, and so on down to single numbers.
#include <utility>

#include "gemm/vector.h"
#include "isa/arithmetic.h"

#if defined(__AVX2__)
#include <immintrin.h>
#endif

namespace tilewise::gemm {
inline namespace TILEWISE_ISA {
namespace {

#if defined(__AVX512F__)
constexpr int kMostLanes = 8;
#elif defined(__AVX2__)
constexpr int kMostLanes = 4;
#else
constexpr int kMostLanes = 2;
#endif

template <int kLanes>
using Doubles = std::conditional_t<kLanes == 1, double, VectorOf<double, 8 * kLanes>>;

// Compilers make one instruction of a vector that is spelt out lane by lane.
template <class Lane, int... kIndex>
[[gnu::always_inline]] inline auto from_lanes(Lane lane, std::integer_sequence<int, kIndex...>) {
  return Doubles<sizeof...(kIndex)>{double(lane(kIndex))...};
}

template <int kLanes, class Lane>
[[gnu::always_inline]] inline Doubles<kLanes> from_lanes(Lane lane) {
  return from_lanes(lane, std::make_integer_sequence<int, kLanes>{});
}

template <class T, int kLanes>
[[gnu::always_inline]] inline Doubles<kLanes> widened(const char* address) {
  if constexpr (std::is_same_v<T, double>) return load<Doubles<kLanes>>(address);
#if defined(__AVX2__)
  // Bytes are the exception: GCC would convert them one by one.
  if constexpr (std::is_same_v<T, int8_t> && kLanes == 4) {
    return _mm256_cvtepi32_pd(_mm_cvtepi8_epi32(_mm_cvtsi32_si128(load<int32_t>(address))));
  } else if constexpr (std::is_same_v<T, int8_t> && kLanes == 8) {
    const auto integers =
        VectorOf<int32_t, 32>(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(load<int64_t>(address))));
    return from_lanes<kLanes>([&](int i) { return integers[i]; });
  }
#endif
  return from_lanes<kLanes>([&](int i) { return load<T>(address + i * sizeof(T)); });
}

// A pair rounds twice whether or not this is fused.
template <class V>
[[gnu::always_inline]] inline V product_plus(V a, V b, V c) {
#if defined(__FP_FAST_FMA)
  if constexpr (sizeof(V) > sizeof(double)) {
    return from_lanes<sizeof(V) / sizeof(double)>(
        [&](int i) { return std::fma(a[i], b[i], c[i]); });
  }
#endif
  return a * b + c;
}

template <bool kKeepsLost, int kLanes>
struct Total {
  using Vector = Doubles<kLanes>;
  Vector sum{}, lost{};

  void add(Vector term) {
    if constexpr (kKeepsLost) return add_exactly(sum, lost, term);
    sum += term;
  }

  void add(Total other) {
    add(other.sum);
    if constexpr (kKeepsLost) lost += other.lost;
  }

  auto halves_added() const {
    const auto half = [&](int first) {
      return Total<kKeepsLost, kLanes / 2>{
          from_lanes<kLanes / 2>([&](int i) { return sum[first + i]; }),
          from_lanes<kLanes / 2>([&](int i) { return lost[first + i]; })};
    };
    auto low = half(0);
    low.add(half(kLanes / 2));
    return low;
  }

  void add_to(const Terms& terms, int64_t column) const {
    Total all{load<Vector>(terms.sums + column)};
    if constexpr (kKeepsLost) all.lost = load<Vector>(terms.lost + column);
    all.add(*this);
    store(terms.sums + column, all.sum);
    if constexpr (kKeepsLost) store(terms.lost + column, all.lost);
  }
};

template <class Element>
class Compensated {
  static constexpr bool kDouble = std::is_same_v<Element, double>;
  using Real = std::conditional_t<kDouble, double, float>;
  template <int kLanes>
  using Sum = Total<kDouble, kLanes>;

  static constexpr int kSize = sizeof(Element);
  static constexpr int kBytesAhead = 512;

  // Lanes run along K, from step k on.
  template <int kColumns, int kLanes>
  [[gnu::always_inline]] static void dot_tile(const Terms& terms, int64_t column, int64_t k,
                                              Sum<kLanes> (&totals)[kColumns]) {
    const char* matrix = terms.matrix + column * terms.matrix_stride;
    const auto factor = [&](int64_t step) {
      return widened<Real, kLanes>(terms.vector + step * sizeof(Real));
    };
    const auto at = [&](int64_t step, int j) {
      return matrix + j * terms.matrix_stride + step * kSize;
    };
    for (; k + 2 * kLanes <= terms.steps; k += 2 * kLanes) {
      const auto first = factor(k), second = factor(k + kLanes);
      TILEWISE_UNROLL for (int j = 0; j < kColumns; ++j) {
        // The CPU's own prefetcher stops at each page.
        if (kLanes == kMostLanes) __builtin_prefetch(at(k, j) + kBytesAhead);
        totals[j].add(product_plus(second, widened<Element, kLanes>(at(k + kLanes, j)),
                                   first * widened<Element, kLanes>(at(k, j))));
      }
    }
    if constexpr (kLanes > 1) {
      Sum<kLanes / 2> narrower[kColumns];
      TILEWISE_UNROLL for (int j = 0; j < kColumns; ++j) narrower[j] = totals[j].halves_added();
      dot_tile<kColumns, kLanes / 2>(terms, column, k, narrower);
    } else {
      TILEWISE_UNROLL for (int j = 0; j < kColumns; ++j) {
        if (k < terms.steps) totals[j].add(factor(k) * widened<Element, 1>(at(k, j)));
        totals[j].add_to(terms, column + j);
      }
    }
  }

  template <int kColumns>
  static void dot_tiles(const Terms terms, int64_t column) {
    for (; column + kColumns <= terms.columns; column += kColumns) {
      Sum<kMostLanes> totals[kColumns];
      dot_tile<kColumns, kMostLanes>(terms, column, 0, totals);
    }
    if constexpr (kColumns > 1) {
      if (column < terms.columns) dot_tiles<kColumns / 2>(terms, column);
    }
  }

  // Lanes run along a row of the matrix.
  template <int kVectors, int kLanes>
  [[gnu::always_inline]] static void outer_tile(const Terms& terms, int64_t column) {
    const auto factor = [&](int64_t step) {
      // Subtracting zero broadcasts.
      return double(load<Real>(terms.vector + step * terms.vector_stride)) - Doubles<kLanes>{};
    };
    const auto at = [&](int64_t step, int v) {
      return terms.matrix + step * terms.matrix_stride + (column + v * kLanes) * kSize;
    };
    Sum<kLanes> totals[kVectors];
    int64_t k = 0;
    for (; k + 2 <= terms.steps; k += 2) {
      const auto first = factor(k), second = factor(k + 1);
      TILEWISE_UNROLL for (int v = 0; v < kVectors; ++v) {
        if (v * kLanes * kSize % 64 == 0) {
          __builtin_prefetch(at(k, v) + kBytesAhead);
          __builtin_prefetch(at(k + 1, v) + kBytesAhead);
        }
        totals[v].add(product_plus(second, widened<Element, kLanes>(at(k + 1, v)),
                                   first * widened<Element, kLanes>(at(k, v))));
      }
    }
    TILEWISE_UNROLL for (int v = 0; v < kVectors; ++v) {
      if (k < terms.steps) totals[v].add(factor(k) * widened<Element, kLanes>(at(k, v)));
      totals[v].add_to(terms, column + v * kLanes);
    }
  }

  template <int kVectors, int kLanes>
  static void outer_tiles(const Terms terms, int64_t column) {
    for (; column + kVectors * kLanes <= terms.columns; column += kVectors * kLanes) {
      outer_tile<kVectors, kLanes>(terms, column);
    }
    if (column == terms.columns) return;
    if constexpr (kVectors > 1) {
      outer_tiles<kVectors / 2, kLanes>(terms, column);
    } else if constexpr (kLanes > 1) {
      outer_tiles<1, kLanes / 2>(terms, column);
    }
  }

 public:
  static AddTerms kernel(Form form) {
    if (form == Form::dot) return [](const Terms& terms) { dot_tiles<4>(terms, 0); };
    return [](const Terms& terms) { outer_tiles<kDouble ? 4 : 8, kMostLanes>(terms, 0); };
  }
};

}  // namespace

AddTerms compensated_kernel(Type matrix, Form form) {
  if (matrix == Type::int8) return Compensated<int8_t>::kernel(form);
  const bool single = matrix == Type::float32 || matrix == Type::complex64;
  return single ? Compensated<float>::kernel(form) : Compensated<double>::kernel(form);
}

}  // namespace TILEWISE_ISA
}  // namespace tilewise::gemm
