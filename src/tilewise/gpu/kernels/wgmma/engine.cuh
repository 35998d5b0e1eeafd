// The engine for Hopper's wgmma. Each consumer warp group multiplies 64 rows.
#pragma once

#include "../tensor/pieces.cuh"
#include "float_copier.cuh"
#include "instruction.cuh"
#include "lead.cuh"
#include "relay.cuh"
#include "strip_writer.cuh"

namespace tw {

// The plan gives the tile's width, from kLeastColumns to kColumns_.
template <int kColumns_, int kLeastColumns, int kLayout_, int kBuffers = 2>
class WgmmaEngine : public StripWriter<kColumns_, kLeastColumns, kBuffers>, public Relay {
 public:
  static constexpr int kStrips = 1, kColumns = kColumns_, kSums = kColumns / 2, kLayout = kLayout_;

  TW_DEVICE WgmmaEngine(const TensorArguments& arguments, int warp, char* staging)
      : StripWriter<kColumns, kLeastColumns, kBuffers>(arguments, staging, arguments.ring.columns),
        Relay(arguments, warp),
        ring_(arguments.ring),
        floats_(arguments, warp * kStripRows),
        a_start_(arguments.ring.a_start + warp / kWarpsPerGroup * kBoxBytes),
        warp_(warp) {}

  TW_DEVICE int first_row() const { return warp_ * kStripRows; }
  TW_DEVICE int first_column() const { return 0; }

  TW_DEVICE void begin(Leg leg, const Tile& strip, bool has_next) {
    Relay::begin(leg);
    const int top = strip.row - warp_ % kWarpsPerGroup * kStripRows;
    is_idle_ = has_bands() && top >= row_end(this->arguments().shape, strip);
    has_next_ = has_next;
  }

  TW_DEVICE bool relay(float (&sums)[1][kSums], const Tile& strip) const {
    return strip.row >= row_end(this->arguments().shape, strip) || pass(sums, this->columns() / 2);
  }

  template <class A, class B, bool kATransposed = false, bool kBTransposed = false, class Sum>
  TW_DEVICE void sweep(Sum (&sums)[1][kSums], const Pass& pass, bool accumulate) {
    if (!accumulate) define(sums[0]);
    if (kGrouped && is_idle_) return sit_out(pass.steps);
    const Lead lead = lead_for(pass.steps, kColumns == 256 ? 2 : 0);
    const auto run = [&](auto least, auto most) {
      add_steps<A, B, kATransposed, kBTransposed, least.value, most.value>(sums[0], pass.steps,
                                                                           lead, accumulate);
    };
    // A loop for each width is slow to compile, but only a wide tile's step hides a branch inside.
    if constexpr (kColumns > 128) {
      run(Constant<kLeastColumns>{}, Constant<kColumns>{});
    } else {
      with_width<kLeastColumns, kColumns>(this->columns(), [&](auto width) { run(width, width); });
    }
  }

  // The large product joins the total while the cross products are still running.
  TW_DEVICE void three_products(float (&total)[kSums], float (&cross)[kSums], const Pass& pass) {
    constexpr int kLow = 2;  // A stage has two slices of highs, then their lows.
    float large[kSums];
    define(large), define(cross);
#pragma unroll
    for (float& sum : total) sum = 0;

    const auto add_large = [&](auto a, auto b, bool accumulate) {
#pragma unroll
      for (int i = 0; i < kLow; ++i) {
        wgmma<kColumns, Half, Half>(large, a.slice(i), b.slice(i), accumulate || i > 0);
      }
    };
    const auto add_cross = [&](auto a, auto b, bool accumulate) {
#pragma unroll
      for (int i = 0; i < kLow; ++i) {
        wgmma<kColumns, Half, Half>(cross, a.slice(i), b.slice(kLow + i), accumulate || i > 0);
        wgmma<kColumns, Half, Half>(cross, a.slice(kLow + i), b.slice(i), true);
      }
    };

    const Lead lead = lead_for(pass.steps, 4);
    int step = 0;
#pragma unroll 1
    do {
      lead.yield_at(step);
      pin(large);
      multiply(step == 0, [&](auto a, auto b) {
        add_large(a, b, false);
        add_cross(a, b, step > 0);
      });
      multiply(false, [&](auto a, auto b) {
        add_large(a, b, true);
        commit_wgmma();
        add_cross(a, b, true);
      });
      pin(large);
#pragma unroll
      for (int i = 0; i < kSums; ++i) total[i] += large[i];
    } while ((step += 2) < pass.steps);
    lead.finish();
    drain();
    pin(cross);
  }

  // For float32 in pieces, likewise. The cross products join the total before they can drift.
  TW_DEVICE void six_products(float (&total)[kSums], const Pass& pass) {
    constexpr int kStepsPerStretch = 32;
#pragma unroll
    for (float& sum : total) sum = 0;
#pragma unroll 1
    for (int left = pass.steps; left > 0; left -= kStepsPerStretch) {
      float cross[kSums];
      const int steps = smaller(left, kStepsPerStretch);
      this->arguments().b_transposed ? stretch_of_pieces<true>(total, cross, steps)
                                     : stretch_of_pieces<false>(total, cross, steps);
#pragma unroll
      for (int i = 0; i < kSums; ++i) total[i] += cross[i];
    }
  }

 protected:
  // issue(a, b) starts the stage's instructions.
  template <class Issue>
  TW_DEVICE void multiply(bool first, Issue issue) {
    ring_.wait_until_full();
    begin_wgmma();
    issue(SharedOperand<false>{ring_.address() + a_start_}, SharedOperand<false>{ring_.address()});
    commit_wgmma();
    end_step(first);
  }

