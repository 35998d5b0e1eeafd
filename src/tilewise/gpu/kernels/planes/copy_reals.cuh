// One plane of wide floats. It has no PTX, as exact products need it on every card.
#pragma once

#include "prepass.cuh"

namespace tw {

// For float32, float64 and complex128.
template <class T>
TW_DEVICE void copy_reals(const PrepassArguments& arguments, const OperandModes* modes = nullptr) {
  using Real = Either<kSame<T, float>, float, double>;
  constexpr int kReals = 16 / sizeof(Real);
  using Group = Vector<Real, kReals>;
  const Task task = task_at(arguments, blockIdx.x);
  const auto write = [&](int, int row, i64 k, auto& values) {
    char* target = plane_row(task, row);
    if (!target) return;
    Real reals[kReals];
#pragma unroll
    for (int i = 0; i < kReals; ++i) reals[i] = real_at(values, i);
    for_each_real_row<T>(task.side, target, reals, [&](char* real_row, const auto& own) {
      Group group;
      memcpy(&group, own, sizeof group);
      *(Group*)(real_row + k * sizeof(T)) = group;
    });
  };
  TileWalk<T, sizeof(Group) / sizeof(T)>::run(arguments, task, write, modes);
}

}  // namespace tw
