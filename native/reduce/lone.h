// Sums of one product, as in "ij,ij->ij". Each goes straight to the result, with the bits that
// rows.h would give it.
#pragma once

#include "core/scratch.h"
#include "reduce/driver.h"
#include "reduce/terms.h"

namespace tilewise::reduce::TILEWISE_ISA {

template <class T, class Real>
[[gnu::flatten]] void multiply_runs(const char* x, const char* y, double sign, int64_t count,
                                    char* result) {
  const Terms<T, Term::product> terms(x, y, sign);
  constexpr int kParts = terms.kParts;
  Real* const parts = reinterpret_cast<Real*>(result);
  TILEWISE_INDEPENDENT
  for (int64_t i = 0; i < count; ++i) {
    for (int part = 0; part < kParts; ++part) {
      parts[i * kParts + part] = canonical(Real(0.0 + terms(i, part)));  // A sum of zeros is +0.
    }
  }
}

using MultiplyRuns = void (*)(const char* x, const char* y, double sign, int64_t count,
                              char* result);

// Whether a tile is a dense run of such sums.
inline bool has_lone_products(const Plan& plan) {
  if (plan.term != Term::product || plan.partial || plan.merges) return false;
  if (count(plan.rows) != 1 || plan.fold.axis.size != 1 || plan.groups.piece != 1) return false;
  return plan.columns.axis.step.result == size_of(plan.result);
}

// Null unless the result has the type that the operands are read as.
inline MultiplyRuns find_lone_products_kernel(const Plan& plan, Type type) {
  if (type != plan.result) return nullptr;
  if (type == Type::float32) return multiply_runs<float, float>;
  if (type == Type::float64) return multiply_runs<double, double>;
  if (type == Type::complex64) return multiply_runs<Complex<float>, float>;
  return type == Type::complex128 ? multiply_runs<Complex<double>, double> : nullptr;
}

inline void multiply_lone(MultiplyRuns kernel, const Plan& plan, const Arrays& arrays,
                          int threads) {
  const Source x(unconjugated(plan), plan.result, arrays.x), y(plan.y, plan.result, arrays.y);
  const int64_t row_bytes = round_up(plan.columns.piece * size_of(plan.result), kLineBytes);
  parallel_for(threads, count_tasks(plan), [&](int64_t task) {
    const Scratch buffers(2 * row_bytes);
    for_each_tile(plan, task, [&](const Tile& tile) {
      kernel(x.row(tile.place.x, tile.columns, buffers.data()),
             y.row(tile.place.y, tile.columns, buffers.data() + row_bytes), conjugation_sign(plan),
             tile.columns, arrays.result + tile.place.result);
    });
  });
}

}  // namespace tilewise::reduce::TILEWISE_ISA
