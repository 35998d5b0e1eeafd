// float64 and complex128: one pass on the float64 tensor cores.
#pragma once

#include "strips.cuh"

namespace tw {

template <class Result>
struct DoubleMethod : OnePass {
  using T = Result;
  using Item = double;

  template <class Engine>
  TW_DEVICE void compute(Engine& engine, const Tile& tile) const {
    double sums[1][Engine::kColumns / 2];
    engine.template sweep<double, double>(sums, whole_pass(tile), false);
    if (arguments.output.is_direct(tile)) {
      send_strip<T, double>(engine, sums[0], arguments, tile);
    } else {
      finish_strip<T>(engine, sums[0], arguments, tile);
    }
  }
};

}  // namespace tw
