// Counts the distinct calls, and writes them at exit into the folder TILEWISE_RUN_REPORT.
#pragma once

#include "c/call.h"

namespace tilewise::hook {

// The strings are constants.
struct Verdict {
  bool is_taken;
  const char* why;
  tilewiseStatus_t status = TILEWISE_STATUS_SUCCESS;  // For the program, if it is taken.
};

void record(const char* function, const c::Call& call, const Verdict& verdict);

}  // namespace tilewise::hook
