/* cublasLtMatmul with each epilogue, and then a product after a reset of the GPU. */
#include <cublasLt.h>
#include <cuda_runtime_api.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(call) \
  if ((call) != 0) fprintf(stderr, "line %d failed\n", __LINE__), exit(1)

enum { M = 2048, N = 1536, K = 1024, COUNT = 2 };

static float* filled(long size, int period) {
  float* values;
  CHECK(cudaMallocManaged((void**)&values, size * sizeof(float), cudaMemAttachGlobal));
  for (long i = 0; i < size; ++i) values[i] = (i % period - period / 2) / 8.0f;
  return values;
}

static cublasLtMatrixLayout_t layout(int rows, int columns) {
  cublasLtMatrixLayout_t made;
  const int count = COUNT;
  const int64_t stride = rows * columns;
  CHECK(cublasLtMatrixLayoutCreate(&made, CUDA_R_32F, rows, columns, rows));
  CHECK(cublasLtMatrixLayoutSetAttribute(made, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count, 4));
  CHECK(cublasLtMatrixLayoutSetAttribute(made, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &stride,
                                         8));
  return made;
}

static void check(cublasLtHandle_t handle, int epilogue, float alpha, float beta) {
  float *a = filled(COUNT * M * K, 7), *b = filled(COUNT * K * N, 5), *bias = filled(COUNT * M, 13);
  float *c = filled(COUNT * M * N, 11), *d = filled(COUNT * M * N, 3);
  const int64_t bias_stride = M;
  cublasLtMatmulDesc_t product;
  CHECK(cublasLtMatmulDescCreate(&product, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  CHECK(cublasLtMatmulDescSetAttribute(product, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, 4));
  if (epilogue & CUBLASLT_EPILOGUE_BIAS) {
    CHECK(cublasLtMatmulDescSetAttribute(product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias, 8));
    CHECK(cublasLtMatmulDescSetAttribute(product, CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE,
                                         &bias_stride, 8));
  }
  CHECK(cublasLtMatmul(handle, product, &alpha, a, layout(M, K), b, layout(K, N), &beta, c,
                       layout(M, N), d, layout(M, N), NULL, NULL, 0, 0));
  CHECK(cudaDeviceSynchronize());
  for (long at = 0; at < COUNT * M * N; at += 5003) {
    const long which = at / (M * N), row = at % M, column = at / M % N;
    double x = 0;
    for (long k = 0; k < K; ++k)
      x += a[(which * K + k) * M + row] * b[(which * N + column) * K + k];
    x = alpha * x + beta * c[at] + (epilogue & CUBLASLT_EPILOGUE_BIAS ? bias[which * M + row] : 0);
    if (epilogue & CUBLASLT_EPILOGUE_RELU) x = fmax(x, 0);
    if (epilogue & CUBLASLT_EPILOGUE_GELU) {
      x *= (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2;
    }
    if (!(fabs(d[at] - x) < 2e-5)) {
      fprintf(stderr, "epilogue %d: %g in place of %g at %ld\n", epilogue, d[at], x, at), exit(1);
    }
  }
}

int main(void) {
  cublasLtHandle_t handle;
  CHECK(cublasLtCreate(&handle));
  check(handle, CUBLASLT_EPILOGUE_DEFAULT, 2, -3);
  check(handle, CUBLASLT_EPILOGUE_RELU, 1, 1);
  check(handle, CUBLASLT_EPILOGUE_BIAS, -2, 0);
  check(handle, CUBLASLT_EPILOGUE_RELU_BIAS, 1, 0);
  check(handle, CUBLASLT_EPILOGUE_GELU_BIAS, 1, 0);
  check(handle, CUBLASLT_EPILOGUE_BIAS, 1, 1);
  CHECK(cublasLtDestroy(handle));
  CHECK(cudaDeviceReset());
  CHECK(cudaSetDevice(0));
  CHECK(cublasLtCreate(&handle));
  check(handle, CUBLASLT_EPILOGUE_DEFAULT, 2, -3);
  puts("all are right");
}
