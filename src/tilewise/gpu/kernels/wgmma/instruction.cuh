// The warp group's matrix instruction: d (+)= a * b, for 64 rows and 32 bytes of k.
#pragma once

#include "../tensor/arguments.cuh"

namespace tw {

// An operand in consecutive boxes. A line runs along k; or, if kTransposed, across 64 rows.
template <bool kTransposed>
struct SharedOperand {
  static constexpr int kSlices = kLineBytes / 32;

  u32 address;

  // The descriptor of the i-th 32 bytes of k.
  TW_DEVICE u64 slice(int i) const {
    constexpr u64 kSwizzle128 = 1, kEightLines = 8 * kLineBytes;
    constexpr u32 kNextRows = kTransposed ? kBoxBytes : 16,
                  kNextSlice = kTransposed ? 16 * kLineBytes : 32;
    const u32 low = (address >> 4 & 0x3fff | kNextRows >> 4 << 16) + i * (kNextSlice >> 4);
    return kSwizzle128 << 62 | kEightLines >> 4 << 32 | low;
  }
};

TW_DEVICE void begin_wgmma() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

TW_DEVICE void commit_wgmma() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int kPendingGroups>
TW_DEVICE void wait_for_wgmma() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPendingGroups) : "memory");
}

// For sums that the first wgmma overwrites. If nothing has written them, ptxas may make each wgmma
// wait for the one before: always up to CUDA 12.8, and since then if a path goes round the loop.
template <class T, int N>
TW_DEVICE void define(T (&sums)[N]) {
#if __CUDACC_VER_MAJOR__ >= 13
  if constexpr (kGrouped)
#endif
  {
#pragma unroll
    for (T& sum : sums) sum = 0;
  }
}

// Inline PTX must name each register, which only the preprocessor can abbreviate. The sums come
// first, so the numbers of the other operands follow from their count.
// clang-format off
#define TW_NAMES_8 "%0, %1, %2, %3, %4, %5, %6, %7"
#define TW_NAMES_16 TW_NAMES_8 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define TW_NAMES_24 TW_NAMES_16 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define TW_NAMES_32 TW_NAMES_24 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define TW_NAMES_40 TW_NAMES_32 ", %32, %33, %34, %35, %36, %37, %38, %39"
#define TW_NAMES_48 TW_NAMES_40 ", %40, %41, %42, %43, %44, %45, %46, %47"
#define TW_NAMES_56 TW_NAMES_48 ", %48, %49, %50, %51, %52, %53, %54, %55"
#define TW_NAMES_64 TW_NAMES_56 ", %56, %57, %58, %59, %60, %61, %62, %63"
#define TW_NAMES_72 TW_NAMES_64 ", %64, %65, %66, %67, %68, %69, %70, %71"
#define TW_NAMES_80 TW_NAMES_72 ", %72, %73, %74, %75, %76, %77, %78, %79"
#define TW_NAMES_88 TW_NAMES_80 ", %80, %81, %82, %83, %84, %85, %86, %87"
#define TW_NAMES_96 TW_NAMES_88 ", %88, %89, %90, %91, %92, %93, %94, %95"
#define TW_NAMES_104 TW_NAMES_96 ", %96, %97, %98, %99, %100, %101, %102, %103"
#define TW_NAMES_112 TW_NAMES_104 ", %104, %105, %106, %107, %108, %109, %110, %111"
#define TW_NAMES_120 TW_NAMES_112 ", %112, %113, %114, %115, %116, %117, %118, %119"
#define TW_NAMES_128 TW_NAMES_120 ", %120, %121, %122, %123, %124, %125, %126, %127"
#define TW_8(c, i) \
  c(d[i]), c(d[i + 1]), c(d[i + 2]), c(d[i + 3]), c(d[i + 4]), c(d[i + 5]), c(d[i + 6]), c(d[i + 7])
