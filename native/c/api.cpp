// The functions of tilewise.h.
#include <cstdio>

#include "c/failure.h"
#include "c/gemm.h"
#include "core/room.h"
#include "executor/runtime.h"

// Threads may share one.
struct tilewiseContext {
  const int device;
  std::atomic<tilewiseStream_t> stream{nullptr};
  std::atomic<tilewisePointerMode_t> pointer_mode{TILEWISE_POINTER_MODE_HOST};
  std::atomic<tilewiseMath_t> math_mode{TILEWISE_DEFAULT_MATH};
};

namespace tilewise::c {
namespace {

constexpr char kNoHostMemory[] = "the host has run out of memory";

thread_local char last_error[1024];

tilewiseStatus_t note(tilewiseStatus_t status, const char* cause) {
  std::snprintf(last_error, sizeof last_error, "%s", cause);
  return status;
}

template <class Work>
tilewiseStatus_t guarded(const Work& work) {
  if (!admit_caller()) return TILEWISE_STATUS_ALLOC_FAILED;
  try {
    work();
    return TILEWISE_STATUS_SUCCESS;
  } catch (const std::exception&) {
    return note_failure();
  }
}

tilewiseContext& context_of(tilewiseHandle_t handle) {
  if (!handle) throw Failure(TILEWISE_STATUS_NOT_INITIALIZED, "the handle is null");
  return *handle;
}

void require(bool holds, const char* otherwise) {
  if (!holds) throw std::invalid_argument(otherwise);
}

template <class T>
tilewiseStatus_t get(tilewiseHandle_t handle, std::atomic<T> tilewiseContext::* setting, T* value) {
  return guarded([&] {
    const T found = context_of(handle).*setting;
    require(value, "the place for the answer is null");
    *value = found;
  });
}

int open_gpu(int device) {
  try {
    const std::optional<int> index = device < 0 ? executor::runtime().current_device() : device;
    if (!index) throw executor::DeviceError("the current CUDA context is no GPU's primary one");
    const executor::CurrentDevice opened(*index);
    return *index;
  } catch (const executor::DeviceError& error) {
    throw Failure(TILEWISE_STATUS_NOT_INITIALIZED, error.what());
  }
}

tilewiseStatus_t multiply(tilewiseHandle_t handle, Call call) {
  return guarded([&] {
    const tilewiseContext& context = context_of(handle);
    call.stream = context.stream;
    call.has_device_scalars = context.pointer_mode == TILEWISE_POINTER_MODE_DEVICE;
    call.compute_type = under_math_mode(call.compute_type, context.math_mode);
    const Gemm gemm(call, context.device);
    gemm.run(*job_for(gemm.question()));
  });
}

}  // namespace

tilewiseStatus_t note_failure() noexcept {
  try {
    throw;
  } catch (const Failure& error) {
    return note(error.status, error.what());
  } catch (const executor::ResultsOverlap& error) {
    return note(TILEWISE_STATUS_DIMENSION_OVERLAP, error.what());
  } catch (const executor::DeviceMemoryError& error) {
    return note(TILEWISE_STATUS_ALLOC_FAILED, error.what());
  } catch (const std::bad_alloc&) {
    return note(TILEWISE_STATUS_ALLOC_FAILED, kNoHostMemory);
  } catch (const std::invalid_argument& error) {
    return note(TILEWISE_STATUS_INVALID_VALUE, error.what());
  } catch (const std::overflow_error& error) {
    return note(TILEWISE_STATUS_INVALID_VALUE, error.what());
  } catch (const std::exception& error) {
    return note(TILEWISE_STATUS_EXECUTION_FAILED, error.what());
  }
}

}  // namespace tilewise::c

using namespace tilewise;
using namespace tilewise::c;

