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

// Keeps the compiler from moving reads or writes of the sums across this point.
template <class T, int N>
TW_DEVICE void pin(T (&sums)[N]) {
#pragma unroll
  for (T& sum : sums) {
    if constexpr (kSame<T, float>) {
      asm volatile("" : "+f"(sum)::"memory");
    } else {
      asm volatile("" : "+r"(sum)::"memory");
    }
  }
}

// Inline PTX must name each register, which only the preprocessor can abbreviate.
// clang-format off
#define TW_FIRST_64 \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, " \
  "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
  "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define TW_NEXT_64 \
  "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, " \
  "%76, %77, %78, %79, %80, %81, %82, %83, %84, %85, %86, %87, " \
  "%88, %89, %90, %91, %92, %93, %94, %95, %96, %97, %98, %99, " \
  "%100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, " \
  "%112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, " \
  "%124, %125, %126, %127"
#define TW_8(c, i) \
  c(d[i]), c(d[i + 1]), c(d[i + 2]), c(d[i + 3]), c(d[i + 4]), c(d[i + 5]), c(d[i + 6]), c(d[i + 7])
#define TW_32(c, i) TW_8(c, i), TW_8(c, i + 8), TW_8(c, i + 16), TW_8(c, i + 24)
#define TW_INPUTS "l"(a), "l"(b), "r"(int(accumulate)), "n"(int(kATransposed)), "n"(int(kBTransposed))
#define TW_WGMMA(kind, c, options_128, options_256) \
  if constexpr (N == 64) { \
    asm volatile("{ .reg .pred keep; setp.ne.b32 keep, %66, 0;\n" \
                 "wgmma.mma_async.sync.aligned.m64n128" kind \
                 " {" TW_FIRST_64 "}, %64, %65, keep" options_128 "; }" \
                 : TW_32(c, 0), TW_32(c, 32) : TW_INPUTS); \
  } else { \
    asm volatile("{ .reg .pred keep; setp.ne.b32 keep, %130, 0;\n" \
                 "wgmma.mma_async.sync.aligned.m64n256" kind \
                 " {" TW_FIRST_64 ", " TW_NEXT_64 "}, %128, %129, keep" options_256 "; }" \
                 : TW_32(c, 0), TW_32(c, 32), TW_32(c, 64), TW_32(c, 96) : TW_INPUTS); \
  }
#define TW_FLOATS(types) TW_WGMMA("k16.f32." types, "+f", ", 1, 1, %67, %68", ", 1, 1, %131, %132")
#define TW_BYTES(types) TW_WGMMA("k32.s32." types, "+r", "", "")
// clang-format on

template <class A, class B, bool kATransposed = false, bool kBTransposed = false, class Sum, int N>
TW_DEVICE void wgmma(Sum (&d)[N], u64 a, u64 b, bool accumulate) {
  static_assert(N == 64 || N == 128);
  static_assert(sizeof(A) == 2 || !(kATransposed || kBTransposed), "only 16-bit types transpose");
  if constexpr (kSame<A, Half>) {
    TW_FLOATS("f16.f16")
  } else if constexpr (kSame<A, BFloat>) {
    TW_FLOATS("bf16.bf16")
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
