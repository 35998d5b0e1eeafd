// A PTX instruction as its handler sees it.
//
// A handler is called once, with the text. It takes the modifiers that it knows, and returns what
// each thread is to do. A modifier that it leaves is a fault, so none is ever ignored by mistake.
#pragma once

#include <cstring>
#include <initializer_list>
#include <string_view>

#include "machine/machine.h"
#include "ptx/types.h"

namespace sim {

// A register or a constant.
struct Value {
  enum Kind : u8 { kInput, kOutput, kLocal, kConstant, kSpecial, kSink } kind;
  u8 bytes = 8;
  bool is_negated = false;
  Word number = 0;  // The constant, the register's index, or the function that reads it.
  bool is_predicate = false;
};

// Several values make a {vector}, a pair|of results, or an [address, {with coordinates}].
struct Operand {
  std::vector<Value> values;
  Value offset{Value::kConstant};
};

struct Instruction {
  std::string text;
  std::vector<std::string> modifiers;  // Those not yet taken, in order.
  std::vector<Operand> operands;

  // Each removes what it finds.
  bool take(std::string_view modifier);
  // The position in this list of the one that is there, or -1.
  int take_one_of(std::initializer_list<std::string_view> choices);
  void ignore(std::initializer_list<std::string_view> choices);
  void require(std::initializer_list<std::string_view> all);
  // The first that names a type.
  const Type& take_type();
  // Such as m16n8k16.
  void take_shape(int& m, int& n, int& k);

  size_t count(size_t operand) const { return operands.at(operand).values.size(); }
  void check(bool holds, const char* otherwise) const;
};

// One thread's operands of the instruction that runs.
class Operands {
 public:
  static constexpr size_t kMostLocals = 64;

  explicit Operands(const Word* arguments) : arguments_(arguments) {}

  const Instruction* instruction;

  size_t size() const { return instruction->operands.size(); }
  size_t count(int operand) const { return instruction->operands[operand].values.size(); }
  Word operator[](int operand) const { return get(operand, 0); }
  Word get(int operand, int element) const { return read(at(operand, element)); }
  Word address(int operand) const {
    return get(operand, 0) + read(instruction->operands[operand].offset);
  }

  void set(int operand, Word bits, int element = 0) {
    const Value& value = at(operand, element);
    if (value.kind == Value::kSink) return;
    void* target = place(operand, element);
    if (value.bytes == 4) return void(memcpy(target, &bits, 4));
    value.bytes == 8 ? memcpy(target, &bits, 8) : memcpy(target, &bits, 2);
  }

  void* place(int operand, int element) {
    const Value& value = at(operand, element);
    if (value.kind == Value::kLocal) return &locals_[value.number];
    if (value.kind != Value::kOutput) instruction->check(false, "it writes to an input");
    return reinterpret_cast<void*>(arguments_[value.number]);
  }

  Word read(const Value& value) const {
    if (value.kind == Value::kInput) return arguments_[value.number] & ones(8 * value.bytes);
    if (value.kind == Value::kLocal)
      return value.is_negated ? !locals_[value.number] : locals_[value.number];
    if (value.kind == Value::kSpecial) return reinterpret_cast<Word (*)()>(value.number)();
    if (value.kind != Value::kOutput) return value.number;
    const void* source = reinterpret_cast<void*>(arguments_[value.number]);
    return value.bytes == 4   ? load<u32>(source)
           : value.bytes == 8 ? load<Word>(source)
                              : load<uint16_t>(source);
  }

 private:
  template <class T>
  static Word load(const void* source) {
    T bits;
    return memcpy(&bits, source, sizeof bits), bits;
  }

  const Value& at(size_t operand, size_t element) const {
    if (operand >= size() || element >= count(operand))
      instruction->check(false, "it lacks an operand");
    return instruction->operands[operand].values[element];
  }

  const Word* arguments_;
  Word locals_[kMostLocals];
};

using Action = std::function<void(Operands&)>;

// Defining one adds an instruction. Of the names that fit a text, the longest wins.
struct Handler {
  Handler(const char* name, Action (*make)(Instruction&));
};

using Lanes = Operands* const*;

// For .sync.aligned: once the whole warp is at this instruction, one thread calls run(lanes).
template <class Run>
Action as_warp(Run run) {
  return [run](Operands& own) {
    const auto call = [](void* const* lanes, const void* context) {
      if (current->warp->alive != ~0u) SIM_FAULT("it needs all 32 lanes, and some have exited");
      (*static_cast<const Run*>(context))(reinterpret_cast<Lanes>(lanes));
    };
    meet({~0u, own.instruction, call, &run}, &own);
  };
}

inline void do_nothing(Operands&) {}

}  // namespace sim
