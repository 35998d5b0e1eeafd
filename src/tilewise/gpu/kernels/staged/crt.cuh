// From integers to planes of their residues, and back by the Chinese remainder theorem.
//
// Both ways are dot products of bytes with constants, which products/crt.py computes. Nothing here
// divides or uses float64, so the passes keep up with memory on any card.
#pragma once

#include "../planes/prepass.cuh"

namespace tw {

constexpr int kMostPlanes = 30;

// sum + x·y, for two vectors of four bytes without signs.
TW_DEVICE u32 dot_bytes(u32 x, u32 y, u32 sum) {
#ifdef __CUDA_ARCH__
  asm("dp4a.u32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(x), "r"(y));
#else
#pragma unroll
  for (int i = 0; i < 32; i += 8) sum += u8(x >> i) * u8(y >> i);
#endif
  return sum;
}

// Likewise for two halves without signs, and the low or the high two of four bytes with signs.
template <bool kHigh>
TW_DEVICE i32 dot_pair(u32 halves, u32 bytes, i32 sum) {
#ifdef __CUDA_ARCH__
  if constexpr (kHigh) {
    asm("dp2a.hi.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(halves), "r"(bytes));
  } else {
    asm("dp2a.lo.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(halves), "r"(bytes));
  }
  return sum;
#else
  bytes >>= 16 * kHigh;
  return sum + u16(halves) * i8(bytes) + u16(halves >> 16) * i8(bytes >> 8);
#endif
}

TW_DEVICE u32 low_bytes(const u32 (&words)[4]) {
  return __byte_perm(__byte_perm(words[0], words[1], 0x40), __byte_perm(words[2], words[3], 0x40),
                     0x5410);
}

// An integer, or the two parts of a complex one. Each is raised by 2^63, so no byte has a sign.
template <int kParts>
struct Raised {
  u32 words[2 * kParts];

  TW_DEVICE void set(int part, i64 value) {
    u32 &low = words[2 * part], &high = words[2 * part + 1];
    low = value, high = u32(value >> 32) ^ 1u << 31;
#ifdef __CUDA_ARCH__  // Or the compiler would convert the value again for each plane.
    asm volatile("" : "+r"(low), "+r"(high));
#endif
  }
};

// Its functions leave a residue modulo p in the low byte, with a sign, and noise above it.
struct alignas(16) Reducer {
  u32 weights[4];  // The residue that each byte of a Raised counts for.
  // Both take the raising back, and turn a sum of weighted bytes into a float just above 2^23.
  u32 offset, sum_offset;
  float reciprocal;
  i32 minus_p;

  template <int kParts>
  TW_DEVICE u32 of(const Raised<kParts>& value) const {
    u32 bits = offset;
#pragma unroll
    for (int i = 0; i < 2 * kParts; ++i) bits = dot_bytes(value.words[i], weights[i], bits);
    return centred(bits);
  }

  TW_DEVICE u32 of_sum(i32 sum) const {
    return centred(dot_bytes(sum ^ 1u << 31, weights[0], sum_offset));
  }

  // Floats near 1.5 * 2^23 count in ones, so the FMA rounds the quotient.
  TW_DEVICE u32 centred(u32 bits) const {
    return bits + bit_cast<u32>(fmaf(bit_cast<float>(bits), reciprocal, 0x1.8p23f)) * minus_p;
  }
};

// A block takes a band of 16 rows, 128 terms at a time. Eight threads share each row.
constexpr int kBandRows = 16, kRowLanes = 8, kOwnTerms = 16;

template <class T>
TW_DEVICE bool is_stored_as(Type type) {
  if constexpr (kIsInteger<T>) return type == Type::kInt64 || type == Type::kUInt64;
  return type == (kIsComplex<T> ? Type::kComplex128 : Type::kFloat64);
}

// For any encoding. The addresses of all the values would take too many registers.
template <class T>
TW_DEVICE void load_few_at_once(T (&values)[kOwnTerms], Encoding encoding, const char* first,
                                i64 stride, int count) {
  constexpr int kAtOnce = kIsInteger<T> ? 8 : 4;
#pragma unroll
  for (T& value : values) value = {};  // Or the last step's would keep their registers.
#pragma unroll 1
  for (int done = 0; done < kOwnTerms; done += kAtOnce, first += kAtOnce * stride) {
    T next[kAtOnce];
    load(
        next, encoding, [&](int i) { return first + i * stride; },
        [&](int i) { return done + i < count; });
#pragma unroll
    for (int i = 0; i < kOwnTerms; ++i) {
      values[i] = i + kAtOnce < kOwnTerms ? values[i + kAtOnce] : next[i % kAtOnce];
    }
  }
}

// For terms that are several modes. Floats must be plain values of the type T, as their kernels
// also serve matrices, and have no registers to spare.
template <class T>
TW_DEVICE void load_terms(T (&values)[kOwnTerms], Encoding encoding, const char* line,
                          const Modes& terms, u32 first, u32 step, int count) {
  constexpr int kAtOnce = 4;
#pragma unroll
  for (int done = 0; done < kOwnTerms; done += kAtOnce) {
    i64 offsets[kAtOnce];
    find_offsets(offsets, terms, first + done * step, step);
    const auto address = [&](int i) { return line + offsets[i]; };
    const auto present = [&](int i) { return done + i < count; };
    auto& next = *(T(*)[kAtOnce])(values + done);
    if constexpr (kIsInteger<T>) {
      load_of_tensor(next, encoding, address, present);
    } else {
      load_as<T>(next, address, present);
    }
  }
}

// Calls visit(place, values) with a thread's values of each step, which are zero outside the
// operand. Any order of k will do if a and b agree. So in a whole step the lanes take turns, and
// both these loads and the stores to `place` in a plane are coalesced without shared memory.
template <class T, class Visit>
TW_DEVICE void walk_row(const PrepassArguments& arguments, const OperandModes* both,
                        const Task& task, int row, int lane, Visit visit) {
  constexpr int kStep = kRowLanes * kOwnTerms;
  const Operand& source = task.side.source;
  const OperandModes* modes = both && both->rows.count ? both + task.is_b : nullptr;
  const char* line = source.data + offset_of(task);
  line += modes ? modes->rows.offset_of(task.first_row + row)
                : (task.first_row + row) * source.row_stride;
  const bool has_even_terms = !modes || modes->terms.count == 1;
  const bool exists = task.first_row + row < task.side.rows;
  const bool is_plain = source.holds_sums && is_stored_as<T>(source.encoding.type);
  const int chunk_size = arguments.chunk_tiles * kPrepassTile;
  const int end = smaller<int>(arguments.k, (task.chunk + 1) * chunk_size);
#pragma unroll 1
  for (int k = task.chunk * chunk_size; k < end; k += kStep) {
    const bool is_whole = k + kStep <= end;
    const int place = k + lane * kOwnTerms;
    const char* first = line + (is_whole ? k + lane : place) * source.k_stride;
    const i64 stride = (is_whole ? kRowLanes : 1) * source.k_stride;
    const int count = exists ? end - place : 0;
    T values[kOwnTerms];
    if (!has_even_terms) {
      load_terms(values, source.encoding, line, modes->terms, is_whole ? k + lane : place,
                 is_whole ? kRowLanes : 1, count);
    } else if (count >= kOwnTerms && is_plain) {
#pragma unroll
      for (T& value : values) value = *(const T*)first, first += stride;
    } else {
      load_few_at_once(values, source.encoding, first, stride, count);
    }
    visit(place, values);
  }
}

// byte_of(i) has byte i in its low one.
template <class ByteOf>
TW_DEVICE void write_bytes(char* target, ByteOf byte_of) {
  Vector<u32, kOwnTerms / 4> words;
#pragma unroll
  for (int i = 0; i < kOwnTerms; i += 4) {
    words.at[i / 4] = low_bytes({byte_of(i), byte_of(i + 1), byte_of(i + 2), byte_of(i + 3)});
  }
  *(decltype(words)*)target = words;
}

struct Moduli {
  Reducer reducers[kMostPlanes];
  Reducer* copies;  // For the later launches, whose arguments have no room for them.
  i64 planes;

  TW_DEVICE void publish() const {
    if (blockIdx.x == 0 && threadIdx.x < planes) copies[threadIdx.x] = reducers[threadIdx.x];
  }

  template <int kParts>
  TW_DEVICE void write(const Raised<kParts> (&values)[kOwnTerms], char* target, i64 step) const {
#pragma unroll 1
    for (int plane = 0; plane < int(planes); ++plane, target += step) {
      const Reducer reducer = reducers[plane];
      write_bytes(target, [&](int i) { return reducer.of(values[i]); });
    }
  }
};

// [plane][batch][m][n], in rows of whole runs.
struct PlanesOfSums {
  const char* data;
  i64 pitch, plane_size;

  template <class Sum>
  TW_DEVICE const char* at(const Shape& shape, const Tile& tile) const {
    return data + (i64(tile.batch) * shape.m + tile.row) * pitch + tile.column * sizeof(Sum);
  }
};

constexpr int kRebuildThreads = 256, kRebuildRun = 4, kMostLimbs = 8;

// A plane's weight is the number that is 1 modulo its p, and 0 modulo the others. It is given in
// limbs of 16 bits, after one that holds its share of M, the product of the moduli.
struct Weights {
  u32 limbs[kMostLimbs];  // Of two planes, side by side; or of M alone.
};

// The limbs of a run of results, with no carries between them.
template <int kLimbs>
struct Rebuilt {
  i32 limbs[kRebuildRun][kLimbs] = {};

  // Takes the run's residues in two planes.
  TW_DEVICE void add(u32 first, u32 second, const Weights& weights) {
#pragma unroll
    for (int i = 0; i < kRebuildRun; i += 2) {
      const u32 bytes = __byte_perm(first, second, i ? 0x7362 : 0x5140);
#pragma unroll
      for (int j = 0; j < kLimbs; ++j) {
        limbs[i][j] = dot_pair<false>(weights.limbs[j], bytes, limbs[i][j]);
        limbs[i + 1][j] = dot_pair<true>(weights.limbs[j], bytes, limbs[i + 1][j]);
      }
    }
  }

  // Takes away the nearest multiple of M.
  TW_DEVICE void centre(const Weights& total) {
#pragma unroll
    for (auto& own : limbs) {
      const i32 turns = (own[0] + (1 << 15)) >> 16;
#pragma unroll
      for (int j = 1; j < kLimbs; ++j) own[j] -= turns * i32(total.limbs[j]);
    }
  }

  TW_DEVICE i64 two_limbs(int i, int first) const {
    return limbs[i][first] + i64(limbs[i][first + 1]) * 65536;
  }
};

}  // namespace tw
