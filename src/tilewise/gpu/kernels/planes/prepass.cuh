// The pre-pass: turns operands of any type and strides into planes that tensor cores can read,
// dense along k and padded with zeros. This file walks the operands; split_*.cuh write the planes.
//
// A task is a band of 64 rows over a chunk of k. Its 64 × 64 tiles pass through shared memory, so
// that both the reads, along whichever axis is denser, and the writes are coalesced.
#pragma once

#include "../product/operand.cuh"
#include "../product/schedule.cuh"
#include "permuted.cuh"
#include "records.cuh"

namespace tw {

constexpr int kPrepassTile = 64;
constexpr int kPrepassThreads = 256;

struct SourceAxis {
  i64 size, stride;
};

// What part of a row of floats holds.
struct alignas(16) Extent {
  u32 largest, smallest_less_one;  // The bits of magnitudes. The smallest leaves out zeros.
  u32 long_entries;                // Those with more than 7 significant bits ...
  u32 long_negatives;              // ... and how many of them are negative.
};

// The share of a sum of dense rows that the tensor cores lose by truncating, on average.
struct Losses {
  float mixed_signs, one_sign;
};

struct Side {
  Operand source;
  Table table;
  i64 rows;
  bool doubled;  // Each complex row becomes two real ones.
  u32 bands;     // Of one matrix.
  u32 tasks;     // Zero if the operand needs no pre-pass.

  char* planes;  // [plane][matrix][row][k]
  i64 pitch, plane_size;
  BytePlanes bytes;
  Extent* extents;      // [task][row of the band]
  float integer_limit;  // For an integer type, whose extent need not be looked for; else 0.
  RowScale* scales;     // [matrix][row], with whole bands.

  i32 axis_count;
  SourceAxis axes[kMaxAxes];  // Innermost first.
};

struct PrepassArguments {
  i64 k;
  u32 chunks;
  u32 chunk_tiles;
  float floor;  // For a row with entries too small for float16.
  Losses losses;
  // Floats: write the low halves too. Integers: write the upper planes, not the first.
  bool second;
  Side sides[2];
};

struct TensorPrepassArguments {
  PrepassArguments prepass;
  OperandModes modes[2];
};

struct Task {
  const Side& side;
  u32 index, matrix, chunk;
  i64 first_row;
  bool is_b;
};

TW_DEVICE u32 task_count(const PrepassArguments& arguments) {
  return arguments.sides[0].tasks + arguments.sides[1].tasks;
}

template <int kBandRows = kPrepassTile>
TW_DEVICE Task task_at(const PrepassArguments& arguments, u32 overall) {
  const u32 first_tasks = arguments.sides[0].tasks;
  const Side& side = arguments.sides[overall >= first_tasks];
  const u32 index = overall >= first_tasks ? overall - first_tasks : overall;
  const u32 band = index / arguments.chunks;
  return {side,
          index,
          band / side.bands,
          index % arguments.chunks,
          i64(band % side.bands) * kBandRows,
          overall >= first_tasks};
}

TW_DEVICE i64 offset_of(const Task& task) {
  const Side& side = task.side;
  i64 offset = 0;
  u32 matrix = task.matrix;
#pragma unroll 1
  for (int i = 0; i < side.axis_count; ++i) {
    offset += matrix % u32(side.axes[i].size) * side.axes[i].stride;
    matrix /= u32(side.axes[i].size);
  }
  return side.table.follow(offset);
}

// Calls visit(part, row, k, values) for each kGroup neighbours along k in the task. `row` counts
// within the band, and may lie beyond the operand, where values are zero. Throughout a task, a
// thread sees one row for each `part`.
template <class T, int kGroup>
struct TileWalk {
  static constexpr int kPerThread = kPrepassTile * kPrepassTile / kPrepassThreads;
  static constexpr int kParts = kPerThread / kGroup;
  static constexpr int kThreadsPerRow = kPrepassTile / kGroup;

  static TW_DEVICE int row_of(int part) {
    return (threadIdx.x + part * kPrepassThreads) / kThreadsPerRow;
  }

