// The text of an asm statement, parsed.
#pragma once

#include "ptx/instruction.h"

namespace sim {

struct Step {
  Value guard{Value::kConstant, 8, false, 1};
  std::string opcode;  // With its modifiers.
  Instruction instruction;
  Action action;    // None for a branch ...
  size_t target{};  // ... which goes to this step.
};

using Program = std::vector<Step>;

// The steps have no actions yet.
Program parse(const Statement& statement);

}  // namespace sim
