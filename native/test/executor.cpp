#include <algorithm>

#include "executor/executor.h"
#include "test/checks.h"

namespace tilewise::test {
namespace {

using namespace executor;

// y += alpha * x for dense float32, as cpu/update.py plans it.
Recipe plan_update(Tape& tape) {
  Recipe recipe;
  const auto fixed = [&](std::initializer_list<int64_t> numbers) {
    for (int64_t number : numbers) recipe.numbers.push_back({number});
  };
  const auto blank = [&](Register source) {
    recipe.blanks.push_back({int32_t(recipe.numbers.size()), source});
    recipe.numbers.push_back(tape.value(source));
  };
  constexpr int64_t kFloat = int64_t(Type::float32), kRun = 1024;
  constexpr Register kSize = 0;
  const Register run = tape.constant({kRun});
  const Register padded = *tape.operation(Op::add, kSize, tape.constant({kRun - 1}));
  const Register is_long = *tape.operation(Op::less, run, kSize);
  tape.pin(is_long);

  fixed({0, 0, kFloat, kHost, false, true, true, 1, int64_t(Role::a), 0, true});  // The job.
  fixed({int64_t(PlanKind::update), int64_t(Isa::portable), kFloat});
  for (int operand = 0; operand < 2; ++operand) fixed({kFloat, false, false, false, 4, true});
  blank(kSize), fixed({4, 4, 0, 0, 0, 0}), blank(*tape.operation(Op::minimum, kSize, run));
  fixed({tape.value(is_long).bits});
  if (tape.value(is_long).bits) {
    blank(*tape.operation(Op::floor_divide, padded, run));
    fixed({4 * kRun, 4 * kRun, 0, 0, 0, kRun});
  }
  fixed({2, 2, false});  // Runs in a task, and threads.
  return recipe;
}

}  // namespace

bool executor_passes() {
  constexpr int64_t kSizes = 5000;
  Executor executor;
  int failures = 0, plannings = 0;
  for (int64_t size = 2; size < kSizes; ++size) {
    std::vector<float> x(size, 2), y(size + 1, 1);
    Array array;
    array.layout.encoding = {Type::float32};
    array.layout.axes.push_back({size, 4});
    Key key(1, {});
    key.add(&array);
    std::shared_ptr<const Job> job = executor.find(key);
    if (!job) {
      Tape tape({{size}, {4}});
      Recipe recipe = plan_update(tape);
      job = executor.learn(key, tape, std::move(recipe), executor.era()), ++plannings;
    }
    Arguments arguments;
    arguments[Role::a] = reinterpret_cast<char*>(x.data());
    arguments[Role::c] = reinterpret_cast<char*>(y.data());
    arguments.alpha.number.re = 3;
    job->plan->run(arguments);
    failures += std::count(y.begin(), y.end(), 7) != size || y.back() != 1;
  }
  return failures == 0 && plannings == 2;
}

}  // namespace tilewise::test