tilewiseStatus_t tilewiseCreate(tilewiseHandle_t* handle, int device) {
  return guarded([&] {
    require(handle, "the place for the handle is null");
    *handle = nullptr;
    require(device >= TILEWISE_CURRENT_GPU,
            "the device must be a GPU's index, TILEWISE_CURRENT_GPU or TILEWISE_CPU");
    const int index = device == TILEWISE_CPU ? executor::kHost : open_gpu(device);
    // The planner must start for this empty product, and says if it cannot serve the device.
    const float zero = 0;
    const Matrix none{nullptr, TILEWISE_R_32F, 1};
    const Call empty{0, 0, 0, 0, 0, &zero, none, none, &zero, none, TILEWISE_COMPUTE_32F};
    job_for(Gemm(empty, index).question());
    *handle = new tilewiseContext{index};
  });
}

tilewiseStatus_t tilewiseDestroy(tilewiseHandle_t handle) {
  return guarded([&] { delete &context_of(handle); });
}

tilewiseStatus_t tilewiseSetStream(tilewiseHandle_t handle, tilewiseStream_t stream) {
  return guarded([&] { context_of(handle).stream = stream; });
}

tilewiseStatus_t tilewiseGetStream(tilewiseHandle_t handle, tilewiseStream_t* stream) {
  return get(handle, &tilewiseContext::stream, stream);
}

tilewiseStatus_t tilewiseSetPointerMode(tilewiseHandle_t handle, tilewisePointerMode_t mode) {
  return guarded([&] {
    tilewiseContext& context = context_of(handle);
    require(mode == TILEWISE_POINTER_MODE_HOST || mode == TILEWISE_POINTER_MODE_DEVICE,
            "there is no such pointer mode");
    context.pointer_mode = mode;
  });
}

tilewiseStatus_t tilewiseGetPointerMode(tilewiseHandle_t handle, tilewisePointerMode_t* mode) {
  return get(handle, &tilewiseContext::pointer_mode, mode);
}

tilewiseStatus_t tilewiseSetMathMode(tilewiseHandle_t handle, tilewiseMath_t mode) {
  return guarded([&] {
    tilewiseContext& context = context_of(handle);
    const unsigned plain = mode & ~TILEWISE_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
    require(plain <= TILEWISE_TF32_TENSOR_OP_MATH, "there is no such math mode");
    context.math_mode = mode;
  });
}

tilewiseStatus_t tilewiseGetMathMode(tilewiseHandle_t handle, tilewiseMath_t* mode) {
  return get(handle, &tilewiseContext::math_mode, mode);
}

const char* tilewiseGetStatusString(int status) {
  // clang-format off
  switch (status) {
    case TILEWISE_STATUS_SUCCESS: return "SUCCESS";
    case TILEWISE_STATUS_NOT_INITIALIZED: return "NOT_INITIALIZED";
    case TILEWISE_STATUS_ALLOC_FAILED: return "ALLOC_FAILED";
    case TILEWISE_STATUS_INVALID_VALUE: return "INVALID_VALUE";
    case TILEWISE_STATUS_EXECUTION_FAILED: return "EXECUTION_FAILED";
    case TILEWISE_STATUS_NOT_SUPPORTED: return "NOT_SUPPORTED";
    case TILEWISE_STATUS_DIMENSION_OVERLAP: return "DIMENSION_OVERLAP";
    case TILEWISE_STATUS_DIMENSION_OVERFLOW: return "DIMENSION_OVERFLOW";
    default: return "unknown status";
  }
  // clang-format on
}

const char* tilewiseGetLastError() { return admit_caller() ? last_error : kNoHostMemory; }

// clang-format off

tilewiseStatus_t tilewiseGemmEx(
    tilewiseHandle_t handle, int transa, int transb, int64_t m, int64_t n, int64_t k,
    const void* alpha, const void* a, int a_type, int64_t lda, const void* b, int b_type,
    int64_t ldb, const void* beta, void* c, int c_type, int64_t ldc, int compute_type, int algo) {
  return multiply(handle, {transa, transb, m, n, k, alpha, {a, a_type, lda}, {b, b_type, ldb},
                           beta, {c, c_type, ldc}, compute_type, algo});
}

