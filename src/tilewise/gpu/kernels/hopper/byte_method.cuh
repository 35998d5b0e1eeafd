// Integers on the int8 tensor cores, from the planes of split_bytes.cuh.
//
// a * b is the sum of a_i * b_j * 256^(i + j) over the planes that exist, less the terms that lie
// above the result's width. With 32-bit sums, Horner's rule runs in the tensor cores' own
// accumulators, which wrap just as the result does. With 64-bit sums, each pair of planes is added
// up apart, in stretches of k too short to overflow.
#pragma once

#include "tensor_product.cuh"

namespace tw {

template <class Sum>
class ByteMethod {
  static constexpr bool kWide = kSame<Sum, i64>;

 public:
  static constexpr int kColumns = kWide ? 128 : 256, kStepSize = kLineBytes;
  using Stages = Ring<kColumns, false, false>;

  TW_DEVICE explicit ByteMethod(const TensorArguments& arguments)
      : arguments_(arguments),
        a_count_(arguments.a_planes.count()),
        b_count_(arguments.b_planes.count()),
        a_signed_plane_(arguments.a_planes.is_signed() ? a_count_ - 1 : -1),
        b_signed_plane_(arguments.b_planes.is_signed() ? b_count_ - 1 : -1) {}

  template <class Visit>
  TW_DEVICE void for_each_pass(Visit visit) const {
    for_each_pair([&](int i, int j, bool) {
      visit(i * arguments_.a_planes.spacing, j * arguments_.b_planes.spacing);
    });
  }

  TW_DEVICE void compute(Consumer<Stages>& consumer, const Tile& strip) const {
    Sum sums[kSums] = {};
    for_each_pair([&](int i, int j, bool new_weight) {
      if constexpr (kWide) {
#pragma unroll 1
        for (int step = 0; step < arguments_.steps; step += kSafeSteps) {
          i32 stretch[kSums];
          sweep(consumer, stretch, i, j, smaller(kSafeSteps, arguments_.steps - step), false);
#pragma unroll
          for (int at = 0; at < kSums; ++at)
            sums[at] = sums[at] + (u64(stretch[at]) << 8 * (i + j));
        }
      } else {
        if (new_weight) {
#pragma unroll
          for (Sum& sum : sums) sum = u32(sum) << 8;
        }
        sweep(consumer, sums, i, j, arguments_.steps, true);
      }
    });

    const Output& output = arguments_.output;
    const StripWriter& writer = consumer.writer;
    if (!output.direct) {
      writer.finish_all<u64>(sums, output, arguments_.shape, strip);
    } else if (kWide || output.type == Type::kInt64 || output.type == Type::kUInt64) {
      writer.send<i64>(strip_coordinates(strip), sums);
    } else if constexpr (!kWide) {
      if (output.type == Type::kBool) {
        writer.send<Bool>(strip_coordinates(strip), sums);
      } else {
        writer.send<i32>(strip_coordinates(strip), sums);
      }
    }
  }

  TW_DEVICE void close(Consumer<Stages>&) const {}

 private:
  static constexpr int kSums = kColumns / 2;
  static constexpr int kSafeSteps = 0x7fffffff / (255 * 255) / kStepSize;

  // Heaviest first. The flag marks the first pair of each lighter weight.
  template <class Visit>
  TW_DEVICE void for_each_pair(Visit visit) const {
    const int heaviest = smaller(a_count_ + b_count_ - 2, arguments_.result_bytes - 1);
#pragma unroll 1
    for (int weight = heaviest; weight >= 0; --weight) {
      const int first = larger(0, weight - b_count_ + 1);
#pragma unroll 1
      for (int i = first; i <= smaller(weight, a_count_ - 1); ++i) {
        visit(i, weight - i, i == first && weight != heaviest);
      }
    }
  }

  TW_DEVICE void sweep(Consumer<Stages>& consumer, i32 (&sums)[kSums], int i, int j, int steps,
                       bool accumulate) const {
    const auto run = [&](auto a, auto b) {
      consumer.template sweep<decltype(a), decltype(b)>(sums, steps, accumulate, [](int) {});
    };
    if (i == a_signed_plane_) {
      j == b_signed_plane_ ? run(i8{}, i8{}) : run(i8{}, u8{});
    } else {
      j == b_signed_plane_ ? run(u8{}, i8{}) : run(u8{}, u8{});
    }
  }

  const TensorArguments& arguments_;
  int a_count_, b_count_, a_signed_plane_, b_signed_plane_;
};

}  // namespace tw
