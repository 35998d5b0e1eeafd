// Finds a call's job: in this process's executor, or else by asking the planner process.
#pragma once

#include "executor/executor.h"

namespace tilewise::c {

// As `Request` in blas/server.py has them.
struct Question {
  int device;
  executor::InlineVector<int64_t, 8> options, alignments;
  executor::InlineVector<int64_t, 16> numbers;
  // Only in a call that was meant for cuBLAS. The precision is the same for a whole process.
  executor::InlineVector<int64_t, 3> epilogue;
  const char* precision = "";
  int refusals = 0;
};

std::shared_ptr<const executor::Job> job_for(const Question& question);

}  // namespace tilewise::c
