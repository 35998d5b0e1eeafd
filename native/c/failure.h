#pragma once

#include <stdexcept>
#include <string>

#include "include/tilewise.h"

namespace tilewise::c {

struct Failure : std::runtime_error {
  Failure(tilewiseStatus_t status, const std::string& cause)
      : std::runtime_error(cause), status(status) {}

  tilewiseStatus_t status;
};

// The status for the exception that is being handled. Its cause becomes the thread's last error.
tilewiseStatus_t note_failure() noexcept;

}  // namespace tilewise::c