  template <class Visit>
  static TW_DEVICE void run(const PrepassArguments& arguments, const Task& task, Visit visit,
                            const OperandModes* both = nullptr) {
    constexpr int kPitch = kPrepassTile + 1, kRun = 4;
    constexpr int kLines = kPrepassThreads / (kPrepassTile / kRun);
    extern __shared__ __align__(1024) char dynamic_memory[];
    T* tile = (T*)dynamic_memory;

    const Side& side = task.side;
    const Operand& source = side.source;
    const char* matrix = source.data + offset_of(task);
    const char* band = matrix + task.first_row * source.row_stride;
    const int inner = threadIdx.x * kRun % kPrepassTile, outer = threadIdx.x * kRun / kPrepassTile;
    const bool along_k = source.k_is_inner;
    const i64 outer_stride = along_k ? source.row_stride : source.k_stride;
    band += inner * (along_k ? source.k_stride : source.row_stride) + outer * outer_stride;
    T* deposit = tile + (along_k ? outer * kPitch + inner : inner * kPitch + outer);
    // The planner keeps the rows and k within 32 bits.
    const int rows = smaller<int>(kPrepassTile, side.rows - task.first_row);
    const int chunk_size = arguments.chunk_tiles * kPrepassTile;
    const int end = smaller<int>(arguments.k, (task.chunk + 1) * chunk_size);
    for (int k = task.chunk * chunk_size; k < end; k += kPrepassTile) {
      const int depth = smaller(kPrepassTile, end - k);
      const int lines = ((along_k ? rows : depth) - outer + kLines - 1) / kLines;
      T loaded[kPerThread];
      const int length = (along_k ? depth : rows) - inner;
      if (both) {
        const OperandModes* modes = both + task.is_b;
        const u32 row = task.first_row;
        i64 in_line[kRun], of_line[kPerThread / kRun];
        find_offsets(in_line, along_k ? modes->terms : modes->rows, (along_k ? k : row) + inner, 1);
        find_offsets(of_line, along_k ? modes->rows : modes->terms, (along_k ? row : k) + outer,
                     kLines);
        load_of_tensor(
            loaded, source.encoding,
            [&](int i) { return matrix + of_line[i / kRun] + in_line[i % kRun]; },
            [&](int i) { return i / kRun < lines && i % kRun < length; });
      } else {
        load_runs<kRun>(loaded, source, band + k * source.k_stride, kLines * outer_stride, lines,
                        length);
      }
      __syncthreads();
      if (along_k) {
#pragma unroll
        for (int i = 0; i < kPerThread; ++i)
          deposit[i / kRun * kLines * kPitch + i % kRun] = loaded[i];
      } else {
#pragma unroll
        for (int i = 0; i < kPerThread; ++i)
          deposit[i / kRun * kLines + i % kRun * kPitch] = loaded[i];
      }
      __syncthreads();

#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        const int offset = threadIdx.x % kThreadsPerRow * kGroup;
        T values[kGroup];
#pragma unroll
        for (int i = 0; i < kGroup; ++i) values[i] = tile[row_of(part) * kPitch + offset + i];
        visit(part, row_of(part), k + offset, values);
      }
    }
  }
};

// Where a row of the band starts in the first plane, or null if the operand ends before it.
TW_DEVICE char* plane_row(const Task& task, int row) {
  const Side& side = task.side;
  if (task.first_row + row >= side.rows) return nullptr;
  return side.planes +
         ((task.matrix * side.rows + task.first_row + row) * side.pitch << side.doubled);
}

template <class T, int N>
TW_DEVICE auto real_at(const T (&values)[N], int i) {
  if constexpr (kIsComplex<T>) {
    return i % 2 ? values[i / 2].im : values[i / 2].re;
  } else {
    return values[i];
  }
}

// A complex product becomes a real one: a row of a is (re, im, re, im, ...), and a column of b
// turns into the two columns (re, -im, ...) and (im, re, ...). Calls write(row, reals) for each.
template <class T, class Real, int N, class Write>
TW_DEVICE void for_each_real_row(const Side& side, char* row, Real (&reals)[N], Write write) {
  if (kIsComplex<T> && side.doubled) {
    Real turned[N];
#pragma unroll
    for (int i = 0; i < N; ++i) turned[i] = reals[i ^ 1];
#pragma unroll
    for (int i = 1; i < N; i += 2) reals[i] = -reals[i];
    write(row + side.pitch, turned);
  }
  write(row, reals);
}

}  // namespace tw
