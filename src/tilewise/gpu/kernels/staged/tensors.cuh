// A twin of the pre-pass that copies float64, which permutes tensors as it reads them.
#pragma once

#include "doubles.cuh"

namespace tw {

struct TensorCopyArguments {
  CopyArguments copy;  // Without a flag, it always copies.
  OperandModes modes[2];
};

template <class T>
TW_DEVICE void copy_reals(const TensorCopyArguments& arguments) {
  const auto& [any_doubt, prepass] = arguments.copy;
  if (!any_doubt || *any_doubt) copy_reals<T>(prepass, arguments.modes);
}

}  // namespace tw
