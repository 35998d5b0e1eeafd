/* A float32 product from C, on the CPU, checked against a plain loop in float64.
 *
 *   cc examples/sgemm.c $(tilewise config --cflags --libs) -o sgemm && ./sgemm 1000
 *
 * For a GPU, pass its index to tilewiseCreate, and allocate the matrices with cudaMalloc.
 */
#include <stdio.h>
#include <stdlib.h>
#include <tilewise.h>
#include <time.h>

static void check(tilewiseStatus_t status) {
  if (status == TILEWISE_STATUS_SUCCESS) return;
  fprintf(stderr, "%s: %s\n", tilewiseGetStatusString(status), tilewiseGetLastError());
  exit(1);
}

static double seconds(void) {
  struct timespec now;
  timespec_get(&now, TIME_UTC);
  return now.tv_sec + 1e-9 * now.tv_nsec;
}

static float* random_matrix(long n) {
  float* matrix = malloc(n * n * sizeof(float));
  if (!matrix) perror("sgemm"), exit(1);
  for (long i = 0; i < n * n; ++i) matrix[i] = (float)rand() / (float)RAND_MAX;
  return matrix;
}

int main(int count, char** arguments) {
  const long n = count > 1 ? atol(arguments[1]) : 1000;
  if (n < 1 || n > 100000) return fputs("usage: sgemm [side, from 1 to 100000]\n", stderr), 2;
  float *a = random_matrix(n), *b = random_matrix(n), *c = random_matrix(n);
  const float alpha = 1, beta = 0;

  tilewiseHandle_t handle;
  check(tilewiseCreate(&handle, TILEWISE_CPU));
  for (int call = 1; call <= 3; ++call) {
    const double start = seconds();
    check(tilewiseSgemm(handle, TILEWISE_OP_N, TILEWISE_OP_N, n, n, n, &alpha, a, n, b, n, &beta, c,
                        n));
    printf("call %d: %.3f ms\n", call, 1e3 * (seconds() - start));
  }
  check(tilewiseDestroy(handle));

  for (long i = 0; i < n; ++i) {
    double sum = 0;
    for (long k = 0; k < n; ++k) sum += (double)a[i + k * n] * b[k + i * n];
    const double error = c[i + i * n] / sum - 1;
    if (!(error > -1e-5 && error < 1e-5)) return printf("element (%ld, %ld) is wrong\n", i, i), 1;
  }
  puts("The diagonal agrees with a plain loop.");
  free(a), free(b), free(c);
}
