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
    const int last = arguments_.steps - 1;
    float sums[kColumns / 2];
    consumer.template sweep<T, T, kATransposed, kBTransposed>(
        sums, arguments_.steps, false, [&](int step) {
#pragma unroll
          for (int box = 0; box < kBoxes; ++box) {
            if (holding_ && step == smaller(box * kStepsPerBox, last)) send_held(consumer, box);
          }
        });

    if (!output.direct) {
      consumer.writer.template finish_all<float>(sums, output, arguments_.shape, strip);
    } else if (output.type == Type::kFloat32) {
      consumer.writer.template send<float>(strip_coordinates(strip), sums);
    }
    holding_ = output.direct && output.type != Type::kFloat32;
    held_at_ = strip_coordinates(strip);
#pragma unroll
    for (int i = 0; i < kColumns / 4; ++i) held_[i] = round_pair<T>(sums[2 * i], sums[2 * i + 1]);
  }

  TW_DEVICE void close(Consumer<Stages>& consumer) const {
#pragma unroll
    for (int box = 0; box < kBoxes; ++box) {
      if (holding_) send_held(consumer, box);
    }
  }

 private:
  static constexpr int kBoxes = kColumns * sizeof(T) / kLineBytes, kStepsPerBox = 2;

  TW_DEVICE void send_held(Consumer<Stages>& consumer, int box) const {
    consumer.writer.send_box(held_at_, box, [&](int i) { return held_[i]; });
  }

  const TensorArguments& arguments_;
  // A 16-bit strip waits in registers and leaves during the next one's first steps. All blocks
  // finish their tiles at once, and the tensor cores would idle while memory took that burst.
  u32 held_[kColumns / 4];
  Coordinates held_at_;
  bool holding_ = false;
};

}  // namespace tw
