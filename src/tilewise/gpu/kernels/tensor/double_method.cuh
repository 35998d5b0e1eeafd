// float64 and complex128: one pass on the float64 tensor cores.
#pragma once

#include "../staged/squares.cuh"
#include "strips.cuh"

namespace tw {

template <int kStrips, int kColumns>
class MmaEngine;

// With a block for each tile, an engine can compute just the squares that residues left in doubt.
template <class Engine>
constexpr bool kRedoes = false;
template <int kStrips, int kColumns>
constexpr bool kRedoes<const MmaEngine<kStrips, kColumns>> = true;

template <class Result>
struct DoubleMethod : OnePass {
  using T = Result;
  using Item = double;

  template <class Engine>
  TW_DEVICE void compute(Engine& engine, const Tile& tile) const {
    const Redo& redo = arguments.redo;
    if (kRedoes<Engine> && redo.flags && !square_flag(redo, tile.batch, tile)) return;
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
