// What `tilewise.blas` and the C library do alike. blas/planning.py has their planner.
#pragma once

#include <optional>

#include "executor/memory.h"
#include "executor/plan.h"
#include "executor/runtime.h"

namespace tilewise::executor {

// What a plan may know of a scalar. The values are those of `Factor` in Python.
inline int64_t factor_of(const Scalar& x, bool is_on_device) {
  const bool is_zero = !x.integer && !x.number.re && !x.number.im;
  const bool is_one = x.integer == 1 || (x.number.re == 1 && x.number.im == 0);
  return is_on_device ? 2 : is_zero ? 0 : is_one ? 1 : 2;
}

// Each call takes its workspace from the pool, in the order of its stream. So none is ever in use
// on two streams or freed under queued work, and a captured graph gets one of its own. Returns
// false if it leaves the work to a leaner plan.
inline bool run_with_pooled_workspace(const Plan& plan, Arguments& arguments) {
  std::optional<Allocation> workspace;
  try {
    if (plan.workspace) {
      arguments[Role::workspace] =
          workspace.emplace(plan.workspace, plan.device, arguments.stream).address();
    }
  } catch (const DeviceMemoryError&) {
    if (plan.has_leaner) return false;
    throw DeviceMemoryError(no_room_for_workspace(plan));
  }
  plan.run(arguments);
  return true;
}

}  // namespace tilewise::executor
