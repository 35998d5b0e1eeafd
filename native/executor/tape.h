// A planner's arithmetic, recorded so that it can be replayed for other sizes.
//
// A planner in Python runs on sizes that note on a Tape each operation that is done with them.
// Where Python needs the value itself, as in an `if`, the tape gets a guard. For any other sizes
// that pass all its guards, the tape then gives just the plan that the planner would.
#pragma once

#include <unordered_map>
#include <vector>

#include "executor/number.h"

namespace tilewise::executor {

// The inputs are in the first registers, and each instruction writes the next one. A register
// holds an integer whatever the inputs are, or else always a real.
using Register = int32_t;

//   constant   the number with the bits `b`
//   threads    the number of threads that a call may use
//   guard      register `a` must hold the bits `b`
//   argument   a copy of register `a`
//   call       runs the tree numbered `b` on the `a` arguments before it. It holds a mask of ...
//   result     ... which of these, the tree's results after it, are reals
//   select     if register `a` is nonzero, the register in the low half of `b`; else the high
// All others apply their operation to the registers `a` and `b`. A constant has an `a` of 1 if it
// is a real.
struct Instruction {
  Op op;
  Register a;
  int64_t b;

  bool operator==(const Instruction& other) const {
    return op == other.op && a == other.a && b == other.b;
  }
};

class Tape {
 public:
  explicit Tape(std::vector<Number> inputs);
  // A finished one, from its parts.
  Tape(std::vector<Instruction> code, std::vector<Number> values, int threads_read)
      : code_(std::move(code)), values_(std::move(values)), threads_read_(threads_read) {}

  Number value(Register source) const { return values_[source]; }
  // Whether a guard has fixed the value, so that it may be used as a constant.
  bool is_pinned(Register source) const { return pinned_[source]; }
  // Null for an input.
  const Instruction* writer(Register source) const;

  Register constant(Number value);
  Register threads();
  // An integer that meets a real becomes one. These give nothing where `apply` fails.
  std::optional<Register> operation(Op op, Register a, Register b);
  std::optional<Register> select(Register condition, Register if_true, Register if_false);
  void pin(Register source);
  // Returns the first of the results' registers.
  Register call(int64_t tree, const std::vector<Register>& arguments,
                const std::vector<Number>& results);

  const std::vector<Instruction>& code() const { return code_; }
  const std::vector<Number>& values() const { return values_; }
  size_t input_count() const { return values_.size() - code_.size(); }
  int threads_read() const { return threads_read_; }  // Zero if they were not.

  // The planner did something that a tape cannot, so this one serves no other sizes.
  bool is_one_off = false;

 private:
  struct Hash {
    size_t operator()(const Instruction& instruction) const;
  };

  Register append(Instruction instruction, Number value);
  Register append_once(Instruction instruction, Number value);
  bool make_real(Register& source);

  std::vector<Instruction> code_;
  std::vector<Number> values_;
  std::vector<bool> pinned_;
  std::unordered_map<Instruction, Register, Hash> known_;
  int threads_read_ = 0;
};

// Has a bit for each of the numbers, of which there are fewer than 64.
int64_t mask_of_reals(const std::vector<Number>& numbers);

}  // namespace tilewise::executor
