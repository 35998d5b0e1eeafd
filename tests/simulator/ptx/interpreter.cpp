// Runs asm statements, each instruction by its handler.
#include "ptx/program.h"

namespace sim {
namespace {

auto& handlers() {
  static std::map<std::string, Action (*)(Instruction&)> by_name;
  return by_name;
}

void bind_handler(Step& step) {
  Instruction& instruction = step.instruction;
  std::string name = step.opcode;
  while (!handlers().count(name)) {
    const size_t dot = name.rfind('.');
    instruction.check(dot != name.npos, "the instruction is not simulated");
    instruction.modifiers.insert(instruction.modifiers.begin(), name.substr(dot + 1));
    name.resize(dot);
  }
  step.action = handlers()[name](instruction);
  if (!instruction.modifiers.empty()) {
    instruction.check(false, ("." + instruction.modifiers[0] + " is not simulated").c_str());
  }
}

const Program& program_of(Statement& statement) {
  if (!statement.program) {
    auto* program = new Program(parse(statement));
    for (Step& step : *program) {
      if (!step.opcode.empty()) bind_handler(step);
    }
    statement.program = program;
  }
  return *static_cast<const Program*>(statement.program);
}

}  // namespace

Handler::Handler(const char* name, Action (*make)(Instruction&)) { handlers()[name] = make; }

void execute(Statement& statement, const Word* arguments) {
  current->where = statement.where;
  const Program& program = program_of(statement);
  Operands operands(arguments);
  for (auto next = program.begin(); next != program.end();) {
    const Step& step = *next++;
    if (!operands.read(step.guard)) continue;
    operands.instruction = &step.instruction;
    step.action ? step.action(operands) : void(next = program.begin() + step.target);
  }
}

}  // namespace sim
