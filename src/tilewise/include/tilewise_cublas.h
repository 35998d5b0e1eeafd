/* Moves a program from cuBLAS or tinyBLAS to libtilewise. Include it in place of their header,
 * or before it, as with the compiler's flag `-include tilewise_cublas.h`.
 *
 * It renames only the calls that tilewise has, so any other fails to compile or to link.
 */
#ifndef TILEWISE_CUBLAS_H_
#define TILEWISE_CUBLAS_H_

#ifdef CUBLAS_API_H_
#error "include tilewise_cublas.h before cuBLAS's headers, or in their place"
#endif
#define CUBLAS_API_H_
#define CUBLAS_V2_H_

#include "tilewise.h"

/* What a new handle is for. TILEWISE_CPU suits a program whose matrices are in host memory. */
#ifndef TILEWISE_CUBLAS_DEVICE
#define TILEWISE_CUBLAS_DEVICE TILEWISE_CURRENT_GPU
#endif

/* The types that cuBLAS's header brings along. */
#if __has_include(<cuComplex.h>)
#include <cuComplex.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <driver_types.h>
#include <library_types.h>
#else
#define cudaDataType tilewiseDataType_t
#define cudaDataType_t tilewiseDataType_t
#define CUDA_R_32F TILEWISE_R_32F
#define CUDA_R_64F TILEWISE_R_64F
#define CUDA_R_16F TILEWISE_R_16F
#define CUDA_R_8I TILEWISE_R_8I
#define CUDA_C_32F TILEWISE_C_32F
#define CUDA_C_64F TILEWISE_C_64F
#define CUDA_R_32I TILEWISE_R_32I
#define CUDA_R_16BF TILEWISE_R_16BF
#endif

/* cuBLAS */

#define cublasHandle_t tilewiseHandle_t
#define cublasStatus_t tilewiseStatus_t
#define cublasOperation_t tilewiseOperation_t
#define cublasDataType_t tilewiseDataType_t
#define cublasComputeType_t tilewiseComputeType_t
#define cublasGemmAlgo_t tilewiseGemmAlgo_t
#define cublasPointerMode_t tilewisePointerMode_t
#define cublasMath_t tilewiseMath_t

#define CUBLAS_STATUS_SUCCESS TILEWISE_STATUS_SUCCESS
#define CUBLAS_STATUS_NOT_INITIALIZED TILEWISE_STATUS_NOT_INITIALIZED
#define CUBLAS_STATUS_ALLOC_FAILED TILEWISE_STATUS_ALLOC_FAILED
#define CUBLAS_STATUS_INVALID_VALUE TILEWISE_STATUS_INVALID_VALUE
#define CUBLAS_STATUS_EXECUTION_FAILED TILEWISE_STATUS_EXECUTION_FAILED
#define CUBLAS_STATUS_NOT_SUPPORTED TILEWISE_STATUS_NOT_SUPPORTED
#define CUBLAS_OP_N TILEWISE_OP_N
#define CUBLAS_OP_T TILEWISE_OP_T
#define CUBLAS_OP_C TILEWISE_OP_C
#define CUBLAS_COMPUTE_16F TILEWISE_COMPUTE_16F
#define CUBLAS_COMPUTE_16F_PEDANTIC TILEWISE_COMPUTE_16F_PEDANTIC
#define CUBLAS_COMPUTE_32F TILEWISE_COMPUTE_32F
#define CUBLAS_COMPUTE_32F_PEDANTIC TILEWISE_COMPUTE_32F_PEDANTIC
#define CUBLAS_COMPUTE_64F TILEWISE_COMPUTE_64F
#define CUBLAS_COMPUTE_64F_PEDANTIC TILEWISE_COMPUTE_64F_PEDANTIC
#define CUBLAS_COMPUTE_32I TILEWISE_COMPUTE_32I
#define CUBLAS_COMPUTE_32I_PEDANTIC TILEWISE_COMPUTE_32I_PEDANTIC
#define CUBLAS_COMPUTE_32F_FAST_16F TILEWISE_COMPUTE_32F_FAST_16F
#define CUBLAS_COMPUTE_32F_FAST_16BF TILEWISE_COMPUTE_32F_FAST_16BF
#define CUBLAS_COMPUTE_32F_FAST_TF32 TILEWISE_COMPUTE_32F_FAST_TF32
#define CUBLAS_COMPUTE_32F_EMULATED_16BFX9 TILEWISE_COMPUTE_32F_EMULATED_16BFX9
#define CUBLAS_COMPUTE_64F_EMULATED_FIXEDPOINT TILEWISE_COMPUTE_64F_EMULATED_FIXEDPOINT
#define CUBLAS_GEMM_DEFAULT TILEWISE_GEMM_DEFAULT
#define CUBLAS_GEMM_DEFAULT_TENSOR_OP TILEWISE_GEMM_DEFAULT_TENSOR_OP
#define CUBLAS_POINTER_MODE_HOST TILEWISE_POINTER_MODE_HOST
#define CUBLAS_POINTER_MODE_DEVICE TILEWISE_POINTER_MODE_DEVICE
#define CUBLAS_DEFAULT_MATH TILEWISE_DEFAULT_MATH
#define CUBLAS_TENSOR_OP_MATH TILEWISE_TENSOR_OP_MATH
#define CUBLAS_PEDANTIC_MATH TILEWISE_PEDANTIC_MATH
#define CUBLAS_TF32_TENSOR_OP_MATH TILEWISE_TF32_TENSOR_OP_MATH
#define CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION \
  TILEWISE_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION

