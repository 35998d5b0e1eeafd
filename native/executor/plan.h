// A plan with all its sizes, ready to run on any addresses. core/plan.py has the other side.
#pragma once

#include <memory>
#include <stdexcept>
#include <string>

#include "executor/reader.h"
#include "gemm/codes.h"

namespace tilewise::executor {

// What an array is to a plan.
enum class Role { a, b, c, resumed, bias, a_scales, b_scales, ends, workspace };

struct Arguments {
  char* addresses[int(Role::workspace) + 1] = {};
  Scalar alpha, beta;  // One that lies on a GPU is an integer: its address.
  uintptr_t stream = 0;

  char*& operator[](Role role) { return addresses[int(role)]; }
  char* operator[](Role role) const { return addresses[int(role)]; }
};

class Plan {
 public:
  virtual ~Plan() = default;

  // Does the work, or puts it on the stream. Several threads may call it at once.
  virtual void run(const Arguments& arguments) const = 0;

  int device = kHost;
  int64_t workspace = 0;    // The bytes that the caller must provide on that device.
  bool brief = false;       // It takes only microseconds, and never waits.
  bool has_leaner = false;  // The planner has another, for when there is no room for the workspace.
};

// The message for a caller that cannot provide it.
std::string no_room_for_workspace(const Plan& plan);

enum class PlanKind {
  nothing,
  product,
  vector,
  rung,
  reduction,
  update,
  launches,
  checked_tables,
  conversion,
  grouped,
  modular,
  exact,
  wide_sums
};

std::unique_ptr<Plan> read_plan(Reader& reader);

// One for each kind.
std::unique_ptr<Plan> read_product(Reader& reader);
std::unique_ptr<Plan> read_vector_product(Reader& reader);
std::unique_ptr<Plan> read_rung(Reader& reader);
std::unique_ptr<Plan> read_reduction(Reader& reader);
std::unique_ptr<Plan> read_update(Reader& reader);
std::unique_ptr<Plan> read_launches(Reader& reader);
std::unique_ptr<Plan> read_checked_tables(Reader& reader);
std::unique_ptr<Plan> read_conversion(Reader& reader);
std::unique_ptr<Plan> read_grouped_product(Reader& reader);
std::unique_ptr<Plan> read_modular_product(Reader& reader);
std::unique_ptr<Plan> read_exact_product(Reader& reader);
std::unique_ptr<Plan> read_wide_sums_product(Reader& reader);

gemm::Coding read_coding(Reader& reader);

// Two results of a batch share an element.
struct ResultsOverlap : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

}  // namespace tilewise::executor