#define TW_SUMS_8(c) TW_8(c, 0)
#define TW_SUMS_16(c) TW_SUMS_8(c), TW_8(c, 8)
#define TW_SUMS_24(c) TW_SUMS_16(c), TW_8(c, 16)
#define TW_SUMS_32(c) TW_SUMS_24(c), TW_8(c, 24)
#define TW_SUMS_40(c) TW_SUMS_32(c), TW_8(c, 32)
#define TW_SUMS_48(c) TW_SUMS_40(c), TW_8(c, 40)
#define TW_SUMS_56(c) TW_SUMS_48(c), TW_8(c, 48)
#define TW_SUMS_64(c) TW_SUMS_56(c), TW_8(c, 56)
#define TW_SUMS_72(c) TW_SUMS_64(c), TW_8(c, 64)
#define TW_SUMS_80(c) TW_SUMS_72(c), TW_8(c, 72)
#define TW_SUMS_88(c) TW_SUMS_80(c), TW_8(c, 80)
#define TW_SUMS_96(c) TW_SUMS_88(c), TW_8(c, 88)
#define TW_SUMS_104(c) TW_SUMS_96(c), TW_8(c, 96)
#define TW_SUMS_112(c) TW_SUMS_104(c), TW_8(c, 104)
#define TW_SUMS_120(c) TW_SUMS_112(c), TW_8(c, 112)
#define TW_SUMS_128(c) TW_SUMS_120(c), TW_8(c, 120)
#define TW_WGMMA(kind, c, width, count, b_at, keep_at, options) \
  if constexpr (kWidth == width) { \
    asm volatile("{ .reg .pred keep; setp.ne.b32 keep, %" #keep_at ", 0;\n" \
                 "wgmma.mma_async.sync.aligned.m64n" #width kind \
                 " {" TW_NAMES_##count "}, %" #count ", %" #b_at ", keep" options "; }" \
                 : TW_SUMS_##count(c) \
                 : "l"(a), "l"(b), "r"(int(accumulate)), "n"(int(kATransposed)), \
                   "n"(int(kBTransposed))); \
  }
