/* A program that knows only cuBLAS. Its values are small integers, so every result is exact.
 * With ON_HOST, it needs none of CUDA's headers. Its one argument is the side of the matrices. */
#include <stdio.h>
#include <stdlib.h>

#ifdef ON_HOST
#define cudaMallocManaged(address, size, flags) (!(*(address) = malloc(size)))
#define cudaDeviceSynchronize() 0
#else
#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#endif

#define CHECK(call) \
  if ((call) != 0) fprintf(stderr, "line %d failed\n", __LINE__), exit(1)

static int n;
static float *a, *b, *c;

static void* allocate(size_t size) {
  void* address;
  CHECK(cudaMallocManaged(&address, size, cudaMemAttachGlobal));
  return address;
}

/* Some elements of each of the results must be factor * a * b. */
static void expect(float factor, long count, int line) {
  CHECK(cudaDeviceSynchronize());
  for (long at = 0; at < count * n * n; at += 17 * n + 1) {
    const long start = at / n / n * n * n, row = at % n, column = at / n % n;
    float sum = 0;
    for (long k = 0; k < n; ++k) sum += a[start + row + k * n] * b[start + k + column * n];
    if (c[at] != factor * sum) fprintf(stderr, "line %d: %ld is wrong\n", line, at), exit(1);
  }
}

int main(int count, char** arguments) {
  CHECK(count - 2);
  n = atoi(arguments[1]);
  const long size = (long)n * n;
  a = (float*)allocate(8 * size), b = (float*)allocate(8 * size), c = (float*)allocate(8 * size);
  for (long i = 0; i < 2 * size; ++i) a[i] = i % 7 - 3, b[i] = i % 11 - 5;
  float** tables = (float**)allocate(6 * sizeof(float*));
  for (int i = 0; i < 6; ++i) tables[i] = (i < 2 ? a : i < 4 ? b : c) + i % 2 * size;
  const float zero = 0, one = 1, two = 2;
  const cublasOperation_t op = CUBLAS_OP_N;
  const cudaDataType type = CUDA_R_32F;

  cublasHandle_t handle;
  CHECK(cublasCreate(&handle));
  CHECK(cublasSgemm(handle, op, op, n, n, n, &one, a, n, b, n, &zero, c, n));
  expect(1, 1, __LINE__);
  CHECK(cublasSgemm_64(handle, op, op, n, n, n, &one, a, n, b, n, &two, c, n));
  expect(3, 1, __LINE__);
  CHECK(cublasSgemmEx(handle, op, op, n, n, n, &two, a, type, n, b, type, n, &one, c, type, n));
  expect(5, 1, __LINE__);
  CHECK(cublasSgemmStridedBatched(handle, op, op, n, n, n, &two, a, n, size, b, n, size, &zero, c,
                                  n, size, 2));
  expect(2, 2, __LINE__);
  CHECK(cublasSgemmBatched(handle, op, op, n, n, n, &two, (const float* const*)tables, n,
                           (const float* const*)tables + 2, n, &one, tables + 4, n, 2));
  expect(4, 2, __LINE__);

  float* scalars = (float*)allocate(2 * sizeof(float));
  scalars[0] = -1, scalars[1] = 2;
  CHECK(cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE));
  CHECK(cublasGemmEx(handle, op, op, n, n, n, scalars, a, type, n, b, type, n, scalars + 1, c, type,
                     n, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  expect(7, 1, __LINE__);
  CHECK(cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_HOST));

  const cublasStatus_t status = cublasSgemm(handle, op, op, n, n, n, &one, a, 1, b, n, &one, c, n);
  CHECK(status != CUBLAS_STATUS_INVALID_VALUE);
  expect(7, 1, __LINE__);
  CHECK(cublasDestroy(handle));
  puts("all are right");
}
