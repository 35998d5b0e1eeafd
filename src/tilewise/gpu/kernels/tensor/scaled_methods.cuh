// Products with codes. Tensor cores multiply the codes themselves, which they hold exactly, and the
// sum over a block of k joins the float32 total times the block's scales. A step is 128 terms.
#pragma once

#include "strips.cuh"

namespace tw {

constexpr int kScaledTerms = 128;

// The scales of a lane's two rows of a.
class RowScales {
 public:
  TW_DEVICE RowScales(const TensorArguments& arguments, const Tile& strip) : arguments_(arguments) {
    const char* of_matrix = coding().scales_of(arguments.shape, strip.batch);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = smaller<int>(strip.row + lane() / 4 + 8 * half, arguments.shape.m - 1);
      rows_[half] = coding().of_row(of_matrix, row);
    }
  }

  // Beyond the last term, these give that term's.
  TW_DEVICE float factor(int half, int k) const { return *(const float*)address(half, k); }
  TW_DEVICE BlockScale scale(int half, int k) const { return coding().scale_at(address(half, k)); }

 private:
  TW_DEVICE const Coding& coding() const { return arguments_.a_coding; }

  TW_DEVICE const char* address(int half, int k) const {
    return rows_[half] + coding().offset_of(smaller(k, arguments_.terms - 1));
  }

  const TensorArguments& arguments_;
  const char* rows_[2];
};

// Those of b: either one for each column, or one for each block of 128 columns and terms, or more.
template <int kColumns>
class ColumnScales {
 public:
  TW_DEVICE ColumnScales(const TensorArguments& arguments, const Tile& strip)
      : arguments_(arguments), strip_(strip) {
    own_ = address(coding().scales_of(arguments.shape, strip.batch), lane() * kColumns / kWarp);
    if (!are_by_column()) return;
    asm volatile("prefetch.global.L1 [%0];" ::"l"(own_));
    own_ = (const char*)kSigns;
  }

  // Also for a single column, which must have the bits that it would have among others.
  TW_DEVICE bool are_by_column() const {
    const Coding& own = coding();
    return !own.k_stride && (own.row_stride || (own.scales && own.block_rows.value == 1));
  }

  // It is 1 if they are by column. The lanes are spread over the columns. If they all agreed, the
  // compiler would move the value to a uniform register, and wait for it at once.
  TW_DEVICE float of_own_block(int k) const {
    return *(const float*)(own_ + coding().offset_of(smaller(k, arguments_.terms - 1)));
  }

  // Each lane loads a few, and hands them round.
  TW_DEVICE void apply(float (&sums)[kColumns / 2]) const {
    constexpr int kGroups = kColumns / kWarp;
    const char* of_matrix = coding().scales_of(arguments_.shape, strip_.batch);
    float own[kGroups];
#pragma unroll
    for (int i = 0; i < kGroups; ++i) {
      own[i] = *(const float*)address(of_matrix, i * kWarp + lane());
    }
    // Unrolled, the compiler shuffles all at once, for which the wide tiles lack the registers.
#pragma unroll(kGroups > 4 ? 1 : kGroups)
    for (int group = 0; group < kGroups; ++group) {
#pragma unroll
      for (int i = 0; i < kColumns / 4; ++i) {
        if (i / 8 != group) continue;
        const float factor = __shfl_sync(~0u, own[i / 8], i / 2 % 4 * 8 + lane() % 4 * 2 + i % 2);
        sums[i / 2 * 4 + i % 2] *= factor, sums[i / 2 * 4 + i % 2 + 2] *= factor;
      }
    }
  }

 private:
  TW_DEVICE const Coding& coding() const { return arguments_.b_coding; }

  TW_DEVICE const char* address(const char* of_matrix, int column) const {
    return coding().of_row(of_matrix, smaller(strip_.column + column, arguments_.shape.n - 1));
  }

  const TensorArguments& arguments_;
  const Tile& strip_;
  const char* own_;
};

// A direct output is Narrow or float32.
template <class Narrow, class Engine, int N>
TW_DEVICE void finish_scaled(Engine& engine, float (&sums)[N], const Tile& strip) {
  const TensorArguments& arguments = engine.arguments();
  if (!is_direct(arguments, strip)) return finish_strip<float>(engine, sums, arguments, strip);
  apply_epilogue<float, Narrow>(sums, arguments, strip, engine.columns());
  arguments.output.type == Type::kFloat32 ? engine.template send<float>(strip, sums)
                                          : engine.template send<Narrow>(strip, sums);
}

// Codes of any format in a, and 16-bit floats in b.
template <class Narrow>
struct WeightMethod : OnePass {
  using T = float;
  using Item = Narrow;

  template <class Engine>
  TW_DEVICE void compute(Engine& engine, const Tile& strip) const {
    float sums[1][Engine::kSums];
    engine.template codes_by_halves<Narrow>(sums[0], whole_pass(strip),
                                            RowScales(arguments, strip));
    if (engine.relay(sums, strip)) finish_scaled<Narrow>(engine, sums[0], strip);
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
    const ColumnScales<Engine::kColumns> columns(arguments, strip);
    engine.float8_products(sums[0], whole_pass(strip), RowScales(arguments, strip), columns);
    if (!engine.relay(sums, strip)) return;
    if (columns.are_by_column()) columns.apply(sums[0]);
    finish_scaled<Narrow>(engine, sums[0], strip);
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
    i32 whole[1][Engine::kSums] = {};  // Or they would keep their registers from tile to tile.
    const RowScales rows(arguments, strip);
    const ColumnScales<Engine::kColumns> columns(arguments, strip);
    const float factors[] = {rows.factor(0, 0), rows.factor(1, 0)};
    engine.template sweep<i8, i8>(whole, whole_pass(strip), false);
    float sums[Engine::kSums];
#pragma unroll
    for (int i = 0; i < Engine::kSums; ++i) sums[i] = float(whole[0][i]) * factors[i / 2 % 2];
    columns.apply(sums);
    finish_scaled<Narrow>(engine, sums, strip);
  }
};

}  // namespace tw
