// Products with codes. Tensor cores multiply the codes themselves, which they hold exactly, and the
// sum over a block of k joins the float32 total times the block's scales. A step is 128 terms.
#pragma once

#include "strips.cuh"

namespace tw {

// A direct output is Narrow or float32.
template <class Narrow, bool kOnlyVectors = false, class Engine, int N>
TW_DEVICE void finish_scaled(Engine& engine, float (&sums)[N], const Tile& strip) {
  const TensorArguments& arguments = engine.arguments();
  if (!is_direct(arguments, strip)) return finish_strip<float>(engine, sums, arguments, strip);
  apply_epilogue<float, Narrow, kOnlyVectors>(sums, arguments, strip, engine.columns());
  arguments.output.type == Type::kFloat32 ? engine.template send<float>(strip, sums)
                                          : engine.template send<Narrow>(strip, sums);
}

// Codes in a, and 16-bit floats in b. A layer runs turned, so its addend is seldom dense here.
template <class Narrow, Format kFormat>
struct WeightMethod : OnePass {
  using T = float;
  using Item = Narrow;

  template <class Engine>
  TW_DEVICE void compute(Engine& engine, const Tile& strip) const {
    float sums[1][Engine::kSums];
    engine.template codes_by_halves<Narrow, kFormat>(sums[0], whole_pass(strip));
    if (engine.relay(sums, strip)) finish_scaled<Narrow, true>(engine, sums[0], strip);
  }
};

// FP8 in both. Tensor cores add those with 13 bits after the point, so a step's sum starts afresh.
template <class Narrow>
struct Float8Method : OnePass {
  using T = float;
  using Item = u8;

  template <class Engine>
  TW_DEVICE void compute(Engine& engine, const Tile& strip) const {
    float sums[1][Engine::kSums];
    engine.float8_products(sums[0], whole_pass(strip));
    if (engine.relay(sums, strip)) finish_scaled<Narrow>(engine, sums[0], strip);
  }
};

// int8 in both, with scales that hold for all of k, which is too short for the sums to overflow.
template <class Narrow>
struct ScaledByteMethod : OnePass {
  static constexpr bool kRelays = false;

  using T = float;
  using Item = u8;

  template <class Engine>
  TW_DEVICE void compute(Engine& engine, const Tile& strip) const {
    float sums[Engine::kSums];
    engine.byte_products(sums, whole_pass(strip));
    finish_scaled<Narrow>(engine, sums, strip);
  }
};

}  // namespace tw
