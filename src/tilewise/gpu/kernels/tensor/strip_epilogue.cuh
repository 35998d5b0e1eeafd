// The epilogue for a strip of a direct output, in the registers where the tensor cores leave it.
// strips.cuh has the layout. Each form of addend has a loop of its own, as the tensor cores wait.
#pragma once

#include "arguments.cuh"

namespace tw {

// T is a sum as the result sees it. Rows and columns beyond the result's gain zero.
template <class T>
class StripAddend {
 public:
  TW_DEVICE StripAddend(const TensorArguments& arguments, const Tile& strip, int columns)
      : output_(arguments.output), addend_(output_.addend) {
    const int row = strip.row + lane() / 4, column = strip.column + lane() % 4 * 2;
    first_ = output_.addend_matrix(arguments.shape, strip) + row * addend_.row_stride +
             column * addend_.column_stride;
    rows_left_ = row_end(arguments.shape, strip) - row,
    columns_left_ = smaller<int>(column_end(arguments.shape, strip) - column, columns);
  }

  template <class Stored, class Sum, int N>
  TW_DEVICE void add_shared_row(Sum (&sums)[N]) const {
#pragma unroll
    for (int j = 0; j < N / 4; ++j) {
      const Words<Stored> pair = load_pair<Stored>(first_, j, 8 * j < columns_left_);
#pragma unroll
      for (int i = 0; i < 4; ++i) sums[4 * j + i] += value<Stored>(pair, i % 2);
    }
  }

  // With several loads in flight.
  template <class Stored, class Sum, int N>
  TW_DEVICE void add_dense(Sum (&sums)[N]) const {
    constexpr int kAtOnce = N * sizeof(Stored) < 128 ? N : 128 / sizeof(Stored);
    const Scaling<T> scaling(output_, true);
    const char* lines[] = {first_, first_ + 8 * addend_.row_stride};
    const int columns[] = {rows_left_ > 0 ? columns_left_ : 0, rows_left_ > 8 ? columns_left_ : 0};
#pragma unroll
    for (int start = 0; start < N; start += kAtOnce) {
      Words<Stored> pairs[kAtOnce / 2];
#pragma unroll
      for (int i = start; i < start + kAtOnce; i += 2) {
        const int half = i / 2 % 2;
        pairs[(i - start) / 2] = load_pair<Stored>(lines[half], i / 4, i / 4 * 8 < columns[half]);
      }
#pragma unroll
      for (int i = start; i < start + kAtOnce; ++i) {
        const T addend = value<Stored>(pairs[(i - start) / 2], i % 2);
        sums[i] = scaling(sums[i], addend);
      }
    }
  }

  // Without `reads`, it only scales.
  template <class Stored, class Other, class Sum, int N>
  TW_DEVICE void add_per_row(Sum (&sums)[N], bool reads) const {
    T addends[2] = {};
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const char* address = first_ + 8 * half * addend_.row_stride;
      if (!reads || 8 * half >= rows_left_) continue;
      addends[half] = holds<Stored, Other>() ? convert<T>(*(const Stored*)address)
                                             : convert<T>(*(const Other*)address);
    }
    const Scaling<T> scaling(output_, reads);
#pragma unroll
    for (int i = 0; i < N; ++i) sums[i] = scaling(sums[i], addends[i / 2 % 2]);
  }

  // Whether it has the first of two types, of which the second would be float32.
  template <class Stored, class Other>
  TW_DEVICE bool holds() const {
    return kSame<Stored, Other> || addend_.encoding.type != Type::kFloat32;
  }

 private:
  template <class Stored>
  using Words = Vector<u32, sizeof(Stored) / 2>;

  // These rows have an even length, so no pair straddles the end of one.
  template <class Stored>
  static TW_DEVICE Words<Stored> load_pair(const char* line, int group, bool exists) {
    return exists ? *(const Words<Stored>*)((const Stored*)line + 8 * group) : Words<Stored>{};
  }

  template <class Stored>
  static TW_DEVICE T value(Words<Stored> pair, int which) {
    if constexpr (kSame<Stored, BFloat>) {
      return bit_cast<float>(which ? pair.at[0] & 0xffff0000u : pair.at[0] << 16);
    } else {
      return convert<T>(bit_cast<Vector<Stored, 2>>(pair).at[which]);
    }
  }

  const Output& output_;
  const Addend& addend_;
  const char* first_;
  int rows_left_, columns_left_;
};

