// float16 and bfloat16: one pass, with float32 sums.
#pragma once

#include "strips.cuh"

namespace tw {

template <class Narrow>
struct HalfMethod : OnePass {
  using T = float;
  using Item = Narrow;

  template <class Engine>
  TW_DEVICE void compute(Engine& engine, const Tile& tile) const {
    float sums[Engine::kStrips][Engine::kColumns / 2];
    const EarlyBias<Item, Engine::kColumns> bias(arguments, tile);
    with_layout<Engine::kLayout>(arguments, [&](auto a, auto b) {
      engine.template sweep<Item, Item, a.value, b.value>(sums, whole_pass(tile), false);
    });
    const bool finishes = engine.relay(sums, tile);
    for_each_strip(sums, tile, [&](auto& strip_sums, const Tile& strip) {
      bool sends_halves = false;
      if (finishes && !is_direct(arguments, strip)) {
        finish_strip<T>(engine, strip_sums, arguments, strip);
      } else if (finishes) {
        if (kOnlyScales) {
          arguments.output.scale(strip_sums);
        } else if (kLayer || __builtin_expect(!arguments.output.only_rounds, false)) {
          if (bias.exists()) {
            bias.add_to(strip_sums);
          } else {
            scale_and_add<T, Item, kLayer, true>(strip_sums, arguments, strip, engine.columns());
          }
          arguments.output.activation.rectify(strip_sums);
        }
        if (arguments.output.type == Type::kFloat32) {
          engine.template send<float>(strip, strip_sums);
        } else {
          sends_halves = true;
        }
      }
      engine.template send_halves<Item>(strip, strip_sums, sends_halves);
    });
  }
};

}  // namespace tw
