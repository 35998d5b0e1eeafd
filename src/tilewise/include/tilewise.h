/* libtilewise: matrix products on an NVIDIA GPU or the CPU, named and ordered as cuBLAS's.
 *
 * Matrices are column-major. Each product sets the m x n matrix c to
 * alpha * op(a) * op(b) + beta * c. The constants have the values of cuBLAS's.
 * `tilewise config` prints the flags that a compiler needs, and docs/blas.md is the manual.
 */
#ifndef TILEWISE_H_
#define TILEWISE_H_

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tilewiseContext* tilewiseHandle_t;
typedef struct CUstream_st* tilewiseStream_t; /* The same type as cudaStream_t. */

typedef enum {
  TILEWISE_STATUS_SUCCESS = 0,
  TILEWISE_STATUS_NOT_INITIALIZED = 1,
  TILEWISE_STATUS_ALLOC_FAILED = 3,
  TILEWISE_STATUS_INVALID_VALUE = 7,
  TILEWISE_STATUS_EXECUTION_FAILED = 13,
  TILEWISE_STATUS_NOT_SUPPORTED = 15,
  TILEWISE_STATUS_DIMENSION_OVERLAP = 100,
  TILEWISE_STATUS_DIMENSION_OVERFLOW = 101
} tilewiseStatus_t;

/* The types of arguments are plain integers, so that C++ takes CUDA's own constants for them. */

typedef int tilewiseOperation_t;
enum { TILEWISE_OP_N = 0, TILEWISE_OP_T = 1, TILEWISE_OP_C = 2 };

typedef int tilewiseDataType_t;
enum {
  TILEWISE_R_32F = 0,
  TILEWISE_R_64F = 1,
  TILEWISE_R_16F = 2,
  TILEWISE_R_8I = 3,
  TILEWISE_C_32F = 4,
  TILEWISE_C_64F = 5,
  TILEWISE_R_32I = 10,
  TILEWISE_R_16BF = 14
};

/* It is also the type of alpha and beta, which are complex if the operands are. */
typedef int tilewiseComputeType_t;
enum {
  TILEWISE_COMPUTE_16F = 64,
  TILEWISE_COMPUTE_16F_PEDANTIC = 65,
  TILEWISE_COMPUTE_32F = 68,
  TILEWISE_COMPUTE_32F_PEDANTIC = 69,
  TILEWISE_COMPUTE_64F = 70,
  TILEWISE_COMPUTE_64F_PEDANTIC = 71,
  TILEWISE_COMPUTE_32I = 72,
  TILEWISE_COMPUTE_32I_PEDANTIC = 73,
  TILEWISE_COMPUTE_32F_FAST_16F = 74,
  TILEWISE_COMPUTE_32F_FAST_16BF = 75,
  TILEWISE_COMPUTE_32F_FAST_TF32 = 77,
  TILEWISE_COMPUTE_32F_EMULATED_16BFX9 = 78,
  TILEWISE_COMPUTE_64F_EMULATED_FIXEDPOINT = 79
};

/* Any of cuBLAS's values. None has an effect. */
typedef int tilewiseGemmAlgo_t;
enum { TILEWISE_GEMM_DEFAULT = -1, TILEWISE_GEMM_DEFAULT_TENSOR_OP = 99 };

/* Where alpha and beta lie. Those on a GPU are read when the work runs. */
typedef int tilewisePointerMode_t;
enum { TILEWISE_POINTER_MODE_HOST = 0, TILEWISE_POINTER_MODE_DEVICE = 1 };

/* It turns a plain compute type into the pedantic or the fast one. */
typedef int tilewiseMath_t;
enum {
  TILEWISE_DEFAULT_MATH = 0,
  TILEWISE_TENSOR_OP_MATH = 1,
  TILEWISE_PEDANTIC_MATH = 2,
  TILEWISE_TF32_TENSOR_OP_MATH = 3,
  TILEWISE_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION = 16 /* A flag, which always holds. */
};

/* In place of a GPU's index. */
enum { TILEWISE_CPU = -1, TILEWISE_CURRENT_GPU = -2 };

#pragma GCC visibility push(default)

tilewiseStatus_t tilewiseCreate(tilewiseHandle_t* handle, int device);
/* Does not wait. The handle's queued work still runs. */
tilewiseStatus_t tilewiseDestroy(tilewiseHandle_t handle);

