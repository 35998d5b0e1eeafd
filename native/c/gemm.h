// From a Call to its job, and on to its result.
#pragma once

#include "c/call.h"
#include "c/client.h"

namespace tilewise::c {

class Gemm {
 public:
  // Reads the scalars that are on the host.
  Gemm(const Call& call, int device);

  // The planner checks all of the call but its addresses.
  Question question() const;
  void run(const executor::Job& job) const;

 private:
  const Call& call_;
  const int device_;
  Scalar alpha_, beta_;
  bool is_alpha_on_device_, is_beta_on_device_;
};

}  // namespace tilewise::c
