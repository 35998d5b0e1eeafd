// Grouped products. A group's size is known only when the plan runs, so there is a plan for each of
// a few sizes, and the tasks of all groups are shared out together.
#pragma once

#include "gemm/plan.h"

namespace tilewise::gemm {

// The axis that the groups share out.
enum class Cut { rows = 1, columns, k };

// For groups of up to `size`. Its problem is the whole product, whose batch is the groups. Its
// schedule has the largest task, which takes all of K.
struct Tier {
  int64_t size;
  Cut cut;       // In the plan's problem.
  bool swapped;  // The plan is for cᵀ = bᵀ @ aᵀ.
  Plan plan;
};

struct GroupedPlan {
  std::vector<Tier> tiers;  // Smallest first. The last takes all that the others do not.
  Type end_type;
  int64_t end_stride;
  int threads;
};

// Throws std::invalid_argument for a bad end, before anything is written.
void multiply(const GroupedPlan& plan, const Arguments& arguments, const char* ends);

}  // namespace tilewise::gemm
