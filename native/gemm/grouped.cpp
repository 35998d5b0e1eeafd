#include "gemm/grouped.h"

#include <algorithm>
#include <stdexcept>
#include <string>

#include "core/load.h"
#include "core/parallel.h"
#include "gemm/nest.h"

namespace tilewise::gemm {
namespace {

// Work counts multiply-adds. To move an element takes about as long as this many.
constexpr double kMove = 8;
constexpr double kWorkWorthATask = 1 << 19;
constexpr int kTasksForEachThread = 4;
constexpr int64_t kColumnUnit = 64;

// One group's product, or the zeros after the last one.
struct Group {
  const Tier* tier;
  int64_t index;  // Negative for those zeros.
  int64_t start, rows, columns, depth;
  int64_t task_rows = 0, task_columns = 0, first_task = 0;

  double work() const {
    return double(rows) * columns * (depth + kMove) + kMove * depth * (rows + columns);
  }
  int64_t tasks() const { return ceil_div(rows, task_rows) * ceil_div(columns, task_columns); }
};

int64_t extent_of(const Tier& tier) {
  const Problem& problem = tier.plan.problem;
  return tier.cut == Cut::rows ? problem.m : tier.cut == Cut::k ? problem.k : problem.n;
}

Group make_group(const GroupedPlan& plan, int64_t index, int64_t start, int64_t size) {
  const Tier* tier = plan.tiers.data();
  while (tier != &plan.tiers.back() && (size > tier->size || index < 0)) ++tier;
  const Problem& problem = tier->plan.problem;
  Group group{tier, index, start, problem.m, problem.n, index < 0 ? 0 : problem.k};
  (tier->cut == Cut::rows ? group.rows : tier->cut == Cut::k ? group.depth : group.columns) = size;
  return group;
}

[[noreturn]] void refuse(int64_t index, int64_t end, int64_t before, int64_t extent) {
  using std::to_string;
  const std::string entry = "ends[" + to_string(index) + "] = " + to_string(end);
  if (end < 0 || end > extent) {
    throw std::invalid_argument(entry + " lies outside 0 to " + to_string(extent));
  }
  throw std::invalid_argument(entry + " is less than the end before it, " + to_string(before));
}

// Those that have a result.
std::vector<Group> read_groups(const GroupedPlan& plan, const char* ends) {
  const Tier& any = plan.tiers.front();
  const int64_t extent = extent_of(any), count = any.plan.problem.batch[0].size;
  std::vector<Group> groups;
  int64_t start = 0;
  for (int64_t index = 0; index < count; ++index, ends += plan.end_stride) {
    const int64_t end = plan.end_type == Type::int32 ? load<int32_t>(ends) : load<int64_t>(ends);
    if (end < start || end > extent) refuse(index, end, start, extent);
    if (end > start || any.cut == Cut::k)
      groups.push_back(make_group(plan, index, start, end - start));
    start = end;
  }
  if (start < extent && any.cut != Cut::k) {
    groups.push_back(make_group(plan, -1, start, extent - start));
  }
  return groups;
}

// Into even tasks that the schedule allows, and at least `pieces` of them if it can.
void cut(Group& group, int64_t pieces) {
  const Plan& plan = group.tier->plan;
  int64_t down = ceil_div(group.rows, plan.schedule.task_rows);
  int64_t across = ceil_div(group.columns, plan.schedule.task_columns);
  while (down * across < pieces) {
    ++(group.rows / down > group.columns / across ? down : across);
  }
  const int64_t rows = round_up(ceil_div(group.rows, down), plan.kernel.rows);
  const int64_t columns = round_up(ceil_div(group.columns, across), kColumnUnit);
  group.task_rows = std::min(rows, plan.schedule.task_rows);
  group.task_columns = std::min(columns, plan.schedule.task_columns);
}

void run_task(const Group& group, int64_t index, const Arguments& given) {
  const Plan& plan = group.tier->plan;
  const Arguments arguments = group.tier->swapped ? swapped(given) : given;
  const int64_t across = ceil_div(group.columns, group.task_columns);
  const int64_t row = index / across * group.task_rows,
                column = index % across * group.task_columns;
  const auto start = [&](Cut cut) { return group.tier->cut == cut ? group.start : 0; };
  Task task =
      part_of(whole_item(plan.problem, arguments, std::max<int64_t>(group.index, 0)),
              start(Cut::rows) + row, std::min(group.task_rows, group.rows - row),
              start(Cut::columns) + column, std::min(group.task_columns, group.columns - column),
              start(Cut::k), group.depth);
  Finish finish = finish_for(plan, arguments);
  if (group.index < 0) task.bias = {}, finish.epilogue = {};
  if (plan.weights.columns) return multiply_panels(plan, finish, task);
  Nest(plan, finish, plan.schedule.direct).run(task);
}

}  // namespace

void multiply(const GroupedPlan& plan, const Arguments& arguments, const char* ends) {
  std::vector<Group> groups = read_groups(plan, ends);
  // The small ones come last, and fill the gaps.
  std::sort(groups.begin(), groups.end(),
            [](const Group& x, const Group& y) { return x.work() > y.work(); });
  double work = 0;
  for (const Group& group : groups) work += group.work();
  const int threads = work < 2 * kWorkWorthATask ? 1 : plan.threads;
  const double share = std::max(work / (kTasksForEachThread * threads), kWorkWorthATask);
  int64_t tasks = 0;
  for (Group& group : groups) {
    cut(group, threads == 1 ? 1 : int64_t(group.work() / share + 0.5));
    group.first_task = tasks, tasks += group.tasks();
  }
  parallel_for(threads, tasks, [&](int64_t task) {
    const auto has_begun = [=](const Group& group) { return group.first_task <= task; };
    const Group& group = std::partition_point(groups.begin(), groups.end(), has_begun)[-1];
    run_task(group, task - group.first_task, arguments);
  });
}

}  // namespace tilewise::gemm
