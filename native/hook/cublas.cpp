// Stands in for cuBLAS's gemm functions.
#include "hook/judge.h"
#include "hook/real.h"

namespace tilewise::hook {
namespace {

using c::Batching;
using Handle = void*;

template <class T>
bool get(Caller& caller, Function& getter, Handle handle, T& value) {
  const auto real = caller.find<int (*)(Handle, T*)>(getter);
  return real && real(handle, &value) == 0;
}

bool read_handle(Caller& caller, Handle handle, c::Call& call) {
  constexpr int kEmulatesFloat32 = 4, kEmulatesFloat64 = 8;
  static Function get_stream{"cublasGetStream_v2"}, get_math_mode{"cublasGetMathMode"},
      get_pointer_mode{"cublasGetPointerMode_v2"};
  int math_mode, pointer_mode;
  if (!get(caller, get_stream, handle, call.stream) ||
      !get(caller, get_math_mode, handle, math_mode) ||
      !get(caller, get_pointer_mode, handle, pointer_mode)) {
    return false;
  }
  call.has_device_scalars = pointer_mode == TILEWISE_POINTER_MODE_DEVICE;
  call.compute_type = c::under_math_mode(call.compute_type, math_mode);
  if (math_mode & kEmulatesFloat32 && call.compute_type == TILEWISE_COMPUTE_32F) {
    call.compute_type = TILEWISE_COMPUTE_32F_EMULATED_16BFX9;
  }
  if (math_mode & kEmulatesFloat64 && call.compute_type == TILEWISE_COMPUTE_64F) {
    call.compute_type = TILEWISE_COMPUTE_64F_EMULATED_FIXEDPOINT;
  }
  return true;
}

[[gnu::noinline]] Verdict consider(Caller& caller, const char* name, Handle handle,
                                   c::Offer offer) {
  Verdict verdict{false, why_leave_at_once(offer.call)};
  if (!verdict.why) {
    verdict =
        read_handle(caller, handle, offer.call) ? judge(offer) : Verdict{false, "unsupported"};
  }
  record(name, offer.call, verdict);
  return verdict;
}

template <class... Arguments>
int stand_in(const void* return_address, Function& function, const c::Call& call, Handle handle,
             Arguments... arguments) {
  Caller& caller = Caller::at(return_address);
  const auto real = caller.find<int (*)(Handle, Arguments...)>(function);
  if (!real) return TILEWISE_STATUS_NOT_INITIALIZED;
  if (!caller.is_cublas) {
    const Verdict verdict = consider(caller, function.name, handle, {call});
    if (verdict.is_taken) return verdict.status;
  }
  return real(handle, arguments...);
}

}  // namespace

// clang-format off

#define LIST(...) __VA_ARGS__

// Each function comes with sizes of 32 bits, and of 64. The first eight parameters are always these.
#define DEFINE(name, Size, parameters, arguments, ...)                                             \
  extern "C" [[gnu::visibility("default")]] int name(Handle handle, int transa, int transb,        \
      Size m, Size n, Size k, const void* alpha, const void* a, LIST parameters) {                 \
    static Function function{#name};                                                               \
    return stand_in(__builtin_return_address(0), function,                                         \
                    {transa, transb, m, n, k, alpha, __VA_ARGS__},                                 \
                    handle, transa, transb, m, n, k, alpha, a, LIST arguments);                    \
  }
#define BOTH(form, name, ...) form(name, int, __VA_ARGS__) form(name##_64, int64_t, __VA_ARGS__)

#define GEMM(name, Size, type)                                                                     \
  DEFINE(name, Size, (Size lda, const void* b, Size ldb, const void* beta, void* c, Size ldc),     \
         (lda, b, ldb, beta, c, ldc),                                                              \
         {a, type, lda}, {b, type, ldb}, beta, {c, type, ldc}, type)

#define BATCHED(name, Size, type)                                                                  \
  DEFINE(name, Size,                                                                               \
         (Size lda, const void* b, Size ldb, const void* beta, void* c, Size ldc, Size count),     \
         (lda, b, ldb, beta, c, ldc, count),                                                       \
         {a, type, lda}, {b, type, ldb}, beta, {c, type, ldc}, type, TILEWISE_GEMM_DEFAULT,        \
         Batching::tabled, count)

#define STRIDED(name, Size, type)                                                                  \
  DEFINE(name, Size,                                                                               \
         (Size lda, int64_t stride_a, const void* b, Size ldb, int64_t stride_b, const void* beta, \
          void* c, Size ldc, int64_t stride_c, Size count),                                        \
         (lda, stride_a, b, ldb, stride_b, beta, c, ldc, stride_c, count),                         \
         {a, type, lda, stride_a}, {b, type, ldb, stride_b}, beta, {c, type, ldc, stride_c}, type, \
         TILEWISE_GEMM_DEFAULT, Batching::strided, count)

#define MIXED(name, Size, compute_type)                                                            \
  DEFINE(name, Size,                                                                               \
         (int a_type, Size lda, const void* b, int b_type, Size ldb, const void* beta, void* c,    \
          int c_type, Size ldc),                                                                   \
         (a_type, lda, b, b_type, ldb, beta, c, c_type, ldc),                                      \
         {a, a_type, lda}, {b, b_type, ldb}, beta, {c, c_type, ldc}, compute_type)

#define GEMM_EX(name, Size, batching)                                                              \
  DEFINE(name, Size,                                                                               \
         (int a_type, Size lda, const void* b, int b_type, Size ldb, const void* beta, void* c,    \
          int c_type, Size ldc, int compute_type, int algo),                                       \
         (a_type, lda, b, b_type, ldb, beta, c, c_type, ldc, compute_type, algo),                  \
         {a, a_type, lda}, {b, b_type, ldb}, beta, {c, c_type, ldc}, compute_type, algo, batching)

#define BATCHED_EX(name, Size, batching)                                                           \
  DEFINE(name, Size,                                                                               \
         (int a_type, Size lda, const void* b, int b_type, Size ldb, const void* beta, void* c,    \
          int c_type, Size ldc, Size count, int compute_type, int algo),                           \
         (a_type, lda, b, b_type, ldb, beta, c, c_type, ldc, count, compute_type, algo),           \
         {a, a_type, lda}, {b, b_type, ldb}, beta, {c, c_type, ldc}, compute_type, algo, batching, \
         count)

#define STRIDED_EX(name, Size, batching)                                                           \
  DEFINE(name, Size,                                                                               \
         (int a_type, Size lda, int64_t stride_a, const void* b, int b_type, Size ldb,             \
          int64_t stride_b, const void* beta, void* c, int c_type, Size ldc, int64_t stride_c,     \
          Size count, int compute_type, int algo),                                                 \
         (a_type, lda, stride_a, b, b_type, ldb, stride_b, beta, c, c_type, ldc, stride_c, count,  \
          compute_type, algo),                                                                     \
         {a, a_type, lda, stride_a}, {b, b_type, ldb, stride_b}, beta, {c, c_type, ldc, stride_c}, \
         compute_type, algo, batching, count)

#define TYPED(plain, stem, type)                                                                   \
  BOTH(GEMM, plain, type) BOTH(BATCHED, stem##Batched, type) BOTH(STRIDED, stem##StridedBatched, type)

TYPED(cublasHgemm, cublasHgemm, TILEWISE_R_16F)
TYPED(cublasSgemm_v2, cublasSgemm, TILEWISE_R_32F)
TYPED(cublasDgemm_v2, cublasDgemm, TILEWISE_R_64F)
TYPED(cublasCgemm_v2, cublasCgemm, TILEWISE_C_32F)
TYPED(cublasZgemm_v2, cublasZgemm, TILEWISE_C_64F)
TYPED(cublasCgemm3m, cublasCgemm3m, TILEWISE_C_32F)
BOTH(GEMM, cublasZgemm3m, TILEWISE_C_64F)
BOTH(MIXED, cublasSgemmEx, TILEWISE_COMPUTE_32F)
BOTH(MIXED, cublasCgemmEx, TILEWISE_COMPUTE_32F)
BOTH(MIXED, cublasCgemm3mEx, TILEWISE_COMPUTE_32F)
BOTH(GEMM_EX, cublasGemmEx, Batching::none)
BOTH(BATCHED_EX, cublasGemmBatchedEx, Batching::tabled)
BOTH(STRIDED_EX, cublasGemmStridedBatchedEx, Batching::strided)

// clang-format on

}  // namespace tilewise::hook
