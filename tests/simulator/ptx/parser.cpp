// Reads inline PTX: declarations of registers, labels, guards and instructions.
#include <cctype>
#include <cstdlib>

#include "ptx/program.h"

namespace sim {
namespace {

const std::map<std::string, Word (*)()> kSpecialRegisters = {
    {"%laneid", []() -> Word { return current->lane; }},
    {"%tid.x", []() -> Word { return current->index; }},
    {"%ctaid.x", []() -> Word { return current_block().index; }},
    {"%cluster_ctarank", []() -> Word { return current_block().rank; }},
    {"%dynamic_smem_size", []() -> Word { return launch.dynamic_memory; }},
};

class Parser {
 public:
  explicit Parser(const Statement& statement) : statement_(statement), next_(statement.text) {}

  Program run() {
    while (skip_spaces(), *next_) {
      if (!accept('{') && !accept('}') && !accept(';')) read_line();
    }
    for (const auto& [step, label] : branches_) {
      if (!labels_.count(label)) refuse();
      program_[step].target = labels_[label];
    }
    return std::move(program_);
  }

 private:
  [[noreturn]] void refuse() const {
    SIM_FAULT("cannot parse \"%.200s\", before \"%.30s\"", statement_.text, next_);
  }

  void skip_spaces() {
    while (isspace(*next_)) ++next_;
  }

  bool accept(char sign) { return skip_spaces(), *next_ == sign && ++next_; }

  void expect(char sign) {
    if (!accept(sign)) refuse();
  }

  std::string word() {
    skip_spaces();
    const char* start = next_;
    while (*next_ && (isalnum(*next_) || strchr("_.%$", *next_) || !strncmp(next_, "::", 2))) {
      next_ += *next_ == ':' ? 2 : 1;
    }
    if (next_ == start) refuse();
    return {start, next_};
  }

  void read_line() {
    Step step;
    const char* start = next_;
    if (accept('@')) step.guard = value();
    step.opcode = word();
    if (step.opcode.rfind(".reg", 0) == 0) return declare(step.opcode);
    if (accept(':')) return void(labels_[step.opcode] = program_.size());
    if (step.opcode == "bra" || step.opcode == "bra.uni") {
      branches_[program_.size()] = word(), step.opcode.clear();
    } else if (skip_spaces(), *next_ != ';') {
      do step.instruction.operands.push_back(operand());
      while (accept(','));
    }
    step.instruction.text.assign(start, next_);
    expect(';');
    program_.push_back(std::move(step));
  }

  void declare(std::string type) {
    while (skip_spaces(), *next_ == '.') type += word();
    const auto add = [&](const std::string& name) {
      if (local_count_ == Operands::kMostLocals) refuse();
      locals_[name] = {Value::kLocal, 8, false, local_count_++, type == ".reg.pred"};
    };
    do {
      const std::string name = word();
      if (accept('<')) {
        for (int i = atoi(word().c_str()); i--;) add(name + std::to_string(i));
        expect('>');
      } else {
        add(name);
      }
    } while (accept(','));
  }

  Operand operand() {
    Operand result;
    const char end = accept('[') ? ']' : accept('{') ? '}' : 0;
    do {
      const Operand part = end ? operand() : Operand{{value()}};
      result.values.insert(result.values.end(), part.values.begin(), part.values.end());
      if (accept('+')) result.offset = value();
    } while (accept(end ? ',' : '|'));
    if (end) expect(end);
    return result;
  }

  Value value() {
    const bool is_negated = accept('!'), is_negative = accept('-');
    std::string name = word();
    if (name.rfind("%%", 0) == 0) name.erase(0, 1);
    if (name == "_") return {Value::kSink};
    if (locals_.count(name)) {
      Value local = locals_[name];
      return local.is_negated = is_negated, local;
    }
    if (kSpecialRegisters.count(name)) {
      return {Value::kSpecial, 8, false, Word(kSpecialRegisters.at(name))};
    }
    if (name[0] == '%' && isdigit(name[1])) return argument(atoi(&name[1]));
    const bool is_float = name[0] == '0' && name.size() > 1 && strchr("fFdD", name[1]);
    char* end;
    const Word number = is_float ? strtoull(&name[2], &end, 16) : strtoull(&name[0], &end, 0);
    if (*end && *end != 'U') refuse();
    return {Value::kConstant, 8, false, is_negative ? -number : number};
  }

  Value argument(size_t index) const {
    if (index >= strlen(statement_.constraints)) refuse();
    const char letter = statement_.constraints[index];
    const u8 bytes = strchr("hH", letter) ? 2 : strchr("lLdD", letter) ? 8 : 4;
    return {isupper(letter) ? Value::kOutput : Value::kInput, letter == 'n' ? u8(8) : bytes, false,
            index};
  }

  const Statement& statement_;
  const char* next_;
  Program program_;
  std::map<std::string, Value> locals_;
  size_t local_count_ = 0;
  std::map<std::string, size_t> labels_;
  std::map<size_t, std::string> branches_;
};

}  // namespace

Program parse(const Statement& statement) { return Parser(statement).run(); }

}  // namespace sim
