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
    double sums[Engine::kStrips][Engine::kColumns / 2];
    engine.template sweep<double, double>(sums, whole_pass(tile), false);
    if (!engine.relay(sums, tile)) return;
    for_each_strip(sums, tile, [&](auto& strip_sums, const Tile& strip) {
      if (is_direct(arguments, strip)) {
        send_strip<T, double>(engine, strip_sums, arguments, strip);
      } else {
        finish_strip<T>(engine, strip_sums, arguments, strip);
      }
    });
  }
};

}  // namespace tw