tilewiseStatus_t tilewiseSetStream(tilewiseHandle_t handle, tilewiseStream_t stream);
tilewiseStatus_t tilewiseGetStream(tilewiseHandle_t handle, tilewiseStream_t* stream);
tilewiseStatus_t tilewiseSetPointerMode(tilewiseHandle_t handle, tilewisePointerMode_t mode);
tilewiseStatus_t tilewiseGetPointerMode(tilewiseHandle_t handle, tilewisePointerMode_t* mode);
tilewiseStatus_t tilewiseSetMathMode(tilewiseHandle_t handle, tilewiseMath_t mode);
tilewiseStatus_t tilewiseGetMathMode(tilewiseHandle_t handle, tilewiseMath_t* mode);

/* The name of a status, such as "INVALID_VALUE". */
const char* tilewiseGetStatusString(int status);
/* The cause of this thread's latest failure, in words. The next failure overwrites it. */
const char* tilewiseGetLastError(void);

tilewiseStatus_t tilewiseGemmEx(tilewiseHandle_t handle, tilewiseOperation_t transa,
                                tilewiseOperation_t transb, int64_t m, int64_t n, int64_t k,
                                const void* alpha, const void* a, tilewiseDataType_t a_type,
                                int64_t lda, const void* b, tilewiseDataType_t b_type, int64_t ldb,
                                const void* beta, void* c, tilewiseDataType_t c_type, int64_t ldc,
                                tilewiseComputeType_t compute_type, tilewiseGemmAlgo_t algo);

/* Strides count elements. */
tilewiseStatus_t tilewiseGemmStridedBatchedEx(
    tilewiseHandle_t handle, tilewiseOperation_t transa, tilewiseOperation_t transb, int64_t m,
    int64_t n, int64_t k, const void* alpha, const void* a, tilewiseDataType_t a_type, int64_t lda,
    int64_t stride_a, const void* b, tilewiseDataType_t b_type, int64_t ldb, int64_t stride_b,
    const void* beta, void* c, tilewiseDataType_t c_type, int64_t ldc, int64_t stride_c,
    int64_t batch_count, tilewiseComputeType_t compute_type, tilewiseGemmAlgo_t algo);

/* Each array holds the addresses of the matrices, and lies on the handle's device. */
tilewiseStatus_t tilewiseGemmBatchedEx(tilewiseHandle_t handle, tilewiseOperation_t transa,
                                       tilewiseOperation_t transb, int64_t m, int64_t n, int64_t k,
                                       const void* alpha, const void* a_array,
                                       tilewiseDataType_t a_type, int64_t lda, const void* b_array,
                                       tilewiseDataType_t b_type, int64_t ldb, const void* beta,
                                       const void* c_array, tilewiseDataType_t c_type, int64_t ldc,
                                       int64_t batch_count, tilewiseComputeType_t compute_type,
                                       tilewiseGemmAlgo_t algo);

/* The same three for one type, such as tilewiseSgemm, tilewiseSgemmStridedBatched and
 * tilewiseSgemmBatched. Programs differ in their types for float16 and for complex numbers. */
#define TILEWISE_DECLARE(gemm, T)                                                                  \
  tilewiseStatus_t gemm(tilewiseHandle_t handle, tilewiseOperation_t transa,                       \
                        tilewiseOperation_t transb, int64_t m, int64_t n, int64_t k,               \
                        const T* alpha, const T* a, int64_t lda, const T* b, int64_t ldb,          \
                        const T* beta, T* c, int64_t ldc);                                         \
  tilewiseStatus_t gemm##StridedBatched(                                                           \
      tilewiseHandle_t handle, tilewiseOperation_t transa, tilewiseOperation_t transb, int64_t m,  \
      int64_t n, int64_t k, const T* alpha, const T* a, int64_t lda, int64_t stride_a, const T* b, \
      int64_t ldb, int64_t stride_b, const T* beta, T* c, int64_t ldc, int64_t stride_c,           \
      int64_t batch_count);                                                                        \
  tilewiseStatus_t gemm##Batched(                                                                  \
      tilewiseHandle_t handle, tilewiseOperation_t transa, tilewiseOperation_t transb, int64_t m,  \
      int64_t n, int64_t k, const T* alpha, const void* a_array, int64_t lda, const void* b_array, \
      int64_t ldb, const T* beta, const void* c_array, int64_t ldc, int64_t batch_count);

TILEWISE_DECLARE(tilewiseHgemm, void)   /* float16 */
TILEWISE_DECLARE(tilewiseSgemm, float)  /* float32 */
TILEWISE_DECLARE(tilewiseDgemm, double) /* float64 */
TILEWISE_DECLARE(tilewiseCgemm, void)   /* complex64 */
TILEWISE_DECLARE(tilewiseZgemm, void)   /* complex128 */
#undef TILEWISE_DECLARE

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
