// Small products, and batches of them: each warp reads its fragments straight from the operands.
//
// Nothing waits for a pre-pass or a ring, and any alignment or table will do. Several warps may
// share a tile and take turns along k, in layers that are added in a fixed order.
//
// Tensor cores do not mind the order of rows or terms, so a lane holds a few neighbouring terms of
// kOwn neighbouring rows, which it can read as vectors in either layout.
#pragma once

#include "../tensor/arguments.cuh"
#include "../tensor/pieces.cuh"
#include "instructions.cuh"

namespace tw {

struct FragmentArguments {
  Operand a, b;
  Output output;  // Direct: at most an alpha from the host, and the operands' type or float32.
  i32 log_layers;
  Shape shape;
};

// A lane's kOwn rows × kTerms terms of an operand.
template <class S, int kOwn, int kTerms>
class Patch {
 public:
  static constexpr int kPerWord = 4 / sizeof(S), kWords = kTerms / kPerWord;

  TW_DEVICE Patch(const Operand& operand, i64 offset, int top, int rows, int k)
      : operand_(operand) {
    top += lane() / 4 * kOwn;
    next_ = operand.data + offset + top * operand.row_stride + k * operand.k_stride;
    rows_ = rows - top;
  }

  // Only starts the loads. What lies beyond the rows or `terms` reads as zero.
  TW_DEVICE void fetch(int terms) {
    operand_.k_is_inner ? fetch_lines<kOwn, kTerms>(operand_.row_stride, rows_, terms)
                        : fetch_lines<kTerms, kOwn>(operand_.k_stride, terms, rows_);
  }

  TW_DEVICE void advance(int terms) { next_ += terms * operand_.k_stride; }

  TW_DEVICE void arrange(u32 (&words)[kOwn][kWords]) {
    if (kPerWord > 1 && !as_vectors_) {
#pragma unroll
      for (int i = 0; i < kOwn * kWords; ++i) {
        fetched_[i] = __byte_perm(fetched_[2 * i], fetched_[2 * i + 1], 0x5410);
      }
    }
#pragma unroll
    for (int i = 0; i < kOwn * kWords; ++i) {
      const int row = i / kWords, at = i % kWords * kOwn + row / kPerWord;
      const u32 turned = kPerWord == 1 ? fetched_[at]
                                       : __byte_perm(fetched_[at], fetched_[at + kOwn / 2],
                                                     row % 2 ? 0x7632 : 0x5410);
      words[row][i % kWords] = operand_.k_is_inner ? fetched_[i] : turned;
    }
  }

 private:
  template <int kLines, int kLength>
  TW_DEVICE void fetch_lines(i64 pitch, int lines, int length) {
    using Line = Vector<u32, kLength / kPerWord>;
    const bool whole = length <= 0 || length >= kLength;
    as_vectors_ = __all_sync(~0u, whole && u32(u64(next_) | pitch) % sizeof(Line) == 0);
    if (as_vectors_) {
#pragma unroll
      for (int line = 0; line < kLines; ++line) {
        const Line words =
            line < lines && length > 0 ? *(const Line*)(next_ + line * pitch) : Line{};
        memcpy(fetched_ + line * kLength / kPerWord, &words, sizeof words);
      }
    } else {
      using Bits = Either<kPerWord == 1, u32, u16>;
#pragma unroll
      for (int i = 0; i < kLines * kLength; ++i) {
        const Bits* line = (const Bits*)(next_ + i / kLength * pitch);
        fetched_[i] = i / kLength < lines && i % kLength < length ? line[i % kLength] : 0;
      }
    }
  }

  const Operand& operand_;
  const char* next_;
  int rows_;
  bool as_vectors_;
  u32 fetched_[kOwn * kTerms];
};

// A warp's tile of 8·kOwn rows and columns.
template <class S, int kOwn>
class FragmentSums {
 public:
  static constexpr int kSide = 8 * kOwn;
  static constexpr int kTerms = kSame<S, float> ? 4 : 2 * kOwn, kStep = 4 * kTerms;

