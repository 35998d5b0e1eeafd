// Twins of the pre-passes for wide integers and float64, which permute tensors as they read them.
#pragma once

#include "../planes/split_bytes.cuh"
#include "doubles.cuh"
#include "residues.cuh"

namespace tw {

struct TensorResiduesArguments {
  SplitResiduesArguments split;
  OperandModes modes[2];
};

struct TensorCopyArguments {
  CopyArguments copy;  // Without a flag, it always copies.
  OperandModes modes[2];
};

template <class T>
TW_DEVICE void split_bytes(const TensorPrepassArguments& arguments) {
  split_bytes<T>(arguments.prepass, arguments.modes);
}

TW_DEVICE void split_residues(const TensorResiduesArguments& arguments) {
  split_residues(arguments.split, arguments.modes);
}

template <class T>
TW_DEVICE void copy_reals(const TensorCopyArguments& arguments) {
  const auto& [any_doubt, prepass] = arguments.copy;
  if (!any_doubt || *any_doubt) copy_reals<T>(prepass, arguments.modes);
}

}  // namespace tw
