// A few vectors times a matrix of codes, on any card. The codes go from memory to registers once.
//
// The rows of a are the vectors, which wait in shared memory as float32. A thread decodes a chunk
// of each of a few rows of b, and the threads that share those rows add up their sums at the end.
#pragma once

#include "../product/epilogue.cuh"
#include "coding.cuh"

namespace tw {

struct CodedThinArguments {
  Operand a, b;
  Output output;
  bool a_is_coded;
  bool a_has_runs;  // Plain floats of 16 or 32 bits, in dense rows that are aligned for four of
                    // them.
  Shape shape;
  Coding a_coding, b_coding;
};

template <int kVectors>
class CodedThin {
 public:
  static constexpr int kThreads = 128, kAlong = 16, kOwnRows = 4;
  static constexpr int kColumns = kThreads / kAlong * kOwnRows, kStep = kAlong * kChunkCodes;

  TW_DEVICE CodedThin(const CodedThinArguments& arguments, const Tile& tile)
      : arguments_(arguments),
        tile_(tile),
        vector_count_(smaller(row_end(arguments.shape, tile) - tile.row, kVectors)) {
    const Coding& coding = arguments.b_coding;
    const char* scales = coding.scales_of(arguments.shape, tile.batch);
#pragma unroll
    for (int i = 0; i < kOwnRows; ++i) {
      const int row = smaller<int>(tile.column + first_row() + i, arguments.shape.n - 1);
      rows_[i] = CodedRow(arguments.b, coding, tile.offset.b, scales, row);
    }
  }

  // Takes up to kStep terms from `k` on.
  TW_DEVICE void step(int k, int terms) {
    const Coding& coding = arguments_.b_coding;
    const int in_chunks = coding.whole_chunks ? terms / kChunkCodes * kChunkCodes : 0;
    const bool has_chunk = along() * kChunkCodes < in_chunks;
    Chunk chunks[kOwnRows];
    if (has_chunk) {
#pragma unroll
      for (int i = 0; i < kOwnRows; ++i)
        chunks[i].fetch(rows_[i], coding, k + along() * kChunkCodes);
    }
    __syncthreads();
    stage_vectors(k, terms);
    __syncthreads();
    if (has_chunk) add_chunks(chunks);
#pragma unroll 1
    for (int term = in_chunks + along(); term < terms; term += kAlong) {
#pragma unroll
      for (int i = 0; i < kOwnRows; ++i) {
        const float value = rows_[i].value(arguments_.b, coding, k + term);
#pragma unroll
        for (int v = 0; v < kVectors; ++v) sums_[v][i] = fmaf(cell(v, term), value, sums_[v][i]);
      }
    }
  }

  TW_DEVICE void finish_tile() const {
    __syncthreads();
    const auto part = [](int vector, int layer, int column) -> float& {
      return cells(vector)[layer * (kColumns + 1) + column];
    };
#pragma unroll
    for (int i = 0; i < kVectors * kOwnRows; ++i) {
      part(i / kOwnRows, along(), first_row() + i % kOwnRows) = sums_[i / kOwnRows][i % kOwnRows];
    }
    __syncthreads();
    const int column = threadIdx.x % kColumns;
#pragma unroll 1
    for (int vector = threadIdx.x / kColumns; vector < vector_count_;
         vector += kThreads / kColumns) {
      float sum[1] = {};
#pragma unroll
      for (int layer = 0; layer < kAlong; ++layer) sum[0] += part(vector, layer, column);
      finish(sum, arguments_.output, arguments_.shape, tile_, tile_.row + vector,
             tile_.column + column, [](int) { return Shift{0, 0}; });
    }
  }

 private:
  static constexpr int kPitch = kChunkCodes + 4;  // Neighbouring chunks start in other banks.
  static constexpr int kRun = kStep / kThreads;

  static TW_DEVICE int along() { return threadIdx.x % kAlong; }
  static TW_DEVICE int first_row() { return threadIdx.x / kAlong * kOwnRows; }

  static TW_DEVICE float* cells(int vector) {
    __shared__ __align__(16) float all[kVectors][kAlong * kPitch];
    return all[vector];
  }

  static TW_DEVICE float& cell(int vector, u32 term) {
    return cells(vector)[term / kChunkCodes * kPitch + term % kChunkCodes];
  }

  TW_DEVICE void stage_vectors(int k, int terms) const {
    const Operand& a = arguments_.a;
    const char* corner = a.data + tile_.offset.a + tile_.row * a.row_stride + k * a.k_stride;
    if (arguments_.a_has_runs && terms % kRun == 0) {
      const int first = threadIdx.x * kRun;
      OneOf<Half, BFloat, float>::with(a.encoding.type, [&](auto stored) {
        float values[kVectors * kRun];
        Runs<decltype(stored), kVectors, kRun>(corner + first * sizeof stored, a.row_stride,
                                               first < terms ? vector_count_ : 0)
            .convert_to(values);
#pragma unroll
        for (int v = 0; v < kVectors; ++v) {
          Vector<float, kRun> run;
          memcpy(&run, values + v * kRun, sizeof run);
          *(Vector<float, kRun>*)&cell(v, first) = run;
        }
      });
      return;
    }
    const Coding& coding = arguments_.a_coding;
    const char* scales = coding.scales_of(arguments_.shape, tile_.batch);
#pragma unroll 1
    for (int v = 0; v < vector_count_; ++v) {
      const CodedRow row(a, coding, tile_.offset.a, scales, tile_.row + v);
#pragma unroll 1
      for (int term = threadIdx.x; term < terms; term += kThreads) {
        const char* at = corner + v * a.row_stride + term * a.k_stride;
        cell(v, term) = arguments_.a_is_coded
                            ? row.value(a, coding, k + term)
                            : with_signs(load_bytewise<float>(at, a.encoding), a.encoding);
      }
    }
  }

  TW_DEVICE void add_chunks(Chunk (&chunks)[kOwnRows]) {
#pragma unroll(kVectors == 1 ? 2 : 1)
    for (int first = 0; first < kChunkCodes; first += 8) {
      float values[kOwnRows][8];
      with_format(arguments_.b_coding.format, [&](auto tag) {
#pragma unroll
        for (int i = 0; i < kOwnRows; ++i) chunks[i].template take<tag.value>(values[i]);
      });
#pragma unroll
      for (int v = 0; v < kVectors; ++v) {
        const auto run = *(const Vector<float, 8>*)(cells(v) + along() * kPitch + first);
#pragma unroll
        for (int i = 0; i < 8 * kOwnRows; ++i) {
          float& sum = sums_[v][i % kOwnRows];
          sum = fmaf(run.at[i / kOwnRows], values[i % kOwnRows][i / kOwnRows], sum);
        }
      }
    }
  }

  const CodedThinArguments& arguments_;
  const Tile& tile_;
  const int vector_count_;
  CodedRow rows_[kOwnRows];
  float sums_[kVectors][kOwnRows] = {};
};

template <int kVectors>
TW_DEVICE void coded_thin_product(const CodedThinArguments& arguments) {
  using Block = CodedThin<kVectors>;
  const Tile tile = locate<Order::kBands>(arguments.shape, blockIdx.x, kVectors, Block::kColumns);
  if (is_empty(arguments.shape, tile)) return;
  Block block(arguments, tile);
#pragma unroll 1
  for (int done = 0; done < tile.depth; done += Block::kStep) {
    block.step(tile.offset.k + done, smaller<int>(tile.depth - done, Block::kStep));
  }
  block.finish_tile();
}

}  // namespace tw
