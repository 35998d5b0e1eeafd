// float16 and bfloat16: one sweep over k, with float32 sums.
#pragma once

#include "tensor_product.cuh"

namespace tw {

template <class T, bool kATransposed, bool kBTransposed>
class HalfMethod {
 public:
  static constexpr int kColumns = 256, kStepSize = kLineBytes / sizeof(T);
  using Stages = Ring<kColumns, kATransposed, kBTransposed>;

  TW_DEVICE explicit HalfMethod(const TensorArguments& arguments) : arguments_(arguments) {}

  template <class Visit>
  TW_DEVICE void for_each_pass(Visit visit) const {
    visit(0, 0);
  }

  TW_DEVICE void compute(Consumer<Stages>& consumer, const Tile& strip) {
    const Output& output = arguments_.output;
    const int step_to_send = smaller(kStepToSend, arguments_.steps - 1);
    float sums[kColumns / 2];
    consumer.template sweep<T, T, kATransposed, kBTransposed>(sums, arguments_.steps, false,
                                                              [&](int step) {
                                                                if (step == step_to_send)
                                                                  close(consumer);
                                                              });

    const auto pair = [&](int i) { return round_pair<T>(sums[2 * i], sums[2 * i + 1]); };
    if (!output.direct) {
      consumer.writer.template finish_all<float>(sums, output, arguments_.shape, strip);
    } else if (output.type == Type::kFloat32) {
      consumer.writer.template send<float>(strip_coordinates(strip), sums);
    } else {
#pragma unroll
      for (int box = 0; box < kBoxes / 2; ++box) {
        consumer.writer.send_box(strip_coordinates(strip), box, pair);
      }
    }
    held_at_ = strip_coordinates(strip);
    if (!output.direct || output.type == Type::kFloat32) held_at_.x = kNothingHeld;
#pragma unroll
    for (int i = 0; i < kHeld; ++i) held_[i] = pair(kHeld + i);
  }

  TW_DEVICE void close(Consumer<Stages>& consumer) const {
    if (held_at_.x == kNothingHeld) return;
#pragma unroll
    for (int box = kBoxes / 2; box < kBoxes; ++box) {
      consumer.writer.send_box(held_at_, box, [&](int i) { return held_[i - kHeld]; });
    }
  }

 private:
  static constexpr int kBoxes = kColumns * sizeof(T) / kLineBytes, kHeld = kColumns / 8;
  static constexpr int kStepToSend = 5, kNothingHeld = -1;

  const TensorArguments& arguments_;
  // Half of a 16-bit strip fills the staging area. The other half waits in registers, and leaves
  // while the next strip is under way: all blocks finish their tiles at once, and the tensor cores
  // would idle while memory took that burst.
  u32 held_[kHeld];
  Coordinates held_at_ = {kNothingHeld, 0, 0};
};

}  // namespace tw
