/* Times a float32 product on a GPU. It is written for cuBLAS, and runs in three ways:
 *
 *   nvcc examples/from_cublas.c -lcublas -o plain && ./plain 4096
 *   tilewise run ./plain 4096
 *   nvcc examples/from_cublas.c -include tilewise_cublas.h $(tilewise config) -o moved && ./moved
 * 4096
 */
#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define CHECK(call) \
  if ((call) != 0) fprintf(stderr, "%s failed\n", #call), exit(1)

static double seconds(void) {
  struct timespec now;
  timespec_get(&now, TIME_UTC);
  return now.tv_sec + 1e-9 * now.tv_nsec;
}

int main(int count, char** arguments) {
  const long n = count > 1 ? atol(arguments[1]) : 4096, size = n * n;
  if (n < 1 || n > 30000) return fputs("usage: from_cublas [side, from 1 to 30000]\n", stderr), 2;
  float *host = (float*)malloc(3 * size * sizeof(float)), *a;
  CHECK(!host);
  for (long i = 0; i < 2 * size; ++i) host[i] = (float)rand() / (float)RAND_MAX - 0.5f;
  CHECK(cudaMalloc((void**)&a, 3 * size * sizeof(float)));
  CHECK(cudaMemcpy(a, host, 2 * size * sizeof(float), cudaMemcpyHostToDevice));
  float *b = a + size, *c = b + size;
  const float alpha = 1, beta = 0;

  double start = seconds();
  cublasHandle_t handle;
  CHECK(cublasCreate(&handle));
  for (int round = 0; round < 4; ++round) {
    const int calls = round == 0 ? 1 : n < 512 ? 10000 : 20;
    for (int call = 0; call < calls; ++call) {
      CHECK(
          cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &alpha, a, n, b, n, &beta, c, n));
    }
    CHECK(cudaDeviceSynchronize());
    const double each = (seconds() - start) / calls;
    printf(round ? "later calls: %.2f us\n" : "the handle and the first call: %.0f us\n",
           1e6 * each);
    start = seconds();
  }
  CHECK(cublasDestroy(handle));

  CHECK(cudaMemcpy(host + 2 * size, c, size * sizeof(float), cudaMemcpyDeviceToHost));
  for (long i = 0; i < n; i += 7) {
    double error = -host[2 * size + i + i * n];
    for (long k = 0; k < n; ++k) error += (double)host[i + k * n] * host[size + k + i * n];
    if (!(error * error < 1e-10 * n)) return printf("element (%ld, %ld) is wrong\n", i, i), 1;
  }
  puts("The diagonal agrees with a plain loop.");
  free(host);
  CHECK(cudaFree(a));
}
