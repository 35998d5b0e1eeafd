#include "ptx/instruction.h"

#include <algorithm>
#include <cstdio>

namespace sim {

bool Instruction::take(std::string_view modifier) {
  const auto found = std::find(modifiers.begin(), modifiers.end(), modifier);
  return found != modifiers.end() && (modifiers.erase(found), true);
}

int Instruction::take_one_of(std::initializer_list<std::string_view> choices) {
  for (const std::string_view& choice : choices) {
    if (take(choice)) return &choice - choices.begin();
  }
  return -1;
}

void Instruction::ignore(std::initializer_list<std::string_view> choices) {
  for (const std::string_view choice : choices) take(choice);
}

void Instruction::require(std::initializer_list<std::string_view> all) {
  for (const std::string_view each : all) check(take(each), "this form is not simulated");
}

const Type& Instruction::take_type() {
  for (const std::string& modifier : modifiers) {
    for (const Type& type : kTypes) {
      if (modifier == type.name) return take(type.name), type;
    }
  }
  fault("it lacks a type that is simulated, in: " + text);
}

void Instruction::take_shape(int& m, int& n, int& k) {
  for (const std::string& modifier : modifiers) {
    if (sscanf(modifier.c_str(), "m%dn%dk%d", &m, &n, &k) == 3) return void(take(modifier));
  }
  check(false, "it lacks a shape");
}

void Instruction::check(bool holds, const char* otherwise) const {
  if (!holds) fault(otherwise + (", in: " + text));
}

}  // namespace sim
