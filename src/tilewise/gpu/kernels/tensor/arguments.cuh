// Products on tensor cores, as an Engine (wgmma/, mma/) that runs a Method (this folder).
//
// An Engine is a tier's main loop. Each of its warps owns kStrips strips of 16 rows × kColumns:
//   sweep<A, B>(sums, pass, ...)   adds the product over a Pass to the warp's sums
//   three_products(sums, cross, pass)  for split float32: high * high, and the other two
//   six_products(sums, pass)       for float32 in pieces
//   codes_by_halves, float8_products, byte_products  for codes (wgmma/scaled_engine.cuh)
//   has_part()                     says whether stream-K has left the block only a part of k
//   relay(sums, strip)             says whether the warp finishes the tile, and has all its parts
//   columns()                      how many of the kColumns belong to the warp
//   send<Stored>(strip, sums)      stores a strip of a direct output
//   send_halves<Narrow>(strip, ...) the same for a 16-bit one
//   staging()                      shared memory of the warp's own, for finish_strip
//
// A Method says what the planes mean:
//   T, Item                        a sum as the result sees it; an element of a plane
//   for_each_pass(tile, visit)     the passes that a tile takes, in order
//   compute(engine, strip)         those passes for a warp, from its first strip on, and its stores
#pragma once

#include "../codes/coding.cuh"
#include "../planes/records.cuh"
#include "../product/epilogue.cuh"
#include "../product/operand.cuh"

namespace tw {

constexpr int kWarp = 32;
constexpr int kStripRows = Redo::kStripRows;

// Operands reach shared memory as boxes of 64 lines of 128 bytes. A line runs along k; or, in a
// transposed operand, across 64 rows. Its 16-byte chunks are swizzled: chunk ^= line % 8.
constexpr int kLineBytes = 128;
constexpr int kBoxLines = 64;
constexpr int kBoxBytes = kBoxLines * kLineBytes;

constexpr int kChunkBytes = 16, kChunksPerLine = kLineBytes / kChunkBytes;

TW_DEVICE u32 swizzled(u32 line, u32 chunk) {
  return line * kLineBytes + (chunk ^ line % 8) * kChunkBytes;
}

// A 3-D array, innermost axis first. For wgmma the driver encodes it, in the same 128 bytes.
struct alignas(64) TensorMap {
  const char* address;
  i64 itemsize, sizes[3], strides[2], box[3], unused[6];
};

struct Scales {
  const RowScale* rows;
  i64 per_matrix;
};

// The boxes of one operand in a stage.
struct Boxes {
  i32 number, rows, bytes;  // The last two are of each.
  bool shared;              // By the two blocks of a cluster.
  i32 missing_bytes;        // From a box at the operand's end, if that has a map of its own.
};

constexpr int kWidthStep = 16;

// A block's tile on Hopper, and its stages. Each holds b, and then a.
struct RingLayout {
  i32 rows, columns;  // A complex column counts twice.
  u32 stages, stage_bytes, a_start;
  u32 cluster;  // Its blocks: two if an operand is shared.
  Boxes a, b;
};

// The tiles from `first` on are cut along k. products/stream_k.py says how.
struct StreamK {
  u32 first, end;  // Each tile before is a job; then each helper, and each part of each tile.
  u32 helpers;
  Divisor tiles;
  u32 parts, steps;
  u32 slot_bytes, warp_bytes;
  char* slots;  // [giver][tile]
  u64 token;
};

struct TensorArguments {
  TensorMap a, b;
  TensorMap a_end, b_end;  // For a last box with fewer rows, as TMA is slow to fill one with zeros.
  TensorMap c;
  Output output;
  bool a_transposed, b_transposed;
  bool c_by_tma;
  bool c_anywhere;  // The output is direct, at any address that a table may give.
  RingLayout ring;
  StreamK stream;

  Operand a_source, b_source;  // In place of the maps if threads fill the ring; else to prefetch.
  i32 terms;

  BytePlanes a_planes, b_planes;
  i32 result_bytes;

  Scales a_scales, b_scales;
  float largest_factor;  // Beyond this, the reference loop might overflow.
  Redo redo;

  Shape shape;
  Coding a_coding, b_coding;
};

// Without the code for other outputs, a kernel for wide tiles compiles a fifth sooner.
#ifdef TW_ONLY_DIRECT
constexpr bool kOnlyDirect = true;
#else
constexpr bool kOnlyDirect = kBare;
#endif

TW_DEVICE bool is_direct(const TensorArguments& arguments, const Tile& strip) {
  return kOnlyDirect ||
         __builtin_expect(arguments.c_anywhere || arguments.output.is_direct(strip), true);
}

template <int kValue>
struct Constant {
  static constexpr int value = kValue;
};

// Calls visit(Constant<c>{}) with the first c of kLeast, kLeast + kStep, ..., kMost to reach
// `value`.
template <int kLeast, int kMost, int kStep = 1, class Visit>
TW_DEVICE void with_constant(int value, Visit visit) {
  if constexpr (kLeast == kMost) {
    visit(Constant<kMost>{});
  } else {
    constexpr int kMiddle = kLeast + (kMost - kLeast) / (2 * kStep) * kStep;
    value <= kMiddle ? with_constant<kLeast, kMiddle, kStep>(value, visit)
                     : with_constant<kMiddle + kStep, kMost, kStep>(value, visit);
  }
}

// A layout is 2 * a_transposed + b_transposed. A kernel with many widths is compiled for only one.
constexpr int kAnyLayout = -1;

// Calls visit(a, b) with Constants that say whether each operand is transposed.
template <int kLayout, class Visit>
TW_DEVICE void with_layout(const TensorArguments& arguments, Visit visit) {
  if constexpr (kLayout != kAnyLayout) {
    visit(Constant<kLayout / 2>{}, Constant<kLayout % 2>{});
  } else if (arguments.a_transposed) {
    arguments.b_transposed ? with_layout<3>(arguments, visit) : with_layout<2>(arguments, visit);
  } else {
    arguments.b_transposed ? with_layout<1>(arguments, visit) : with_layout<0>(arguments, visit);
  }
}

// A run of stages, 128 bytes of k each, over one plane of each operand. Planes count matrices.
struct Pass {
  int a_matrix, b_matrix, first_step, steps;
};

TW_DEVICE Pass whole_pass(const Tile& tile) {
  return {int(tile.offset.a), int(tile.offset.b), int(tile.offset.k), int(tile.depth)};
}

// The base of the methods with one plane for each operand.
struct OnePass {
  static constexpr bool kRelays = true;

  const TensorArguments& arguments;

  template <class Visit>
  TW_DEVICE void for_each_pass(const Tile& tile, Visit visit) const {
    visit(whole_pass(tile));
  }
};

// The columns of an Engine that one element of the result takes.
template <class T>
constexpr int kParts = kIsComplex<T> ? 2 : 1;

// Keeps the compiler from moving reads or writes of the sums across this point.
template <int kCount = 0, class T, int N>
TW_DEVICE void pin(T (&sums)[N]) {
#pragma unroll
  for (int i = 0; i < (kCount ? kCount : N); ++i) {
    if constexpr (kSame<T, float>) {
      asm volatile("" : "+f"(sums[i])::"memory");
    } else {
      asm volatile("" : "+r"(sums[i])::"memory");
    }
  }
}

TW_DEVICE u32 lane() { return threadIdx.x % kWarp; }

TW_DEVICE u32 shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

}  // namespace tw