/* No call returns these, but programs list them. */
#define CUBLAS_STATUS_ARCH_MISMATCH ((tilewiseStatus_t)8)
#define CUBLAS_STATUS_MAPPING_ERROR ((tilewiseStatus_t)11)
#define CUBLAS_STATUS_INTERNAL_ERROR ((tilewiseStatus_t)14)
#define CUBLAS_STATUS_LICENSE_ERROR ((tilewiseStatus_t)16)

#define cublasCreate(handle) tilewiseCreate(handle, TILEWISE_CUBLAS_DEVICE)
#define cublasDestroy tilewiseDestroy
#define cublasSetStream tilewiseSetStream
#define cublasGetStream tilewiseGetStream
#define cublasSetPointerMode tilewiseSetPointerMode
#define cublasGetPointerMode tilewiseGetPointerMode
#define cublasSetMathMode tilewiseSetMathMode
#define cublasGetMathMode tilewiseGetMathMode
#define cublasGetStatusString tilewiseGetStatusString
#define cublasGetStatusName tilewiseGetStatusString

#define cublasHgemm tilewiseHgemm
#define cublasHgemmStridedBatched tilewiseHgemmStridedBatched
#define cublasHgemmBatched tilewiseHgemmBatched
#define cublasSgemm tilewiseSgemm
#define cublasSgemmStridedBatched tilewiseSgemmStridedBatched
#define cublasSgemmBatched tilewiseSgemmBatched
#define cublasDgemm tilewiseDgemm
#define cublasDgemmStridedBatched tilewiseDgemmStridedBatched
#define cublasDgemmBatched tilewiseDgemmBatched
#define cublasCgemm tilewiseCgemm
#define cublasCgemmStridedBatched tilewiseCgemmStridedBatched
#define cublasCgemmBatched tilewiseCgemmBatched
#define cublasZgemm tilewiseZgemm
#define cublasZgemmStridedBatched tilewiseZgemmStridedBatched
#define cublasZgemmBatched tilewiseZgemmBatched
#define cublasGemmEx tilewiseGemmEx
#define cublasGemmStridedBatchedEx tilewiseGemmStridedBatchedEx
#define cublasGemmBatchedEx tilewiseGemmBatchedEx
#define cublasSgemmEx(...) tilewiseGemmEx(__VA_ARGS__, TILEWISE_COMPUTE_32F, TILEWISE_GEMM_DEFAULT)
#define cublasCgemmEx cublasSgemmEx