  // Takes one step in every `stride` terms, from `first` on.
  TW_DEVICE FragmentSums(const FragmentArguments& arguments, const Tile& tile, int first,
                         int stride) {
    const int k = tile.offset.k + first + lane() % 4 * kTerms;
    Own a(arguments.a, tile.offset.a, tile.row, arguments.shape.m, k);
    Own b(arguments.b, tile.offset.b, tile.column, arguments.shape.n, k);
#pragma unroll 1
    for (int left = tile.depth - first; left > 0; left -= stride) {
      const int terms = left - lane() % 4 * kTerms;
      u32 a_words[kOwn][Own::kWords], b_words[kOwn][Own::kWords];
      a.fetch(terms), b.fetch(terms);
      a.advance(stride), b.advance(stride);
      a.arrange(a_words), b.arrange(b_words);
      add(a_words, b_words);
    }
    if constexpr (kSame<S, float>) {
      __syncwarp();  // After this the compiler reads the tile again, and frees its registers.
      if (!unscale_pieces(sums_)) redo(arguments, tile, first, stride);
    }
  }

  // The swizzle keeps these stores, and the reads of rows, clear of bank conflicts.
  static TW_DEVICE int cell(int row, int column) {
    return row * kSide + (column ^ (kOwn == 4 ? row & 4 : 0));
  }

  TW_DEVICE void write(float* cells) const {
#pragma unroll
    for (int i = 0; i < 2 * kOwn * kOwn; i += 4) {
      const int row = i / (2 * kOwn), column = i % (2 * kOwn);
      Vector<float, 4> run;
#pragma unroll
      for (int j = 0; j < 4; ++j) run.at[j] = sums_[index(row, column + j)];
      *(Vector<float, 4>*)(cells + cell(first_row() + row, first_column() + column)) = run;
    }
  }

 private:
  using Own = Patch<S, kOwn, kTerms>;
  using Words = u32[kOwn][Own::kWords];

  // A lane ends up with kOwn rows and twice as many columns, from these on.
  static TW_DEVICE int first_row() { return lane() / 4 * kOwn; }
  static TW_DEVICE int first_column() { return lane() % 4 * 2 * kOwn; }

  static TW_DEVICE constexpr int index(int row, int column) {
    return (row / 2 * kOwn + column % kOwn) * 4 + row % 2 * 2 + column / kOwn;
  }

  // One instruction, on two words of each of two rows of a and one of b.
  template <class Item, class OfA, class OfB>
  static TW_DEVICE void multiply(float* sums, OfA a, OfB b) {
    mma<Item, Item>(sums, Quad{{a(0, 0), a(1, 0), a(0, 1), a(1, 1)}}, Quad{{b(0), b(1)}}, 0);
  }

  TW_DEVICE void add(const Words& a, const Words& b) {
    if constexpr (kSame<S, float>) {
      const auto cut = [](const u32(&words)[4], Pieces(&pieces)[2]) {
        pieces[0] = pieces_of(words[0], words[1]), pieces[1] = pieces_of(words[2], words[3]);
      };
      Pieces rows[kOwn][2], column[2];
#pragma unroll
      for (int i = 0; i < kOwn; ++i) cut(a[i], rows[i]);
#pragma unroll
      for (int j = 0; j < kOwn; ++j) {
        cut(b[j], column);
#pragma unroll
        for (int top = 0; top < kOwn; top += 2) {
          float large[4] = {}, cross[4] = {};
          const auto add_to = [&](float* sums, int a_piece, int b_piece) {
            multiply<BFloat>(
                sums, [&](int row, int word) { return rows[top + row][word].at[a_piece]; },
                [&](int word) { return column[word].at[b_piece]; });
          };
          for_each_cross_product(
              [&](int a_piece, int b_piece) { add_to(cross, a_piece, b_piece); });
          add_to(large, 0, 0);
#pragma unroll
          for (int i = 0; i < 4; ++i) sums_[index(top, j) + i] += large[i] + cross[i];
        }
      }
    } else {
#pragma unroll
      for (int first = 0; first < Own::kWords; first += 2) {
#pragma unroll
        for (int i = 0; i < kOwn * kOwn / 2; ++i) {
          const int top = i / kOwn * 2, j = i % kOwn;
          multiply<S>(
              &sums_[index(top, j)], [&](int row, int word) { return a[top + row][first + word]; },
              [&](int word) { return b[j][first + word]; });
        }
      }
    }
  }

