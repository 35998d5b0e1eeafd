// The kernels of gemm/weights.h, for vectors of any width.
//
//   for each tile of kPanelDepth steps      copy each column's bytes, so that they share no cache
//   set
//     for each chunk of 16 bytes            transpose its eight 16-bit words
//       for each step in it                 turn four vectors of weights into floats, and use them
#include "gemm/weights.h"

#include <algorithm>

#include "isa/arithmetic.h"

#if defined(__AVX2__)
#include <immintrin.h>
#endif

namespace tilewise::gemm {
inline namespace TILEWISE_ISA {
namespace {

#if defined(__AVX512F__)
constexpr int kBytes = 64;
#elif defined(__AVX2__)
constexpr int kBytes = 32;
#else
constexpr int kBytes = 16;
#endif

constexpr int kLanes = kBytes / 4, kVectors = 4, kColumns = kVectors * kLanes;

using Floats = VectorOf<float, kBytes>;
using Bits = VectorOf<uint32_t, kBytes>;
using Halves = VectorOf<uint16_t, kBytes>;
using SignedHalves = VectorOf<int16_t, kBytes>;

// One chunk from each of several addresses, which lie `stride` apart.
Halves load_chunks(const char* first, [[maybe_unused]] int stride) {
#if defined(__AVX2__)
  const auto pair = [=](int i) {
    return _mm256_set_m128i(load<__m128i>(first + (i + 1) * stride),
                            load<__m128i>(first + i * stride));
  };
#endif
#if defined(__AVX512F__)
  return Halves(_mm512_maskz_inserti64x4(0xff, _mm512_castsi256_si512(pair(0)), pair(2), 1));
#elif defined(__AVX2__)
  return Halves(pair(0));
#else
  return load<Halves>(first);
#endif
}

Floats load_float16(const uint16_t* bits) {
#if defined(__AVX512F__)
  return _mm512_maskz_cvtph_ps(0xffff, load<__m256i>(bits));
#elif defined(__AVX2__)
  return _mm256_cvtph_ps(load<__m128i>(bits));
#else
  Floats values;
  for (int lane = 0; lane < kLanes; ++lane) values[lane] = widen(Float16{bits[lane]});
  return values;
#endif
}

template <int kSide, size_t... kIndex>
Halves interleave(Halves x, Halves y, std::index_sequence<kIndex...>) {
#define TILEWISE_SOURCE kIndex / 8 * 8 + 4 * kSide + kIndex % 8 / 2 + kIndex % 2 * 2 * kLanes
#if defined(__clang__)
  return __builtin_shufflevector(x, y, (TILEWISE_SOURCE)...);
#else
  return __builtin_shuffle(x, y, Halves{(TILEWISE_SOURCE)...});
#endif
#undef TILEWISE_SOURCE
}

// Within each 16 bytes, the first or the last four words of x and of y take turns.
template <int kSide>
Halves interleave(Halves x, Halves y) {
  return interleave<kSide>(x, y, std::make_index_sequence<2 * kLanes>{});
}

template <Weight kWeight>
class Kernels {
  static constexpr bool kInteger = kWeight <= Weight::int4, kScaled = kWeight <= Weight::e2m1;
  static constexpr int kBits = kWeight == Weight::int4 || kWeight == Weight::e2m1 ? 4
                               : kScaled                                          ? 8
                               : kWeight == Weight::float32                       ? 32
                                                                                  : 16;
  // The others reach float32 by interleaving.
  static constexpr bool kThroughFloat16 = !kInteger && kWeight <= Weight::float16;
  static constexpr int kSteps = 8 * kChunkBytes / kBits;  // In a chunk.
  static constexpr int kTileBytes = kPanelDepth * kBits / 8;
  static constexpr int kPitch = kTileBytes == 64 ? 64 : kTileBytes + 64;

  // A chunk of each column. Row h has word h of each; or, of 8-bit floats, code h.
  using Element = std::conditional_t<kThroughFloat16, uint16_t, uint32_t>;
  using Chunk = Element[kThroughFloat16 ? kSteps : std::min(kSteps, 8)][kColumns];

  // Half of the columns. They are loaded in such an order that the floats come out in theirs.
  [[gnu::always_inline]] static void transpose(const char* tile, Halves (&words)[8]) {
    TILEWISE_UNROLL for (int i = 0; i < 8; ++i) {
      const int column = kThroughFloat16 ? i : i / 4 * kLanes + i % 4;
      words[i] = load_chunks(tile + column * kPitch, (kThroughFloat16 ? 8 : 4) * kPitch);
    }
    TILEWISE_UNROLL for (int round = 0; round < 3; ++round) {
      Halves mixed[8];
      TILEWISE_UNROLL for (int i = 0; i < 4; ++i) {
        mixed[2 * i] = interleave<0>(words[i], words[i + 4]);
        mixed[2 * i + 1] = interleave<1>(words[i], words[i + 4]);
      }
      TILEWISE_UNROLL for (int i = 0; i < 8; ++i) words[i] = mixed[i];
    }
  }

  [[gnu::always_inline]] static void prepare(const char* tile, Chunk& chunk, int first) {
    Halves words[8];
    transpose(tile + first * kPitch, words);
    const auto put = [&](int row, auto halves) { store(&chunk[row][first], halves); };
    const auto join = [&](int row, Halves low, Halves high) {
      store(&chunk[row][first], interleave<0>(low, high));
      store(&chunk[row][first + kLanes], interleave<1>(low, high));
    };
    TILEWISE_UNROLL for (int h = 0; h < 8; ++h) {
      const Halves word = words[h];
      if constexpr (kInteger) {
        join(h, kBits == 8 ? word ^ 0x8080 : word, Halves{} + 0x7f80);
      } else if constexpr (kWeight == Weight::e4m3) {
        put(2 * h, e4m3_as_float16(Halves(SignedHalves(word << 8) >> 1)));
        put(2 * h + 1, e4m3_as_float16(Halves(SignedHalves(word) >> 1) & 0xff80));
      } else if constexpr (kWeight == Weight::e5m2) {
        put(2 * h, word << 8), put(2 * h + 1, word & 0xff00);
      } else if constexpr (kWeight == Weight::e2m1) {
        TILEWISE_UNROLL for (int j = 0; j < 4; ++j) {
          put(8 * j + h, Halves(SignedHalves(word << (12 - 4 * j)) >> 3) & 0x8e00);
        }
      } else if constexpr (kWeight == Weight::float16) {
        put(h, word);
      } else if constexpr (kWeight == Weight::bfloat16) {
        join(h, Halves{}, word);
      } else if (h % 2) {
        join(h / 2, words[h - 1], word);
      }
    }
  }

  // An integer's word lies under an exponent of all ones. One mask then leaves the code j of it as
  // the float 2^p + code + offset, from which the rest is subtracted exactly.
  static constexpr uint32_t power_for(int j) { return uint32_t(127 + 23 - kBits * j) << 23; }
  static constexpr uint32_t mask_for(int j) {
    return power_for(j) | ((1u << kBits % 32) - 1) << kBits * j;
  }
  static Floats excess_for(int j) {
    return Floats(Bits{} + (power_for(j) | 1u << (kBits * (j + 1) - 1)));
  }

  // Calls use(step, v, values) for the vectors of each step in turn.
  template <class Use>
  [[gnu::always_inline]] static void for_each_step(const Chunk& chunk, const float* scales,
                                                   const float* zeros, const Use& use) {
    Floats factors[kVectors];
    TILEWISE_UNROLL for (int v = 0; v < kVectors; ++v) {
      factors[v] = kScaled ? load<Floats>(scales + v * kLanes) : Floats{};
    }
    const auto integers = [&](int step, int h, int j, int v, Floats excess) {
      const Floats code = Floats(load<Bits>(&chunk[h][v * kLanes]) & mask_for(j)) - excess;
      use(step, v, code * factors[v]);
    };
    if constexpr (kWeight == Weight::int4) {
      _Pragma("GCC unroll 1") for (int j = 0; j < 4; ++j) {
        Floats excess[kVectors];
        TILEWISE_UNROLL for (int v = 0; v < kVectors; ++v) {
          excess[v] = excess_for(j) + load<Floats>(zeros + v * kLanes);
        }
        TILEWISE_UNROLL for (int h = 0; h < 8; ++h) {
          TILEWISE_UNROLL for (int v = 0; v < kVectors; ++v) {
            integers(8 * j + h, h, j, v, excess[v]);
          }
        }
      }
    } else if constexpr (kWeight == Weight::int8) {
      Floats excess[2][kVectors];
      TILEWISE_UNROLL for (int i = 0; i < 2 * kVectors; ++i) {
        const int j = i / kVectors, v = i % kVectors;
        excess[j][v] = excess_for(j) + load<Floats>(zeros + v * kLanes);
      }
      _Pragma("GCC unroll 1") for (int h = 0; h < 8; ++h) {
        TILEWISE_UNROLL for (int i = 0; i < 2 * kVectors; ++i) {
          const int j = i / kVectors, v = i % kVectors;
          integers(2 * h + j, h, j, v, excess[j][v]);
        }
      }
    } else {
      _Pragma("GCC unroll 4") for (int step = 0; step < kSteps; ++step) {
        TILEWISE_UNROLL for (int v = 0; v < kVectors; ++v) {
          Floats values;
          if constexpr (kThroughFloat16) {
            values = load_float16(&chunk[step][v * kLanes]);
          } else {
            values = load<Floats>(&chunk[step][v * kLanes]);
          }
          if (kWeight == Weight::e4m3) values *= 0x1p8f;
          if (kWeight == Weight::e2m1) values *= 0x1p14f;
          use(step, v, kScaled ? values * factors[v] : values);
        }
      }
    }
  }

  // Only the bytes that hold weights are read. Past them, the tile keeps whatever it had.
  static void copy_tile(const Panel& panel, int64_t k, int64_t depth, char* tile) {
    const char* column = panel.data + k * kBits / 8;
    const int64_t stride = panel.column_stride, columns = panel.columns;
    if (depth < kPanelDepth || columns < kColumns) std::memset(tile, 0, kColumns * kPitch);
    if (depth < kPanelDepth) {
      const int64_t bytes = kBits == 4 ? (depth + 31) / 32 * kChunkBytes : depth * kBits / 8;
      for (int64_t i = 0; i < columns; ++i)
        std::memcpy(tile + i * kPitch, column + i * stride, bytes);
      return;
    }
    for (int64_t i = 0; i < columns; ++i, column += stride, tile += kPitch) {
      TILEWISE_UNROLL for (int at = 0; at < kTileBytes; at += kBytes) {
        store(tile + at, load<Bits>(column + at));
      }
    }
  }

  // Calls use(step, v, values), with steps that count from the panel's k.
  template <class Use>
  [[gnu::always_inline]] static void walk(const Panel& panel, const Use& use) {
    static constexpr float kNoZeros[kColumns] = {};
    const int64_t block_floats = (1 + panel.has_zero_points) * kColumns;
    const float* scales = panel.scales + panel.k / panel.block_length * block_floats;
    int64_t left_in_block = panel.block_length - panel.k % panel.block_length;
    Lookahead next = *panel.next;
    alignas(64) char tile[kColumns * kPitch];
    alignas(64) Chunk chunk;
    for (int64_t first = 0; first < panel.depth; first += kPanelDepth) {
      const int64_t depth = std::min(kPanelDepth, panel.depth - first);
      copy_tile(panel, panel.k + first, depth, tile);
      for (int done = 0; done < depth; done += kSteps) {
        _Pragma("GCC unroll 1") for (int column = 0; column < kColumns; column += 2 * kLanes) {
          next.fetch(2 * kLanes * kChunkBytes);
          prepare(tile + done * kBits / 8, chunk, column);
        }
        for_each_step(chunk, scales, panel.has_zero_points ? scales + kColumns : kNoZeros,
                      [&](int step, int v, Floats values) { use(first + done + step, v, values); });
        left_in_block -= kSteps;
        if (left_in_block <= 0) scales += block_floats, left_in_block = panel.block_length;
      }
    }
    *panel.next = next;
  }

  [[gnu::flatten]] static void decode(const Panel& panel, float* values) {
    walk(panel,
         [=](int64_t step, int v, Floats x) { store(values + step * kColumns + v * kLanes, x); });
  }

#if defined(__FMA__) || defined(__aarch64__)
  [[gnu::flatten]] static void multiply_row(const Panel& panel, const float* row, float* sums) {
    Floats totals[kVectors];
    TILEWISE_UNROLL for (int v = 0; v < kVectors; ++v) totals[v] = load<Floats>(sums + v * kLanes);
    walk(panel, [&](int64_t step, int v, Floats x) {
      const Floats factor = row[step] - Floats{};
#if defined(__AVX512F__)
      totals[v] = _mm512_fmadd_ps(factor, x, totals[v]);
#elif defined(__AVX2__)
      totals[v] = _mm256_fmadd_ps(factor, x, totals[v]);
#else
      for (int i = 0; i < kLanes; ++i) totals[v][i] = std::fma(factor[i], x[i], totals[v][i]);
#endif
    });
    TILEWISE_UNROLL for (int v = 0; v < kVectors; ++v) store(sums + v * kLanes, totals[v]);
  }
#else
  static constexpr std::nullptr_t multiply_row = nullptr;
#endif

 public:
  static constexpr WeightKernel kernel() { return {kColumns, decode, multiply_row}; }
};

template <int... kWeight>
WeightKernel find(Weight weight, std::integer_sequence<int, kWeight...>) {
  static constexpr WeightKernel kAll[] = {Kernels<Weight(kWeight)>::kernel()...};
  return kAll[int(weight)];
}

}  // namespace

WeightKernel weight_kernel(Weight weight) {
  return find(weight, std::make_integer_sequence<int, int(Weight::float32) + 1>{});
}

}  // namespace TILEWISE_ISA
}  // namespace tilewise::gemm
