// A planner's answer as bytes, for an executor in another process of the same build.
#pragma once

#include <string>

#include "executor/tree.h"

namespace tilewise::executor {

struct Lesson {
  int64_t subroutine;  // The number of its tree, or zero for the routine itself.
  Tape tape;
  Recipe recipe;  // Without its kernels.
};

void append_lesson(std::string& bytes, int64_t subroutine, const Tape& tape, const Recipe& recipe);

std::vector<Lesson> read_lessons(const std::string& bytes);

}  // namespace tilewise::executor
