// The sizes that a planner is given: numbers that record on a tape what is done with them.
//
// A Symbol is no int, so it cannot be used unseen. Whatever asks for its value, such as `if`,
// `range` or a hash, pins it with a guard, and the tape then serves that value alone.
#pragma once

#include <optional>

#include "python/bindings.h"

namespace tilewise::python {

struct Recording {
  enum class State {
    open,
    paused,  // One of its subroutines is being recorded.
    closed,  // Its Symbols are now plain numbers.
  };

  explicit Recording(std::vector<Number> inputs) : tape(std::move(inputs)) {}

  Tape tape;
  State state = State::open;
  const int64_t era = the_executor().era();
  std::string* lessons = nullptr;  // Collects the tapes of its subroutines, for another process.
};

// Sets a recording's state when its scope ends.
struct OnLeaving {
  Recording& recording;
  Recording::State state;
  ~OnLeaving() { recording.state = state; }
};

// A Symbol or a plain number.
struct Value {
  Number number;
  const std::shared_ptr<Recording>* recording = nullptr;  // Null if the number is fixed.
  Register source = 0;

  Register register_in(Recording& target) const;
};

// Nothing for other objects, and for ints beyond 64 bits.
std::optional<Value> value_of(nb::handle object);

nb::object make_symbol(const std::shared_ptr<Recording>& recording, Register source);
// It joins the tape only if it is used, as most plans are the same for any number of threads.
nb::object threads_symbol(const std::shared_ptr<Recording>& recording);

// From numbers, Symbols, types and kernels, in nested tuples and lists.
Recipe make_recipe(nb::handle encoded, Recording* recording);

}  // namespace tilewise::python