// A bias of the operands' 16-bit type that all rows share. The lanes load it before the main loop,
// and hand it round afterwards, which saves each tile a wait for memory.
template <class Narrow, int kColumns>
class EarlyBias {
 public:
  TW_DEVICE EarlyBias(const TensorArguments& arguments, const Tile& strip) {
    const Output& output = arguments.output;
    exists_ = !kOnlyScales && output.addend_form == AddendForm::kSharedRow &&
              is_direct(arguments, strip) &&
              (kLayer || output.addend.encoding.type != Type::kFloat32);
    if (!exists_) return;
    const u32* pairs = (const u32*)output.addend_matrix(arguments.shape, strip) + strip.column / 2;
    const int count = (column_end(arguments.shape, strip) - strip.column) / 2;
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      const int at = i * kWarp + lane();
      if (at < count) pairs_[i] = pairs[at];
    }
  }

  TW_DEVICE bool exists() const { return exists_; }

  TW_DEVICE void add_to(float (&sums)[kColumns / 2]) const {
#pragma unroll
    for (int j = 0; j < kColumns / 8; ++j) {
      const u32 pair = __shfl_sync(~0u, pairs_[j / 8], j % 8 * 4 + lane() % 4);
#pragma unroll
      for (int i = 0; i < 4; ++i) sums[4 * j + i] += widen(Narrow{u16(pair >> i % 2 * 16)});
    }
  }

 private:
  static constexpr int kWords = kColumns / 2 / kWarp;

  bool exists_;
  u32 pairs_[kWords] = {};
};

// The addend has the type Stored, or else T. The strip has this many columns. With kOnlyVectors it
// is a bias for each row or a shared row of Stored, and the scalars are the host's. With
// kEarlyBias, such a shared row never comes here.
template <class T, class Stored, bool kOnlyVectors, bool kEarlyBias = false, class Sum, int N>
TW_DEVICE void scale_and_add(Sum (&sums)[N], const TensorArguments& arguments, const Tile& strip,
                             int columns) {
  constexpr bool kIsSingle = kSame<T, float>;
  using Other = Either<kIsSingle, float, Stored>;
  const Output& output = arguments.output;
  const AddendForm form = output.addend_form;
  if (kOnlyVectors && form == AddendForm::kNone) return output.scale(sums);
  if (!output.scaled && form == AddendForm::kNone) return;
  const StripAddend<T> addend(arguments, strip, columns);
  const bool reads = kOnlyVectors || output.needs_addend<T>();
  if (!reads || form == AddendForm::kPerRow || (kOnlyVectors && kEarlyBias)) {
    addend.template add_per_row<Stored, Other>(sums, reads);
  } else if (!kOnlyVectors && !addend.template holds<Stored, Other>()) {
    if constexpr (!kSame<Other, Stored>) pin(sums);  // Or the widest tiles spill.
    addend.template add_dense<Other>(sums);
  } else if (kOnlyVectors || (kIsSingle && !kEarlyBias && form == AddendForm::kSharedRow)) {
    addend.template add_shared_row<Stored>(sums);
  } else {
    addend.template add_dense<Stored>(sums);
  }
}

// All of the epilogue but a smooth activation and the rounding, which an Engine does as it sends.
template <class T, class Stored, bool kOnlyVectors = false, class Sum, int N>
TW_DEVICE void apply_epilogue(Sum (&sums)[N], const TensorArguments& arguments, const Tile& strip,
                              int columns) {
  if (__builtin_expect(arguments.output.only_rounds, true)) return;
  if constexpr (kOnlyScales) return arguments.output.scale(sums);
  scale_and_add<T, Stored, kOnlyVectors>(sums, arguments, strip, columns);
  // Plans give no other type an activation here.
  if constexpr (kSame<T, float>) arguments.output.activation.rectify(sums);
}

// Whether a strip still lacks a smooth activation after apply_epilogue.
template <class Sum, int kParts>
TW_DEVICE bool activates(const TensorArguments& arguments) {
  return !kOnlyScales && kSame<Sum, float> && kParts == 1 &&
         arguments.output.activation.is_smooth();
}

template <class Stored, class Sum, int N>
TW_DEVICE void activate(const TensorArguments& arguments, Sum (&sums)[N]) {
  if constexpr (kSame<Sum, float>) arguments.output.activation.apply_smooth_for<Stored>(sums);
}

// Calls the lines of a dense addend into a cache, well before they are read.
TW_DEVICE void prefetch_strip(const TensorArguments& arguments, const Tile& strip, int columns) {
  const Output& output = arguments.output;
  const int row = strip.row + lane() / 2, size = output.addend.column_stride;
  if (kBare || __builtin_expect(output.addend_form < AddendForm::kSharedRow, true)) return;
  if (!output.direct) return;
  if (row >= (output.addend.row_stride ? row_end(arguments.shape, strip) : strip.row + 1)) return;
  const char* line = output.addend_matrix(arguments.shape, strip) + row * output.addend.row_stride +
                     i64(strip.column) * size;
  const int bytes = smaller<int>(column_end(arguments.shape, strip) - strip.column, columns) * size;
#pragma unroll 1
  for (int at = lane() % 2 * kLineBytes; at < bytes; at += 2 * kLineBytes) {
    if (output.addend.row_stride) {
      prefetch(line + at);
    } else {
      asm volatile("prefetch.global.L1 [%0];" ::"l"(line + at));
    }
  }
}

}  // namespace tw
