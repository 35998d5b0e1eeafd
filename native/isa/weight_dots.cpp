// The dot-product kernel of gemm/weights.h.
//
//   for each tile of a few rows and columns
//     for each block along K
//       for each 32 steps           sums[i][j] += a[i] * codes[j], with lanes along K
//       totals[i][j] += sums[i][j] * scale[j]
#include <algorithm>

#include "isa/dot.h"
#include "isa/weights.h"

namespace tilewise::gemm {
inline namespace TILEWISE_ISA {
namespace weights {
namespace {

constexpr int kInStep = kDotSteps / kLanes;

// Each lane gets one of a chunk's words, in turn and round and round. Vector v of a step has these.
Bits widen_words(const char* chunk, [[maybe_unused]] int v) {
#if defined(__AVX512F__)
  return Bits(
      _mm512_maskz_cvtepu16_epi32(0xffff, _mm256_broadcastsi128_si256(load<__m128i>(chunk))));
#elif defined(__AVX2__)
  return Bits(_mm256_cvtepu16_epi32(load<__m128i>(chunk)));
#else
  return __builtin_convertvector(load<VectorOf<uint16_t, 8> >(chunk + v % 2 * 8), Bits);
#endif
}

Halves repeat_words(const char* chunk) {
#if defined(__AVX512F__)
  return Halves(_mm512_maskz_broadcast_i32x4(0xffff, load<__m128i>(chunk)));
#elif defined(__AVX2__)
  return Halves(_mm256_broadcastsi128_si256(load<__m128i>(chunk)));
#else
  return load<Halves>(chunk);
#endif
}

Halves bytes_as_words(const char* bytes) {
#if defined(__AVX512F__)
  return Halves(_mm512_cvtepi8_epi16(load<__m256i>(bytes)));
#elif defined(__AVX2__)
  return Halves(_mm256_cvtepi8_epi16(load<__m128i>(bytes)));
#else
  return __builtin_convertvector(load<VectorOf<int8_t, 8> >(bytes), Halves);
#endif
}

Floats bytes_as_floats(const char* bytes) {
  using Integers = VectorOf<int32_t, kBytes>;
#if defined(__AVX512F__)
  const auto wide = Integers(_mm512_maskz_cvtepi8_epi32(0xffff, load<__m128i>(bytes)));
#elif defined(__AVX2__)
  const auto wide = Integers(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(load<int64_t>(bytes))));
#else
  const auto wide = Integers(__builtin_convertvector(load<VectorOf<int8_t, 4> >(bytes), Integers));
#endif
  return __builtin_convertvector(wide, Floats);
}

// Vector v of a step's 4-bit codes, with of(j) in each lane whose code is the jth of its word.
template <class Vector, class Of, size_t... kLane>
Vector by_nibble(int v, Of of, std::index_sequence<kLane...>) {
  return Vector{of((v * int(sizeof...(kLane)) + int(kLane)) / 8)...};
}

template <class Vector, class Of>
Vector by_nibble(int v, Of of) {
  return by_nibble<Vector>(v, of, std::make_index_sequence<sizeof(Vector) / sizeof(of(0))>{});
}

// One step of one column, whose vectors are in the format's unit.
template <Weight kWeight>
class Step {
 public:
  void read(const char* codes) {
    TILEWISE_UNROLL for (int v = 0; v < kInStep / 2; ++v) {
      if constexpr (kWeight == Weight::e2m1) {
        const auto shifts = by_nibble<Halves>(v, [](int j) { return uint16_t(0x1000 >> 4 * j); });
        halves_[v] = e2m1_as_float16(repeat_words(codes) * shifts);
      } else {
        const Halves words = bytes_as_words(codes + v * 2 * kLanes);
        halves_[v] = kWeight == Weight::e5m2 ? words << 8 : e4m3_as_float16(words << 7);
      }
    }
    asm("" : "+m"(halves_));  // From memory, float16 is converted three times as fast.
  }

  Floats operator[](int v) const {
    return load_float16(reinterpret_cast<const char*>(halves_) + v * kBytes / 2);
  }

 private:
  Halves halves_[kInStep / 2];
};

template <>
class Step<Weight::int8> {
 public:
  void read(const char* codes) { codes_ = codes; }
  Floats operator[](int v) const { return bytes_as_floats(codes_ + v * kLanes); }

 private:
  const char* codes_;
};

template <>
class Step<Weight::int4> {
 public:
  void read(const char* codes) {
    uint32_t exponent = kExponent;
    asm("" : "+r"(exponent));  // Or the compiler would set it anew after each mask.
    for (int v = 0; v < kParts; ++v) words_[v] = widen_words(codes, v) | exponent;
  }

  Floats operator[](int v) const {
    const Bits mask = by_nibble<Bits>(v, [](int j) { return mask_for(4, j); });
    const Bits excess = by_nibble<Bits>(v, [](int j) { return excess_for(4, j); });
    return Floats(words_[v % kParts] & mask) - Floats(excess);
  }

 private:
  static constexpr int kParts = kLanes < 8 ? 2 : 1;
  Bits words_[kParts];
};

template <Weight kWeight, bool kZeroPoints, int kRows, int kColumns>
[[gnu::flatten]] void multiply(const Dots& dots, int64_t row) {
  constexpr int kStepBytes = kDotSteps * bits_of(kWeight) / 8;
  // Floats are read a step early, so that nothing waits for their trip through memory.
  constexpr bool kEarly = kWeight > Weight::int4;
  const Panel& panel = dots.panel;
  const int64_t last = (panel.depth / kDotSteps - 1) * kStepBytes;
  const int64_t depth = panel.depth, block_length = std::min(panel.block_length, depth);
  const float* a[kRows];
  for (int i = 0; i < kRows; ++i) a[i] = dots.a + std::min(row + i, dots.rows - 1) * dots.a_pitch;

  for (int64_t first = 0; first < panel.columns; first += kColumns) {
    const char* codes[kColumns];
    const float* scales[kColumns];
    for (int j = 0; j < kColumns; ++j) {
      const int64_t column = std::min(first + j, panel.columns - 1);
      codes[j] = panel.data + column * panel.column_stride, scales[j] = dots.scales[column];
    }
    const char* next = codes[0] + kColumns * panel.column_stride;
    Floats totals[kRows][kColumns] = {};
    int64_t k = 0, at = 0;
    Step<kWeight> buffers[2][kColumns];
    for (int j = 0; j < kColumns * kEarly; ++j) buffers[0][j].read(codes[j]);
    for (int64_t block = 0; k < depth; block += 1 + kZeroPoints) {
      Floats sums[kRows][kColumns] = {};
      const int64_t end = std::min(k + block_length, depth);
      do {
        const int turn = kEarly & uint64_t(k) / kDotSteps;
        Step<kWeight>*steps = buffers[turn], *coming = buffers[turn ^ kEarly];
        const int64_t from = kEarly ? std::min(at + kStepBytes, last) : at;
        TILEWISE_UNROLL for (int j = 0; j < kColumns; ++j) coming[j].read(codes[j] + from);
        // As much of the next tile as is read of this one, in the order of memory.
        TILEWISE_UNROLL for (int line = 0; line < kColumns * kStepBytes; line += 64) {
          __builtin_prefetch(next + kColumns * at + line, 0, 2);
        }
        TILEWISE_UNROLL for (int v = 0; v < kInStep; ++v) {
          TILEWISE_UNROLL for (int j = 0; j < kColumns; ++j) {
            Floats x = steps[j][v];
            if (kZeroPoints) x -= scales[j][block + 1];
            TILEWISE_UNROLL for (int i = 0; i < kRows; ++i) {
              sums[i][j] = multiply_add(load<Floats>(a[i] + k + v * kLanes), x, sums[i][j]);
            }
          }
        }
        k += kDotSteps, at += kStepBytes;
        asm("" : "+r"(k), "+r"(at));  // Or the compiler works them out anew after each block.
      } while (k < end);
      TILEWISE_UNROLL for (int j = 0; j < kColumns; ++j) {
        const Floats scale = (scales[j][block] - Floats{}) * unit_of(kWeight);
        TILEWISE_UNROLL for (int i = 0; i < kRows; ++i) {
          totals[i][j] = multiply_add(sums[i][j], scale, totals[i][j]);
        }
      }
    }
    for (int i = 0; i < std::min<int64_t>(kRows, dots.rows - row); ++i) {
      for (int j = 0; j < kColumns; ++j) {
        dots.sums[(row + i) * dots.sums_pitch + first + j] = add_lanes<float>(totals[i][j]);
      }
    }
  }
}

template <Weight kWeight, bool kZeroPoints = false>
void multiply(const Dots& dots) {
  if constexpr (kWeight <= Weight::int4 && !kZeroPoints) {
    if (dots.panel.has_zero_points) return multiply<kWeight, true>(dots);
  }
  constexpr int kMostRows = kLanes > 4 ? 4 : 1;
  for (int64_t row = 0; row < dots.rows; row += kMostRows) {
    if constexpr (kMostRows > 1) {
      if (dots.rows - row > 2) {
        multiply<kWeight, kZeroPoints, kMostRows, 2>(dots, row);
        continue;
      }
      if (dots.rows - row == 2) return multiply<kWeight, kZeroPoints, 2, 4>(dots, row);
    }
    multiply<kWeight, kZeroPoints, 1, 4>(dots, row);
  }
}

bool is_moderate(const float* values, int64_t count, float least) {
  uint32_t below = UINT32_MAX, above = 0;
  for (int64_t i = 0; i < count; ++i) {
    const uint32_t size = load<uint32_t>(values + i) & INT32_MAX;
    below = std::min(below, size - 1), above = std::max(above, size);  // Zero wraps round.
  }
  return below >= bit_cast<uint32_t>(least) && above <= bit_cast<uint32_t>(kMostModerate);
}

}  // namespace
}  // namespace weights

void add_dot_kernel(Weight weight, WeightKernel& kernel) {
  using weights::multiply;
  static constexpr void (*kAll[])(const Dots&) = {multiply<Weight::int8>, multiply<Weight::int4>,
                                                  multiply<Weight::e4m3>, multiply<Weight::e5m2>,
                                                  multiply<Weight::e2m1>};
  if (weight <= Weight::e2m1) kernel.dot = kAll[int(weight)];
  kernel.is_moderate = weights::is_moderate;
}

}  // namespace TILEWISE_ISA
}  // namespace tilewise::gemm
