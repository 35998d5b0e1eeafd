// A public function that runs known calls without Python.
//
// Its Shortcut takes only what it is sure of. For all else it declines before anything is written,
// and the function's body in Python does the call or words the refusal.
#pragma once

#include <optional>

#include "python/routine.h"

namespace tilewise::python {

// Where some parameters are, among all those of a function.
using Positions = std::vector<int>;
Positions read_positions(nb::handle positions);

class Shortcut {
 public:
  virtual ~Shortcut() = default;

  // `values` has each parameter's. Returns null to decline.
  virtual nb::object call(PyObject* const* values) = 0;
};

// Calls a cached function of options, and remembers its last answer to save even that.
class OptionCache {
 public:
  using Options = InlineVector<PyObject*, 12>;

  explicit OptionCache(nb::handle function) : function_(nb::borrow(function)) {}

  // The first `trusted` options cannot change. Null if another might, or if they are refused.
  nb::object look_up(const Options& options, size_t trusted);

 private:
  const nb::object function_;
  nb::object last_options_, last_answer_;
};

// As `parse_scalar` reads alpha or beta for a result of this type. Nothing if it must be asked.
std::optional<Scalar> parse_scalar(nb::handle value, Type result);

inline bool is_zero(const Scalar& x) { return !x.integer && !x.number.re && !x.number.im; }

nb::object in_force(nb::handle context_variable);

// Returns the output or the fresh result, which `may_be_scalar`. Null if the job needs Python.
nb::object run_if_native(nb::handle routine, Framework& framework, const Arrays& arrays,
                         Arguments& arguments, bool may_be_scalar = true);

// Null if the planner raises an error. The body will meet it again, and in its proper order.
template <class Find>
auto unless_refused(const Find& find) -> decltype(find()) {
  try {
    return find();
  } catch (nb::python_error& error) {
    const bool is_refusal = error.matches(PyExc_TypeError) || error.matches(PyExc_ValueError);
    if (is_refusal) return {};
    throw;
  }
}

}  // namespace tilewise::python
