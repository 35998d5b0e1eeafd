// The warp's matrix instructions and asynchronous copies, from compute capability 8.0.
#pragma once

#include "../types.cuh"

namespace tw {

TW_DEVICE void copy_chunk(u32 target, const char* source) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(target), "l"(source) : "memory");
}

// Copies `size` bytes, and fills the rest of 16 with zeros. With none, the source is not touched.
TW_DEVICE void copy_chunk(u32 target, const char* source, int size) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(source), "r"(size)
               : "memory");
}

// Copies 4 or 16 bytes, or else writes zeros.
template <int kBytes>
TW_DEVICE void copy_or_clear(u32 target, const char* source, bool exists) {
  if constexpr (kBytes == 4) {
    asm volatile(
        "{ .reg .pred absent; setp.eq.b32 absent, %2, 0;\n"
        "cp.async.ca.shared.global [%0], [%1], 4, absent; }" ::"r"(target),
        "l"(source), "r"(int(exists))
        : "memory");
  } else {
    asm volatile(
        "{ .reg .pred absent; setp.eq.b32 absent, %2, 0;\n"
        "cp.async.cg.shared.global [%0], [%1], 16, absent; }" ::"r"(target),
        "l"(source), "r"(int(exists))
        : "memory");
  }
}

TW_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int kPendingGroups>
TW_DEVICE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPendingGroups) : "memory");
}

TW_DEVICE u32 dynamic_memory_size() {
  u32 size;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(size));
  return size;
}

// Four matrices of 8 rows × 16 bytes. Lanes 8i to 8i + 7 give the addresses of matrix i's rows.
using Quad = Vector<u32, 4>;

template <bool kTransposed>
TW_DEVICE Quad load_quad(u32 address) {
  Quad q;
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(q.at[0]), "=r"(q.at[1]), "=r"(q.at[2]), "=r"(q.at[3])
                 : "r"(address));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(q.at[0]), "=r"(q.at[1]), "=r"(q.at[2]), "=r"(q.at[3])
                 : "r"(address));
  }
  return q;
}

using DoublePair = Vector<double, 2>;

TW_DEVICE DoublePair load_doubles(u32 address) {
  DoublePair pair;
  asm volatile("ld.shared.v2.f64 {%0, %1}, [%2];"
               : "=d"(pair.at[0]), "=d"(pair.at[1])
               : "r"(address));
  return pair;
}

#define TW_MMA(kind, c)                                                              \
  asm("mma.sync.aligned.m16n8" kind                                                  \
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9},"                               \
      " {%0, %1, %2, %3};"                                                           \
      : c(d[0]), c(d[1]), c(d[2]), c(d[3])                                           \
      : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "r"(b.at[2 * half]), \
        "r"(b.at[2 * half + 1]))

// d += a * b for 16 rows, 8 columns and 32 bytes of k. b holds 16 columns, of which this takes
// half.
template <class A, class B, class Sum>
TW_DEVICE void mma(Sum* d, const Quad& a, const Quad& b, int half) {
  if constexpr (kSame<A, Half>) {
    TW_MMA("k16.row.col.f32.f16.f16.f32", "+f");
  } else if constexpr (kSame<A, BFloat>) {
    TW_MMA("k16.row.col.f32.bf16.bf16.f32", "+f");
  } else if constexpr (kSame<A, i8> && kSame<B, i8>) {
    TW_MMA("k32.row.col.s32.s8.s8.s32", "+r");
  } else if constexpr (kSame<A, i8>) {
    TW_MMA("k32.row.col.s32.s8.u8.s32", "+r");
  } else if constexpr (kSame<B, i8>) {
    TW_MMA("k32.row.col.s32.u8.s8.s32", "+r");
  } else {
    TW_MMA("k32.row.col.s32.u8.u8.s32", "+r");
  }
}

// The same for 8 doubles of k. A lane holds two of them for rows lane / 4 and lane / 4 + 8 of a,
// and the same two for column lane / 4 of b.
TW_DEVICE void mma(double* d, DoublePair upper, DoublePair lower, DoublePair b) {
#if __CUDA_ARCH__ == 900
  asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7},"
      " {%8, %9}, {%0, %1, %2, %3};"
      : "+d"(d[0]), "+d"(d[1]), "+d"(d[2]), "+d"(d[3])
      : "d"(upper.at[0]), "d"(lower.at[0]), "d"(upper.at[1]), "d"(lower.at[1]), "d"(b.at[0]),
        "d"(b.at[1]));
#else
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+d"(d[i % 2 * 2]), "+d"(d[i % 2 * 2 + 1])
        : "d"((i % 2 ? lower : upper).at[i / 2]), "d"(b.at[i / 2]));
  }
#endif
}

}  // namespace tw