  // By plain FMAs, over the same terms.
  TW_DEVICE void redo(const FragmentArguments& arguments, const Tile& tile, int first, int stride) {
#pragma unroll
    for (float& sum : sums_) sum = 0;
#pragma unroll 1
    for (int k = first; k < tile.depth; k += (k + 1) % kStep ? 1 : stride - kStep + 1) {
      const auto read = [&](auto& values, const Operand& operand, i64 offset, int top, int rows) {
        const char* at = operand.data + offset + top * operand.row_stride +
                         (tile.offset.k + k) * operand.k_stride;
        load_as<float>(
            values, [&](int i) { return at + i * operand.row_stride; },
            [&](int i) { return i < rows - top; });
      };
      float a[kOwn], b[2 * kOwn];
      read(a, arguments.a, tile.offset.a, tile.row + first_row(), arguments.shape.m);
      read(b, arguments.b, tile.offset.b, tile.column + first_column(), arguments.shape.n);
#pragma unroll
      for (int i = 0; i < 2 * kOwn * kOwn; ++i) {
        float& sum = sums_[index(i % kOwn, i / kOwn)];
        sum = fmaf(a[i % kOwn], b[i / kOwn], sum);
      }
    }
  }

  float sums_[2 * kOwn * kOwn] = {};
};

template <class S, int kOwn>
TW_DEVICE void fragment_product(const FragmentArguments& arguments) {
  using Sums = FragmentSums<S, kOwn>;
  constexpr int kMostWarps = 16;
  constexpr int kSide = Sums::kSide, kAtOnce = 4, kRowsPerWarp = kAtOnce * kWarp / kSide;
  extern __shared__ __align__(16) char dynamic_memory[];
  const auto tiles = (float (*)[kSide * kSide]) dynamic_memory;
  const Shape& shape = arguments.shape;
  const Output& output = arguments.output;

  const u32 warp = __shfl_sync(~0u, threadIdx.x / kWarp, 0);  // So the compiler knows it uniform.
  const u32 layers = 1 << arguments.log_layers, layer = warp & layers - 1;
  const u32 index = (blockIdx.x * (blockDim.x / kWarp) + warp) >> arguments.log_layers;
  const bool exists = index < shape.tiles;
  __shared__ Tile places[kMostWarps];  // For want of registers.
  const Tile& tile = places[warp];
  if (exists) {
    places[warp] = locate<Order::kRows>(shape, index, kSide, kSide);
    Sums(arguments, tile, layer * Sums::kStep, layers * Sums::kStep).write(tiles[warp]);
  }
  layers > 1 ? __syncthreads() : __syncwarp();
  if (!exists) return;

  const int column = lane() % kSide, rows = smaller(shape.m - tile.row, kSide);
  if (tile.column + column >= shape.n) return;
  const int first = layer * kRowsPerWarp + lane() / kSide * kAtOnce, stride = layers * kRowsPerWarp;
  const auto for_each_run = [&](auto store) {
#pragma unroll 1
    for (int top = first; top < rows; top += stride) {
      const float* cells = tiles[warp - layer] + Sums::cell(top, column);
      float sums[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) sums[i] = cells[i * kSide];
#pragma unroll(kBare ? 3 : 1)
      for (u32 left = layers - 1; left; --left) {
        cells += kSide * kSide;
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) sums[i] += cells[i * kSide];
      }
      store(top, sums);
    }
  };
  const auto store_as = [&](auto rounded) {
    char* next = output.data + tile.offset.c + (tile.row + first) * output.row_stride +
                 (tile.column + column) * output.column_stride;
    const float alpha = output.scaled ? output.scalar<float>(0) : 1;
    for_each_run([&](int top, const float (&sums)[kAtOnce]) {
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        auto value = rounded(fmaf(alpha, sums[i], 0));
        if (top + i < rows) *(decltype(value)*)(next + i * output.row_stride) = value;
      }
      next += stride * output.row_stride;
    });
  };
  if (!kBare && __builtin_expect(!output.direct, false)) {
    for_each_run([&](int top, float (&sums)[kAtOnce]) {
      finish(sums, output, shape, tile, tile.row + top, tile.column + column,
             [](int i) { return Shift{i, 0}; });
    });
  } else if (kSame<S, float> || output.type == Type::kFloat32) {
    store_as([](float sum) { return sum; });
  } else {
    store_as([](float sum) { return u16(round_pair<S>(sum, 0)); });
  }
}

}  // namespace tw
