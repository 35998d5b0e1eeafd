// Finds a call's job: in this process's executor, or else by asking the planner process.
#pragma once

#include "executor/executor.h"

namespace tilewise::c {

// As `Request` in blas/server.py has them.
struct Question {
  int device;
  executor::InlineVector<int64_t, 8> options, alignments;
  executor::Numbers numbers;
};

std::shared_ptr<const executor::Job> job_for(const Question& question);

// Throws if there can be none.
void start_planner();

}  // namespace tilewise::c
