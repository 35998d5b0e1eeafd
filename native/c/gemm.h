// From a Call to its job, and on to its result.
#pragma once

#include "c/call.h"
#include "c/client.h"

namespace tilewise::c {

int alignment_of(const void* address);

class Gemm {
 public:
  // Reads the scalars that are on the host.
  Gemm(const Call& call, int device);

  // The planner checks all of the call but its addresses.
  Question question() const;
  void run(const executor::Job& job, const void* addend = nullptr) const;

  bool is_sure_to_multiply() const;
  bool may_read_c() const;

 private:
  const Call& call_;
  const int device_;
  Scalar alpha_, beta_;
  bool is_alpha_on_device_, is_beta_on_device_;
};

}  // namespace tilewise::c
