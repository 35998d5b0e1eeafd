// Integers on the int8 tensor cores, from the planes of split_bytes.cuh.
//
// a * b is the sum of a_i * b_j * 256^(i + j) over the planes that exist, less the terms that lie
// above the result's width. With 32-bit sums, Horner's rule runs in the tensor cores' own
// accumulators, which wrap just as the result does. With 64-bit sums, each pair of planes is added
// up apart, in stretches of k too short to overflow.
#pragma once

#include "strips.cuh"

namespace tw {

template <class Sum>
struct ByteMethod {
  static constexpr bool kWide = kSame<Sum, i64>;
  static constexpr bool kRelays = false;

  using T = Either<kWide, u64, u32>;
  using Item = u8;
  static constexpr int kSafeSteps = 0x7fffffff / (255 * 255) / kLineBytes;

  const TensorArguments& arguments;
  // With one flag for the whole product, residues may take it over (staged/residues.cuh).
  int a_count =
      kWide && arguments.redo.flags && *arguments.redo.flags ? 0 : arguments.a_planes.count();
  int b_count = arguments.b_planes.count();
  bool a_negative = arguments.a_planes.is_signed(), b_negative = arguments.b_planes.is_signed();

  struct PlanePass : Pass {
    int i, j;
    bool lighter;  // Than the pass before.
  };

  // Heaviest first.
  template <class Visit>
  TW_DEVICE void for_each_pass(const Tile& tile, Visit visit) const {
    const Pass whole = whole_pass(tile);
    const int heaviest = smaller(a_count + b_count - 2, arguments.result_bytes - 1);
    const int stretch = kWide ? kSafeSteps : whole.steps;
#pragma unroll 1
    for (int weight = heaviest; weight >= 0; --weight) {
      const int first = larger(0, weight - b_count + 1);
#pragma unroll 1
      for (int i = first; i <= smaller(weight, a_count - 1); ++i) {
        int done = 0;
#pragma unroll 1
        do {
          const Pass pass = {whole.a_matrix + i * arguments.a_planes.spacing,
                             whole.b_matrix + (weight - i) * arguments.b_planes.spacing,
                             whole.first_step + done, smaller(stretch, whole.steps - done)};
          visit(PlanePass{pass, i, weight - i, i == first && weight != heaviest});
        } while (kWide && (done += stretch) < whole.steps);
      }
    }
  }

  template <class Engine>
  TW_DEVICE void compute(Engine& engine, const Tile& tile) const {
    constexpr int kStrips = Engine::kStrips, kSums = Engine::kColumns / 2;
    if (kWide && a_count == 0) return;
    Sum sums[kStrips][kSums] = {};
    for_each_pass(tile, [&](const PlanePass& pass) {
      if constexpr (kWide) {
        i32 stretch[1][kSums];
        sweep(engine, stretch, pass, false);
#pragma unroll
        for (int i = 0; i < kSums; ++i) {
          sums[0][i] = sums[0][i] + (u64(stretch[0][i]) << 8 * (pass.i + pass.j));
        }
      } else {
        if (pass.lighter) {
#pragma unroll
          for (int i = 0; i < kStrips * kSums; ++i) (u32&)sums[i / kSums][i % kSums] <<= 8;
        }
        sweep(engine, sums, pass, true);
      }
    });

    for_each_strip(sums, tile, [&](auto& strip_sums, const Tile& strip) {
      if (!is_direct(arguments, strip)) {
        finish_strip<T>(engine, strip_sums, arguments, strip);
      } else if constexpr (kWide) {
        engine.template send<Sum>(strip, strip_sums);
      } else if (arguments.output.type == Type::kBool) {
        engine.template send<Bool>(strip, strip_sums);
      } else {
        send_strip<T, Sum>(engine, strip_sums, arguments, strip);
      }
    });
  }

  template <class Engine, class Sums>
  TW_DEVICE void sweep(Engine& engine, Sums& sums, const PlanePass& pass, bool accumulate) const {
    const auto run = [&](auto a, auto b) {
      engine.template sweep<decltype(a), decltype(b)>(sums, pass, accumulate);
    };
    const bool b_signed = b_negative && pass.j == b_count - 1;
    if (a_negative && pass.i == a_count - 1) {
      b_signed ? run(i8{}, i8{}) : run(i8{}, u8{});
    } else {
      b_signed ? run(u8{}, i8{}) : run(u8{}, u8{});
    }
  }
};

}  // namespace tw
