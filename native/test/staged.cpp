// Products modulo q, and exact ones, against sums in 128 bits.
#include "gemm/staged.h"

#include <cmath>
#include <numeric>
#include <utility>

#include "test/checks.h"
#include "test/dice.h"

namespace tilewise::test {
namespace {

using namespace gemm;
using Wide = __int128;

template <class T>
char* bytes(std::vector<T>& values) {
  return reinterpret_cast<char*>(values.data());
}

// For dense arrays of one type. The planes are bytes or float32, and run along K.
StagedPlan make_plan(Isa isa, Type type, bool in_bytes, Dice& dice) {
  StagedPlan plan{};
  Problem &p = plan.problem, &tile = plan.tile.problem;
  const int64_t size = size_of(type);
  p.m = dice.between(1, 20), p.n = dice.between(1, 30), p.k = dice.between(1, 100);
  p.a = {{type}, p.k * size, size}, p.b = p.c = {{type}, p.n * size, size};
  plan.panel_rows = dice.part_of(p.m), plan.panel_columns = dice.part_of(p.n);
  plan.panel_depth = type == Type::float32 ? p.k : dice.part_of(p.k);
  plan.threads = dice.threads();

  const Type entry = in_bytes ? Type::int8 : Type::float32;
  const Type sum = in_bytes ? Type::int32 : Type::float64;
  const int64_t m = tile.m = dice.part_of(plan.panel_rows);
  const int64_t n = tile.n = dice.part_of(plan.panel_columns), k = tile.k = plan.panel_depth;
  tile.a = {{entry}, round_up(k * size_of(entry), 64), size_of(entry)};
  tile.b = {{entry}, size_of(entry), tile.a.row_stride};
  tile.c = {{sum}, round_up(n * size_of(sum), 64), size_of(sum)};
  tile.accumulator = in_bytes ? Type::uint32 : sum;
  plan.tile.schedule = {true, true, true, false, false, 1, m, n, k, k, n, m, m, 1};
  plan.tile.kernel = find_kernel(isa, in_bytes ? "int32" : "float64", Form::outer);
  plan.tile.packing = &packing_of(isa);
  return plan;
}

// For sums under 2^133.
Basis make_basis(uint64_t q, bool in_bytes) {
  std::vector<int64_t> moduli;
  for (int64_t p = in_bytes ? 256 : 1 << 22; moduli.size() < (in_bytes ? 19 : 7); --p) {
    const auto is_coprime = [=](int64_t other) { return std::gcd(p, other) == 1; };
    if (std::all_of(moduli.begin(), moduli.end(), is_coprime)) moduli.push_back(p);
  }
  const auto product_without = [&](int64_t left_out, uint64_t modulus) {
    Wide product = 1;
    for (int64_t p : moduli) product = product * (p == left_out ? 1 : p) % modulus;
    return uint64_t(product);
  };
  Basis basis{q, product_without(0, q), {}};
  for (int64_t p : moduli) {
    // Euclid's algorithm gives the inverse of the others' product.
    int64_t inverse = 1, before = 0;
    for (int64_t x = product_without(p, p), y = p; x != 1;) {
      before = std::exchange(inverse, before - y / x * inverse), y = std::exchange(x, y % x);
    }
    basis.moduli.push_back({p, (inverse + p) % p, product_without(p, q)});
  }
  return basis;
}

bool modular_passes(Isa isa, Dice& dice) {
  const bool in_bytes = dice.one_in(2);
  const StagedPlan plan = make_plan(isa, Type::int64, in_bytes, dice);
  const Problem& p = plan.problem;
  const uint64_t q = dice.between(2, INT64_MAX >> dice.between(0, 60));
  std::vector<int64_t> a(p.m * p.k), b(p.k * p.n), c(p.m * p.n, -1);
  for (auto* operand : {&a, &b}) {
    for (int64_t& x : *operand) x = dice.bits();
  }
  staged_kernels(isa).modular(plan, make_basis(q, in_bytes),
                              {bytes(a), bytes(b), bytes(c), {}, {}});
  for (int64_t at = 0; at < p.m * p.n; ++at) {
    Wide sum = 0;
    for (int64_t k = 0; k < p.k; ++k) {
      sum = (sum + Wide(a[at / p.n * p.k + k]) * b[k * p.n + at % p.n]) % Wide(q);
    }
    if (c[at] != (sum + q) % q) return false;
  }
  return true;
}

// The first term is huge and the last cancels it, so float64 sums lose what lies between.
bool exact_passes(Isa isa, Dice& dice) {
  const StagedPlan plan = make_plan(isa, Type::float32, false, dice);
  const Problem& p = plan.problem;
  std::vector<float> a(p.m * p.k), b(p.k * p.n), c(p.m * p.n, NAN);
  for (auto* operand : {&a, &b}) {
    for (float& x : *operand) x = dice.between(-100000, 100000);
  }
  for (int64_t i = 0; i < p.m; ++i) {
    if (dice.one_in(2)) a[i * p.k] = 0x1p70f, a[i * p.k + p.k - 1] = -0x1p70f;
  }
  for (int64_t j = 0; j < p.n; ++j) b[(p.k - 1) * p.n + j] = b[j];
  staged_kernels(isa).exact(plan, {bytes(a), bytes(b), bytes(c), {}, {}});
  for (int64_t at = 0; at < p.m * p.n; ++at) {
    Wide sum = 0;
    for (int64_t k = 0; k < p.k; ++k) {
      sum += Wide(a[at / p.n * p.k + k]) * Wide(b[k * p.n + at % p.n]);
    }
    if (c[at] != float(sum)) return false;
  }
  return true;
}

}  // namespace

bool staged_product_passes(Isa isa, Staged stage, uint64_t seed) {
  Dice dice(seed);
  return stage == Staged::modular ? modular_passes(isa, dice) : exact_passes(isa, dice);
}

}  // namespace tilewise::test
