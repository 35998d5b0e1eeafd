// float64 and complex128 by residues: the passes around the int8 products.
//
// A row is scaled by a power of two and rounded to integers, which is the only error but the last
// rounding. With s the root mean square of a scaled row, that of a sum is at most K(s_a + s_b)/2.
// A row's *magnitudes* are its entries in units of s/32, rounded down and cut off at 127. So the
// error is within K·u·|A|·|B| if their sum of products reaches 2^62/s_a + 2^62/s_b. These two terms
// are the rows' *floors*. docs/numerics.md has the rest.
//
// Each part of a complex sum keeps a bound of its own, however small it is beside the other. For
// that, an entry counts as twice its smaller part, unless the whole row is real or imaginary.
#pragma once

#include "../planes/copy_reals.cuh"
#include "../product/epilogue.cuh"
#include "crt.cuh"
#include "squares.cuh"

namespace tw {

struct alignas(16) Measure {
  double squares;  // Their sum.
  u32 parts;       // A bit for the real and the imaginary part, if it is not all zeros.

  TW_DEVICE void add(Measure other) { squares += other.squares, parts |= other.parts; }
};

// For the rows of an operand, as [matrix][row] with whole bands.
struct RowRecords {
  Measure* measures;  // For one chunk of k after another.
  i32* exponents;     // Of the scale.
  i32* floors;        // Zero if no entry was rounded.
  i32* tallies;       // The sum of the magnitudes, each cut off at kTallyCap.
  i64 per_matrix, number;
};

struct SplitDoublesArguments {
  Moduli moduli;  // The plane of magnitudes comes after theirs.
  RowRecords rows[2];
  u8* any_doubt;
  float inverse_limit;  // On the sum of squares of a scaled row.
  PrepassArguments prepass;
  OperandModes modes[2];
};

// In both, the offsets of a and b count rows.
struct ScreenArguments {
  RowRecords a, b;
  Redo cleared, doubts;
  Shape shape;
};

struct RebuildDoublesArguments {
  PlanesOfSums sums;
  const i32 *a_exponents, *b_exponents;
  Redo doubts;
  Weights total, weights[kMostPlanes];  // For the real part, and then for any imaginary one.
  Output output;
  Shape shape;
};

struct CopyArguments {
  const u8* any_doubt;
  PrepassArguments prepass;
};

constexpr int kUnitsInRms = 32, kLargestMagnitude = 127, kTallyCap = 16;
// No sum of magnitudes makes up for the first floor, even with the help of the second.
constexpr i32 kFloorOfUnfit = (1 << 30) + (1 << 26), kFloorOfZeros = -(1 << 25);

template <class T>
constexpr int kReals = sizeof(T) / sizeof(double);

TW_DEVICE double power_of_two(int exponent) { return bit_cast<double>(u64(exponent + 1023) << 52); }

TW_DEVICE const RowRecords& records_of(const SplitDoublesArguments& arguments) {
  return arguments.rows[blockIdx.x >= arguments.prepass.sides[0].tasks];
}

template <class T>
TW_DEVICE void measure_rows(const SplitDoublesArguments& arguments) {
  __shared__ Measure cells[kRowLanes][kBandRows];
  const Task task = task_at<kBandRows>(arguments.prepass, blockIdx.x);
  const bool along_k = task.side.source.k_is_inner;
  const int row = along_k ? threadIdx.x / kRowLanes : threadIdx.x % kBandRows;
  const int lane = along_k ? threadIdx.x % kRowLanes : threadIdx.x / kBandRows;
  double squares = 0;
  u64 bits[2] = {};
  walk_row<T>(arguments.prepass, arguments.modes, task, row, lane, [&](int, auto& values) {
#pragma unroll
    for (int i = 0; i < kOwnTerms * kReals<T>; ++i) {
      const double value = real_at(values, i);
      squares = fma(value, value, squares), bits[i % kReals<T>] |= bit_cast<u64>(value);
    }
  });
  cells[lane][row] = {squares, u32(bits[0] << 1 != 0) + 2 * (bits[1] << 1 != 0)};
  __syncthreads();
  if (threadIdx.x >= kBandRows) return;

  const RowRecords& records = records_of(arguments);
  const i64 index = task.matrix * records.per_matrix + task.first_row + threadIdx.x;
  Measure measure = {};
#pragma unroll
  for (const auto& line : cells) measure.add(line[threadIdx.x]);
  records.measures[task.chunk * records.number + index] = measure;
  if (task.chunk == 0) records.floors[index] = records.tallies[index] = 0;
  if (blockIdx.x == 0 && threadIdx.x == 0) *arguments.any_doubt = 0;
}

struct RowScaling {
  int exponent = 0;
  u32 to_magnitude = 0;  // From the high word of a scaled entry, times 2^32.
  i32 floor;
  bool is_ordinary;  // Or else its floor holds whether or not an entry is rounded.