tilewiseStatus_t tilewiseGemmStridedBatchedEx(
    tilewiseHandle_t handle, int transa, int transb, int64_t m, int64_t n, int64_t k,
    const void* alpha, const void* a, int a_type, int64_t lda, int64_t stride_a, const void* b,
    int b_type, int64_t ldb, int64_t stride_b, const void* beta, void* c, int c_type, int64_t ldc,
    int64_t stride_c, int64_t count, int compute_type, int algo) {
  return multiply(handle, {transa, transb, m, n, k, alpha, {a, a_type, lda, stride_a},
                           {b, b_type, ldb, stride_b}, beta, {c, c_type, ldc, stride_c},
                           compute_type, algo, Batching::strided, count});
}

tilewiseStatus_t tilewiseGemmBatchedEx(
    tilewiseHandle_t handle, int transa, int transb, int64_t m, int64_t n, int64_t k,
    const void* alpha, const void* a, int a_type, int64_t lda, const void* b, int b_type,
    int64_t ldb, const void* beta, const void* c, int c_type, int64_t ldc, int64_t count,
    int compute_type, int algo) {
  return multiply(handle, {transa, transb, m, n, k, alpha, {a, a_type, lda}, {b, b_type, ldb},
                           beta, {c, c_type, ldc}, compute_type, algo, Batching::tabled, count});
}

#define TILEWISE_DEFINE(gemm, T, type)                                                             \
  tilewiseStatus_t gemm(                                                                           \
      tilewiseHandle_t handle, int transa, int transb, int64_t m, int64_t n, int64_t k,            \
      const T* alpha, const T* a, int64_t lda, const T* b, int64_t ldb, const T* beta, T* c,       \
      int64_t ldc) {                                                                               \
    return tilewiseGemmEx(handle, transa, transb, m, n, k, alpha, a, type, lda, b, type, ldb,      \
                          beta, c, type, ldc, modern(type), TILEWISE_GEMM_DEFAULT);                \
  }                                                                                                \
  tilewiseStatus_t gemm##StridedBatched(                                                           \
      tilewiseHandle_t handle, int transa, int transb, int64_t m, int64_t n, int64_t k,            \
      const T* alpha, const T* a, int64_t lda, int64_t stride_a, const T* b, int64_t ldb,          \
      int64_t stride_b, const T* beta, T* c, int64_t ldc, int64_t stride_c, int64_t count) {       \
    return tilewiseGemmStridedBatchedEx(handle, transa, transb, m, n, k, alpha, a, type, lda,      \
                                        stride_a, b, type, ldb, stride_b, beta, c, type, ldc,      \
                                        stride_c, count, modern(type), TILEWISE_GEMM_DEFAULT);     \
  }                                                                                                \
  tilewiseStatus_t gemm##Batched(                                                                  \
      tilewiseHandle_t handle, int transa, int transb, int64_t m, int64_t n, int64_t k,            \
      const T* alpha, const void* a, int64_t lda, const void* b, int64_t ldb, const T* beta,       \
      const void* c, int64_t ldc, int64_t count) {                                                 \
    return tilewiseGemmBatchedEx(handle, transa, transb, m, n, k, alpha, a, type, lda, b, type,    \
                                 ldb, beta, c, type, ldc, count, modern(type),                     \
                                 TILEWISE_GEMM_DEFAULT);                                           \
  }

// clang-format on

TILEWISE_DEFINE(tilewiseHgemm, void, TILEWISE_R_16F)
TILEWISE_DEFINE(tilewiseSgemm, float, TILEWISE_R_32F)
TILEWISE_DEFINE(tilewiseDgemm, double, TILEWISE_R_64F)
TILEWISE_DEFINE(tilewiseCgemm, void, TILEWISE_C_32F)
TILEWISE_DEFINE(tilewiseZgemm, void, TILEWISE_C_64F)