#define cublasHgemm_64 cublasHgemm
#define cublasHgemmStridedBatched_64 cublasHgemmStridedBatched
#define cublasHgemmBatched_64 cublasHgemmBatched
#define cublasSgemm_64 cublasSgemm
#define cublasSgemmStridedBatched_64 cublasSgemmStridedBatched
#define cublasSgemmBatched_64 cublasSgemmBatched
#define cublasDgemm_64 cublasDgemm
#define cublasDgemmStridedBatched_64 cublasDgemmStridedBatched
#define cublasDgemmBatched_64 cublasDgemmBatched
#define cublasCgemm_64 cublasCgemm
#define cublasCgemmStridedBatched_64 cublasCgemmStridedBatched
#define cublasCgemmBatched_64 cublasCgemmBatched
#define cublasZgemm_64 cublasZgemm
#define cublasZgemmStridedBatched_64 cublasZgemmStridedBatched
#define cublasZgemmBatched_64 cublasZgemmBatched
#define cublasGemmEx_64 cublasGemmEx
#define cublasGemmStridedBatchedEx_64 cublasGemmStridedBatchedEx
#define cublasGemmBatchedEx_64 cublasGemmBatchedEx
#define cublasSgemmEx_64 cublasSgemmEx
#define cublasCgemmEx_64 cublasCgemmEx

#define cublasCreate_v2 cublasCreate
#define cublasDestroy_v2 cublasDestroy
#define cublasSetStream_v2 cublasSetStream
#define cublasGetStream_v2 cublasGetStream
#define cublasSetPointerMode_v2 cublasSetPointerMode
#define cublasGetPointerMode_v2 cublasGetPointerMode
#define cublasSgemm_v2 cublasSgemm
#define cublasDgemm_v2 cublasDgemm
#define cublasCgemm_v2 cublasCgemm
#define cublasZgemm_v2 cublasZgemm

/* tinyBLAS */

#define tinyblasHandle_t tilewiseHandle_t
#define tinyblasStatus_t tilewiseStatus_t
#define tinyblasOperation_t tilewiseOperation_t
#define tinyblasDataType_t tilewiseDataType_t
#define tinyblasComputeType_t tilewiseComputeType_t
#define tinyblasGemmAlgo_t tilewiseGemmAlgo_t

#define TINYBLAS_STATUS_SUCCESS TILEWISE_STATUS_SUCCESS
#define TINYBLAS_STATUS_ALLOC_FAILED TILEWISE_STATUS_ALLOC_FAILED
#define TINYBLAS_STATUS_INVALID_VALUE TILEWISE_STATUS_INVALID_VALUE
#define TINYBLAS_STATUS_EXECUTION_FAILED TILEWISE_STATUS_EXECUTION_FAILED
#define TINYBLAS_STATUS_NOT_SUPPORTED TILEWISE_STATUS_NOT_SUPPORTED
#define TINYBLAS_STATUS_DIMENSION_OVERLAP TILEWISE_STATUS_DIMENSION_OVERLAP
#define TINYBLAS_STATUS_DIMENSION_OVERFLOW TILEWISE_STATUS_DIMENSION_OVERFLOW
#define TINYBLAS_OP_N TILEWISE_OP_N
#define TINYBLAS_OP_T TILEWISE_OP_T
#define TINYBLAS_R_16F TILEWISE_R_16F
#define TINYBLAS_R_32F TILEWISE_R_32F
#define TINYBLAS_COMPUTE_16F TILEWISE_COMPUTE_16F
#define TINYBLAS_COMPUTE_32F TILEWISE_COMPUTE_32F
#define TINYBLAS_GEMM_DEFAULT TILEWISE_GEMM_DEFAULT

#define tinyblasCreate cublasCreate
#define tinyblasSetStream(handle, stream) tilewiseSetStream(handle, (tilewiseStream_t)(stream))
#define tinyblasGetStream(handle, stream) tilewiseGetStream(handle, (tilewiseStream_t*)(stream))
#define tinyblasDestroy tilewiseDestroy
#define tinyblasGetStatusString tilewiseGetStatusString
#define tinyblasSgemm tilewiseSgemm
#define tinyblasGemmEx tilewiseGemmEx
#define tinyblasGemmStridedBatchedEx tilewiseGemmStridedBatchedEx
#define tinyblasGemmBatchedEx tilewiseGemmBatchedEx

#endif