  // The second group holds `lead` stages meanwhile. In a pass that is shorter than the ring, the
  // first could come to the barrier twice before it. In bands, a group may sit a tile out.
  TW_DEVICE Lead lead_for(int steps, u32 lead) const {
    const RingLayout& layout = ring_.layout();
    const bool fits = lead < layout.stages && steps >= layout.stages;
    if (!lead || !has_next_ || layout.rows == kBoxLines || has_bands() || !fits) return {};
    return {warp_ < kWarpsPerGroup, int(steps - lead)};
  }

 private:
  TW_DEVICE bool has_bands() const { return kGrouped && this->arguments().shape.cut != Cut::kNone; }

  // The tile has from kLeast to kMost columns.
  template <class A, class B, bool kATransposed, bool kBTransposed, int kLeast, int kMost,
            class Sum>
  TW_DEVICE void add_steps(Sum (&sums)[kSums], int steps, const Lead& lead, bool accumulate) {
    const int step_to_send = smaller(5, steps - 1);
    pin<kMost / 2>(sums);
    int step = 0;
#pragma unroll 1
    do {
      lead.yield_at(step);
      ring_.wait_until_full();
      const SharedOperand<kATransposed> a{ring_.address() + a_start_};
      const SharedOperand<kBTransposed> b{ring_.address()};
      with_width<kLeast, kMost>(this->columns(), [&](auto width) {
        begin_wgmma();
#pragma unroll
        for (int i = 0; i < a.kSlices; ++i) {
          wgmma<width.value, A, B, kATransposed, kBTransposed>(sums, a.slice(i), b.slice(i),
                                                               accumulate || step > 0 || i > 0);
        }
        commit_wgmma();
      });
      end_step(step == 0);
      if (sizeof(A) == 2 && step == step_to_send) this->template send_held<kMost>();
    } while (++step < steps);
    lead.finish();
    drain();
    pin<kMost / 2>(sums);
  }

  // For a warp group whose rows all lie beyond their group's end.
  TW_DEVICE void sit_out(int steps) {
    this->template send_held<kColumns>();
#pragma unroll 1
    do {
      ring_.wait_until_full();
      __syncwarp();
      ring_.advance();
      ring_.release_last();
    } while (--steps);
  }

  // Once all but the last committed group of instructions are done, the stage before goes back.
  TW_DEVICE void end_step(bool first) {
    wait_for_wgmma<1>();
    if (!first) ring_.release_last();
    ring_.advance();
  }

  // Ends a run of steps.
  TW_DEVICE void drain() const {
    wait_for_wgmma<0>();
    ring_.release_last();
  }

  // The warp's rows of a, for one of the two slices of a step.
  TW_DEVICE void cut(u32 (&pieces)[kPieces][4], int which) const {
    FloatReader::Slice pairs;
    floats_.read(pairs, which);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const Pieces own = pieces_of(bit_cast<u32>(pairs[i].at[0]), bit_cast<u32>(pairs[i].at[1]));
#pragma unroll
      for (int piece = 0; piece < kPieces; ++piece) pieces[piece][i] = own.at[piece];
    }
#pragma unroll
    for (auto& words : pieces) pin(words);
  }

  // A narrow tile cuts the next slice of a while the cross products of the last still run. A wide
  // one lacks the registers for that, and takes even its large product in halves.
  template <bool kBTransposed>
  TW_DEVICE void stretch_of_pieces(float (&total)[kSums], float (&cross)[kSums], int steps) {
    constexpr int kBoxes = kColumns / kBoxLines, kPlaneBytes = kBoxes * kBoxBytes;
    float large[kSums / kBoxes];
    define(large), define(cross);
    u32 slices[2 / kBoxes][kPieces][4];
    int step = 0;
#pragma unroll 1
    do {
      ring_.wait_until_full();
      const u32 first = ring_.base() + PiecePlanes::start(ring_);
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const auto b = [&](int piece, int box) {
          return SharedOperand<kBTransposed>{first + piece * kPlaneBytes + box * kBoxBytes}.slice(
              2 * PiecePlanes::half(ring_) + i);
        };
        if (kBoxes > 1) wait_for_wgmma<0>();
        auto& a = slices[i % (2 / kBoxes)];
        cut(a, i);
#pragma unroll
        for (int box = 0; box < kBoxes; ++box) {
          pin(large);
          begin_wgmma();
          wgmma<kBTransposed>(large, a[0], b(0, box), false);
          commit_wgmma();
          int count = 0;
          for_each_cross_product([&](int a_piece, int b_piece) {
            if ((kBoxes > 1 && count >= 2) == box) {
              wgmma<kBTransposed>(cross, a[a_piece], b(b_piece, 0), step || i || count);
            }
            ++count;
          });
          commit_wgmma();
          wait_for_wgmma<1>();
          if (i == 0 && box == 0 && step > 0) ring_.release_last();
          pin(large);
#pragma unroll
          for (int j = 0; j < kSums / kBoxes; ++j) total[box * kSums / kBoxes + j] += large[j];
          if (kBoxes > 1) pin(total);  // Or the compiler would give `large` two places.
        }
      }
      ring_.advance(), floats_.advance();
    } while (++step < steps);
    drain();
    pin(cross);
  }

 protected:
  Ring ring_;
  FloatReader floats_;
  u32 a_start_;
  int warp_;
  bool is_idle_, has_next_;
};

}  // namespace tw
