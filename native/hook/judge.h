// Who runs a call: tilewise, or the cuBLAS that it was meant for.
#pragma once

#include "c/offer.h"
#include "hook/report.h"

namespace tilewise::hook {

// From its sizes and its operands' type alone, in nanoseconds. Null if the call may be ours.
const char* why_leave_at_once(const c::Call& call);

// For a call that has passed that, and is now complete. It has run if the verdict takes it.
Verdict judge(c::Offer& offer, bool asks_for_invariance = false);

}  // namespace tilewise::hook
