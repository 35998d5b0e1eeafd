// The trials of trial.h, on each way to multiply plain arrays.
#include <algorithm>
#include <cmath>

#include "gemm/vector.h"
#include "test/checks.h"
#include "test/dice.h"
#include "test/reference.h"
#include "test/trial.h"

namespace tilewise::test {
namespace {

using namespace gemm;

template <class AnyPlan>
bool agrees(Trial& trial, const AnyPlan& plan) {
  Array expected = trial.c;
  char* b = trial.plan.schedule.symmetric ? trial.a.data() : trial.b.data();
  const auto into = [&](Array& c) {
    return Arguments{trial.a.data(), b,       c.data(),         trial.alpha,
                     trial.beta,     nullptr, trial.bias.data()};
  };
  multiply_by_reference(trial.plan.problem, into(expected));
  multiply(plan, into(trial.c));
  return trial.c.memory == expected.memory;
}

// A kernel gives a trial its types.
Trial trial_like(const char* kernel, Isa isa, uint64_t seed, Shape shape) {
  return make_trial(isa, find_kernel(Isa::portable, kernel, Form::outer), seed, shape);
}

Trial vector_trial(Isa isa, uint64_t seed) {
  return trial_like(seed % 2 ? "unfused float32" : "unfused float64", isa, seed, Shape::vector);
}

VectorPlan plan_vector(Isa isa, const Problem& p, Form form, Dice& dice) {
  const bool dot = form == Form::dot;
  const auto holds = [&](const Matrix& x, Type type) {
    return x.encoding.type == type && is_plain(x.encoding);
  };
  VectorSchedule s{};
  s.form = form;
  const bool bytes = p.b.encoding.type == Type::int8 && p.accumulator == Type::float32;
  s.element = bytes ? Type::int8 : p.accumulator;
  const bool dense_and_real =
      kind(p.accumulator) == Kind::real && p.a.column_stride == size_of(p.accumulator);
  s.packs_vector = !holds(p.a, p.accumulator) || (dot && !dense_and_real) || dice.one_in(4);
  s.packs_matrix = !holds(p.b, s.element) || dice.one_in(4) ||
                   (dot ? p.b.row_stride : p.b.column_stride) != size_of(s.element);
  s.task_columns = dice.part_of(p.n), s.task_depth = dice.part_of(p.k);
  s.task_items = s.task_depth < p.k ? 1 : dice.between(1, 3);
  s.block_columns = dice.part_of(s.task_columns), s.block_depth = dice.part_of(s.task_depth);
  s.threads = dice.threads();
  return {p, s, vector_kernel(isa, s.element, form), &packing_of(isa)};
}

// Ones times a matrix of tenths. The error of a plain sum would be hundreds of times the bound.
template <class Real, class Planner>
bool stays_accurate(Type type, const Planner& plan) {
  constexpr int64_t kDepth = 1 << 14, kColumns = 3, kSize = sizeof(Real);
  const Real tenth = Real(0.1), exact = kDepth * tenth;
  std::vector<Real> a(kDepth, 1), b(kDepth * kColumns, tenth), c(kColumns);
  Problem p{};
  p.m = 1, p.n = kColumns, p.k = kDepth, p.accumulator = type;
  p.a = p.c = {{type}, 0, kSize}, p.b = {{type}, kColumns * kSize, kSize};
  const auto bytes = [](std::vector<Real>& x) { return reinterpret_cast<char*>(x.data()); };
  multiply(plan(p), Arguments{bytes(a), bytes(b), bytes(c), {}, {}});
  return std::all_of(c.begin(), c.end(), [=](Real sum) {
    return std::abs(sum - exact) <= 2 * std::numeric_limits<Real>::epsilon() * exact;
  });
}

// Whole numbers cannot show that, so the first seeds also get a case of it.
template <class Planner>
bool compensated_passes(Isa isa, uint64_t seed, const Planner& plan) {
  if (seed < 4 && !(stays_accurate<float>(Type::float32, plan) &&
                    stays_accurate<double>(Type::float64, plan))) {
    return false;
  }
  Trial trial = vector_trial(isa, seed);
  return agrees(trial, plan(trial.plan.problem));
}

}  // namespace

bool product_passes(Isa isa, const Kernel& kernel, uint64_t seed) {
  Trial trial = make_trial(isa, kernel, seed);
  return agrees(trial, trial.plan);
}

bool rung_passes(Isa isa, ladder::Loop loop, uint64_t seed) {
  Dice dice(~seed);
  const auto plan = [&](const Problem& problem) {
    return ladder::Plan{problem, loop, dice.between(1, 20), isa, dice.threads()};
  };
  if (loop == ladder::Loop::compensated) return compensated_passes(isa, seed, plan);
  const char* kernel = dice.one_of({"float32", "float64", "int32", "int64", "any bit"});
  Trial trial = trial_like(kernel, isa, seed, Shape::any);
  return agrees(trial, plan(trial.plan.problem));
}

bool vector_product_passes(Isa isa, Form form, uint64_t seed) {
  Dice dice(~seed);
  return compensated_passes(isa, seed,
                            [&](const Problem& p) { return plan_vector(isa, p, form, dice); });
}

}  // namespace tilewise::test
