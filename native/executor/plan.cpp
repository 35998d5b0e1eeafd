#include "executor/plan.h"

namespace tilewise::executor {
namespace {

struct Nothing : Plan {
  Nothing() { brief = true; }
  void run(const Arguments&) const override {}
};

}  // namespace

std::string no_room_for_workspace(const Plan& plan) {
  const int64_t mebibytes = (plan.workspace + (1 << 20) - 1) >> 20;
  return "cuda:" + std::to_string(plan.device) + " has no room for this call's workspace of " +
         std::to_string(mebibytes) + " MiB; free some memory, or make smaller calls";
}

std::unique_ptr<Plan> read_plan(Reader& reader) {
  // clang-format off
  switch (reader.as<PlanKind>()) {
    case PlanKind::nothing: return std::make_unique<Nothing>();
    case PlanKind::product: return read_product(reader);
    case PlanKind::vector: return read_vector_product(reader);
    case PlanKind::rung: return read_rung(reader);
    case PlanKind::reduction: return read_reduction(reader);
    case PlanKind::update: return read_update(reader);
    case PlanKind::launches: return read_launches(reader);
    case PlanKind::checked_tables: return read_checked_tables(reader);
    case PlanKind::conversion: return read_conversion(reader);
    case PlanKind::grouped: return read_grouped_product(reader);
    case PlanKind::modular: return read_modular_product(reader);
    case PlanKind::exact: return read_exact_product(reader);
    case PlanKind::wide_sums: return read_wide_sums_product(reader);
  }
  // clang-format on
  throw std::logic_error("a plan is of an unknown kind");
}

}  // namespace tilewise::executor