  // Within this range, no product of two rows overflows, and their scales can be undone exactly.
  TW_DEVICE RowScaling(Measure measure, const SplitDoublesArguments& arguments)
      : floor(measure.parts ? kFloorOfUnfit : kFloorOfZeros),
        is_ordinary(measure.squares > 0x1p-900 && measure.squares < 0x1p900) {
    if (!is_ordinary) return;
    const double squares = measure.squares;
    exponent = (1022 - int(bit_cast<u64>(squares * arguments.inverse_limit) >> 52)) >> 1;
    const float scaled = squares * power_of_two(2 * exponent);
    // The margins are far above the errors of all these steps.
    const float rms = sqrtf(scaled / int(arguments.prepass.k)) * (1 + 0x1p-10f);
    to_magnitude = 0x1p64f * kUnitsInRms / rms;
    floor = 0x1.01p52f * kUnitsInRms * kUnitsInRms / rms + 1;
    // Such a row loses whole numbers. Its sums with others then pass only if |A|·|B| is over 2^53,
    // where a loop may round too.
    if (exponent < 0) floor *= 8;
  }
};

template <class T>
TW_DEVICE void split_doubles(const SplitDoublesArguments& arguments) {
  arguments.moduli.publish();
  const Task task = task_at<kBandRows>(arguments.prepass, blockIdx.x);
  const Side& side = task.side;
  const RowRecords& records = records_of(arguments);
  const int row = threadIdx.x / kRowLanes, lane = threadIdx.x % kRowLanes;
  const i64 index = task.matrix * records.per_matrix + task.first_row + row;
  Measure measure = {};
#pragma unroll 8
  for (u32 chunk = 0; chunk < arguments.prepass.chunks; ++chunk) {
    measure.add(records.measures[chunk * records.number + index]);
  }
  const RowScaling scaling(measure, arguments);
  const bool has_both_parts = kIsComplex<T> && measure.parts == 3;
  if (task.chunk == 0 && lane == 0) records.exponents[index] = scaling.exponent;

  const double scale = power_of_two(scaling.exponent), inverse = power_of_two(-scaling.exponent);
  char* target = plane_row(task, row);
  bool has_floor = !scaling.is_ordinary;
  i32 tally = 0;
  walk_row<T>(arguments.prepass, arguments.modes, task, row, lane, [&](int place, auto& values) {
    if (!target || place >= side.pitch) return;
    Raised<kReals<T>> raised[kOwnTerms];
    write_bytes(target + place + arguments.moduli.planes * side.plane_size, [&](int i) {
      u32 highs[2] = {};
#pragma unroll
      for (int part = 0; part < kReals<T>; ++part) {
        const double value = real_at(values, i * kReals<T> + part), rounded = rint(value * scale);
        const i64 integer = rounded;
        has_floor |= rounded * inverse != value;
        raised[i].set(part, integer);
        highs[part] = integer >> 32 ^ integer >> 63;
      }
      const u32 high = has_both_parts ? 2 * smaller(highs[0], highs[1]) : highs[0] | highs[1];
      const u32 magnitude = __umulhi(high, scaling.to_magnitude);
      tally += smaller<u32>(magnitude, kTallyCap);
      return smaller<u32>(magnitude, kLargestMagnitude);
    });
    arguments.moduli.write(raised, target + place, side.plane_size);
  });

  int floors = has_floor;
#pragma unroll
  for (int by = 1; by < kRowLanes; by *= 2) {
    tally += __shfl_xor_sync(~0u, tally, by), floors |= __shfl_xor_sync(~0u, floors, by);
  }
  if (lane != 0) return;
  atomicAdd(records.tallies + index, tally);
  if (floors) atomicExch(records.floors + index, scaling.floor);
}

// For x and y up to c, xy is at least c(x + y - c). So the tallies give a lower bound on a sum of
// magnitudes, which clears the squares of dense data without their product. A block takes a square.
TW_DEVICE void screen_squares(const ScreenArguments& arguments) {
  __shared__ i32 least[2];
  const Shape& shape = arguments.shape;
  const Tile tile = locate<Order::kRows>(shape, blockIdx.x, kSquareSide, kSquareSide);
  if (threadIdx.x < 2) least[threadIdx.x] = 0x7fffffff;
  __syncthreads();
  const auto lower = [&](i32& target, const RowRecords& records, i64 first, int count) {
    const i64 index = first + smaller<int>(threadIdx.x, count - 1);
    const i32 bound = kTallyCap * (records.tallies[index] - kTallyCap / 2 * int(shape.k));
    atomicMin(&target, bound - records.floors[index]);
  };
  lower(least[0], arguments.a, tile.offset.a + tile.row, shape.m - tile.row);
  lower(least[1], arguments.b, tile.offset.b + tile.column, shape.n - tile.column);
  __syncthreads();
  if (threadIdx.x != 0) return;
  square_flag(arguments.cleared, tile.batch, tile) = least[0] >= -least[1];
  square_flag(arguments.doubts, tile.batch, tile) = 0;
}

// A sum that fits float64 comes out exactly, and any other within 2u.
TW_DEVICE double nearby_double(const Rebuilt<kMostLimbs>& rebuilt, int i) {
  const i64 lowest = rebuilt.two_limbs(i, 1), middle = rebuilt.two_limbs(i, 3) + (lowest >> 32);
  const i64 low = u64(middle) << 32 | u32(lowest);
  const i64 high = rebuilt.two_limbs(i, 5) + i64(u64(rebuilt.limbs[i][7]) << 32) +
                   ((middle + (1ll << 31)) >> 32);
  return fma(double(high), 0x1p64, double(low));
}

template <class T>
TW_DEVICE void rebuild_doubles(const RebuildDoublesArguments& arguments) {
  constexpr int kPlanes = kIsComplex<T> ? 30 : 14;  // As products/doubles.py has them.
  const Shape& shape = arguments.shape;
  const u32 index = blockIdx.x * kRebuildThreads + threadIdx.x;
  if (index >= shape.tiles) return;
  const Tile tile = locate<Order::kRows>(shape, index, 1, kRebuildRun);
  if (square_flag(arguments.doubts, tile.batch, tile)) return;
  const char* next = arguments.sums.at<i8>(shape, tile);
  u32 residues[kPlanes];
#pragma unroll
  for (u32& run : residues) run = *(const u32*)next, next += arguments.sums.plane_size;
  const i32 of_row = arguments.a_exponents[tile.offset.a + tile.row];
  const auto of_columns =
      *(const Vector<i32, kRebuildRun>*)(arguments.b_exponents + tile.offset.b + tile.column);

  T results[kRebuildRun];
#pragma unroll
  for (int part = 0; part < kReals<T>; ++part) {
    Rebuilt<kMostLimbs> rebuilt;
#pragma unroll
    for (int i = 0; i < kPlanes; i += 2) {
      rebuilt.add(residues[i], residues[i + 1], arguments.weights[(part * kPlanes + i) / 2]);
    }
    rebuilt.centre(arguments.total);
#pragma unroll
    for (int i = 0; i < kRebuildRun; ++i) {
      const double sum = nearby_double(rebuilt, i) * power_of_two(-of_row - of_columns.at[i]);
      if constexpr (kIsComplex<T>) {
        (part ? results[i].im : results[i].re) = sum;
      } else {
        results[i] = sum;
      }
    }
  }
  finish_run(results, arguments.output, shape, tile);
}

// The pre-pass of the float64 kernel, which computes the doubtful squares.
template <class T>
TW_DEVICE void copy_if_in_doubt(const CopyArguments& arguments) {
  if (*arguments.any_doubt) copy_reals<T>(arguments.prepass);
}

}  // namespace tw