#define TW_FLOATS(types, width, count, b_at, keep_at, a_turn, b_turn) \
  TW_WGMMA("k16.f32." types, "+f", width, count, b_at, keep_at, ", 1, 1, %" #a_turn ", %" #b_turn)
#define TW_EACH_WIDTH(types) \
  TW_FLOATS(types, 16, 8, 9, 10, 11, 12) \
  TW_FLOATS(types, 32, 16, 17, 18, 19, 20) \
  TW_FLOATS(types, 48, 24, 25, 26, 27, 28) \
  TW_FLOATS(types, 64, 32, 33, 34, 35, 36) \
  TW_FLOATS(types, 80, 40, 41, 42, 43, 44) \
  TW_FLOATS(types, 96, 48, 49, 50, 51, 52) \
  TW_FLOATS(types, 112, 56, 57, 58, 59, 60) \
  TW_FLOATS(types, 128, 64, 65, 66, 67, 68) \
  TW_FLOATS(types, 144, 72, 73, 74, 75, 76) \
  TW_FLOATS(types, 160, 80, 81, 82, 83, 84) \
  TW_FLOATS(types, 176, 88, 89, 90, 91, 92) \
  TW_FLOATS(types, 192, 96, 97, 98, 99, 100) \
  TW_FLOATS(types, 208, 104, 105, 106, 107, 108) \
  TW_FLOATS(types, 224, 112, 113, 114, 115, 116) \
  TW_FLOATS(types, 240, 120, 121, 122, 123, 124) \
  TW_FLOATS(types, 256, 128, 129, 130, 131, 132)
#define TW_BYTES(types) \
  TW_WGMMA("k32.s32." types, "+r", 128, 64, 65, 66, "") \
  TW_WGMMA("k32.s32." types, "+r", 256, 128, 129, 130, "")
#define TW_FROM_REGISTERS(types, width, count, a1, a2, a3, b_at, keep_at, b_turn) \
  if constexpr (2 * N == width) { \
    asm volatile("{ .reg .pred keep; setp.ne.b32 keep, %" #keep_at ", 0;\n" \
                 "wgmma.mma_async.sync.aligned.m64n" #width "k16.f32." types \
                 " {" TW_NAMES_##count "}, {%" #count ", %" #a1 ", %" #a2 ", %" #a3 "}, %" #b_at \
                 ", keep, 1, 1, %" #b_turn "; }" \
                 : TW_SUMS_##count("+f") \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int(accumulate)), \
                   "n"(int(kBTransposed))); \
  }
#define TW_EACH_WIDTH_FROM_REGISTERS(types) \
  TW_FROM_REGISTERS(types, 16, 8, 9, 10, 11, 12, 13, 14) \
  TW_FROM_REGISTERS(types, 32, 16, 17, 18, 19, 20, 21, 22) \
  TW_FROM_REGISTERS(types, 48, 24, 25, 26, 27, 28, 29, 30) \
  TW_FROM_REGISTERS(types, 64, 32, 33, 34, 35, 36, 37, 38) \
  TW_FROM_REGISTERS(types, 80, 40, 41, 42, 43, 44, 45, 46) \
  TW_FROM_REGISTERS(types, 96, 48, 49, 50, 51, 52, 53, 54) \
  TW_FROM_REGISTERS(types, 112, 56, 57, 58, 59, 60, 61, 62) \
  TW_FROM_REGISTERS(types, 128, 64, 65, 66, 67, 68, 69, 70) \
  TW_FROM_REGISTERS(types, 144, 72, 73, 74, 75, 76, 77, 78) \
  TW_FROM_REGISTERS(types, 160, 80, 81, 82, 83, 84, 85, 86)
#define TW_FLOAT8(types) TW_WGMMA("k32.f32." types, "+f", 128, 64, 65, 66, ", 1, 1")
// clang-format on

// With a in registers, which must not change until the instruction is done.
template <bool kBTransposed, class Narrow = BFloat, int N>
TW_DEVICE void wgmma(float (&d)[N], const u32 (&a)[4], u64 b, bool accumulate) {
  static_assert(N % 8 == 0 && N <= 80);
  if constexpr (kSame<Narrow, Half>) {
    TW_EACH_WIDTH_FROM_REGISTERS("f16.f16")
  } else {
    TW_EACH_WIDTH_FROM_REGISTERS("bf16.bf16")
  }
}

template <Format kA, Format kB>
TW_DEVICE void wgmma(float (&d)[64], u64 a, u64 b, bool accumulate) {
  constexpr int kWidth = 128;
  constexpr bool kATransposed = false, kBTransposed = false;
  if constexpr (kA == Format::kE4M3 && kB == Format::kE4M3) {
    TW_FLOAT8("e4m3.e4m3")
  } else if constexpr (kA == Format::kE4M3) {
    TW_FLOAT8("e4m3.e5m2")
  } else if constexpr (kB == Format::kE4M3) {
    TW_FLOAT8("e5m2.e4m3")
  } else {
    TW_FLOAT8("e5m2.e5m2")
  }
}

// On the first kWidth / 2 sums.
template <int kWidth, class A, class B, bool kATransposed = false, bool kBTransposed = false,
          class Sum, int N>
TW_DEVICE void wgmma(Sum (&d)[N], u64 a, u64 b, bool accumulate) {
  static_assert(kWidth <= 2 * N && kWidth % (sizeof(A) == 2 ? kWidthStep : 128) == 0);
  static_assert(sizeof(A) == 2 || !(kATransposed || kBTransposed), "only 16-bit types transpose");
  if constexpr (kSame<A, Half>) {
    TW_EACH_WIDTH("f16.f16")
  } else if constexpr (kSame<A, BFloat>) {
    TW_EACH_WIDTH("bf16.bf16")
  } else if constexpr (kSame<A, i8> && kSame<B, i8>) {
    TW_BYTES("s8.s8")
  } else if constexpr (kSame<A, i8>) {
    TW_BYTES("s8.u8")
  } else if constexpr (kSame<B, i8>) {
    TW_BYTES("u8.s8")
  } else {
    TW_BYTES("u8.u8")
  }
}

}  // namespace tw
