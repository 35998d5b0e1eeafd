// One operation with its options: the way from a call's arrays to its job, and on to the result.
#pragma once

#include "python/framework.h"

namespace tilewise::python {

// The arrays of a call. The output, which is last, may be missing.
struct Arrays {
  static constexpr int kMost = 7;

  Array each[kMost];
  nb::handle objects[kMost];  // Null for one that is missing.
  int count = 0;

  const Array* at(int index) const { return objects[index] ? &each[index] : nullptr; }

  // False if it is not this framework's, or if the adapter must look at it.
  bool add(Framework& framework, nb::handle object, bool writes) {
    objects[count] = object;
    return framework_of(object) == &framework && framework.read(object, writes, each[count++]);
  }
};

using executor::Numbers;

class Routine {
 public:
  // The planner takes the thread count, the numbers, the layouts and the count of refusals, and
  // returns an encoded Job.
  explicit Routine(nb::object planner) : planner_(std::move(planner)), number_(++routines_) {}

  std::shared_ptr<const Job> job(const Numbers& numbers, const Arrays& arrays,
                                 int refusals = 0) const;
  // For an operation, whose one number says whether the output overlaps an operand.
  std::shared_ptr<const Job> job(const Arrays& arrays, int refusals = 0) const;

 private:
  std::shared_ptr<const Job> ask_planner(const Key& key, size_t numbers, const Arrays& arrays,
                                         int refusals) const;

  static inline int64_t routines_ = 0;

  const nb::object planner_;
  const int64_t number_;
};

// On the framework's stream, with its workspace. Returns false if it leaves the work to a leaner
// plan.
bool run_plan(const Plan& plan, Arguments& arguments, Framework& framework);

// Returns the fresh result, or null if it went to the output. If the job has no plan, then
// `instead(result, address)` does the work.
nb::object run_job(const Routine& routine, const Job& job, Framework& framework,
                   const Arrays& arrays, Arguments& arguments, nb::handle instead);

}  // namespace tilewise::python
