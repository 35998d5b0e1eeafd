/* libtilewise on a CPU handle, in programs that use threads, children and signals. The first
 * argument names the scene. In "converse", each line of input is the side of a product to make. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <tilewise.h>
#include <unistd.h>

#define CHECK(holds) \
  if (!(holds)) fprintf(stderr, "line %d: %s\n", __LINE__, tilewiseGetLastError()), exit(1)

static tilewiseHandle_t handle;

/* Ends the program if the result is wrong, or if a call that fails has written to it. */
static tilewiseStatus_t multiply(long n, int op) {
  double *a = calloc(3 * n * n, sizeof *a), *b = a + n * n, *c = b + n * n;
  for (long i = 0; i < 3 * n * n; ++i) a[i] = i % 13 - 6;
  const double alpha = 2, beta = -1;
  const tilewiseStatus_t status =
      tilewiseDgemm(handle, op, TILEWISE_OP_N, n, n, n, &alpha, a, n, b, n, &beta, c, n);
  for (long at = 0; at < n * n; ++at) {
    const long row = at % n, column = at / n;
    double before = (2 * n * n + at) % 13 - 6, sum = 0;
    for (long k = 0; k < n; ++k) sum += a[op ? k + row * n : row + k * n] * b[k + column * n];
    CHECK(c[at] == (status ? before : alpha * sum + beta * before));
  }
  free(a);
  return status;
}

static void* multiply_many(void* seed) {
  const long own = (long)seed;
  for (long i = 0; i < 40; ++i) CHECK(multiply(1 + (31 * i + 7 * own) % 130, i % 2) == 0);
  CHECK(multiply(3, 10 + own) == TILEWISE_STATUS_INVALID_VALUE);
  char op[24];
  sprintf(op, "%ld", 10 + own);
  CHECK(multiply(100, 0) == 0 && strstr(tilewiseGetLastError(), op));
  return NULL;
}

static void in_threads(void) {
  pthread_t threads[8];
  for (long i = 0; i < 8; ++i) CHECK(!pthread_create(threads + i, NULL, multiply_many, (void*)i));
  for (long i = 0; i < 8; ++i) CHECK(!pthread_join(threads[i], NULL));
}

static void with_a_child(void) {
  CHECK(multiply(200, 0) == 0);
  const pid_t child = fork();
  multiply_many((void*)(long)!child);
  if (!child) exit(0);
  int status;
  CHECK(wait(&status) == child && status == 0);
  CHECK(wait(&status) == -1 && errno == ECHILD);
}

static void* multiply_when_cancelled(void* unused) {
  multiply(50, TILEWISE_OP_T);
  pause();
  return unused;
}

static void with_a_cancelled_thread(void) {
  pthread_t thread;
  void* result;
  CHECK(!pthread_create(&thread, NULL, multiply_when_cancelled, NULL));
  usleep(500); /* It should now be waiting for the planner. */
  CHECK(!pthread_cancel(thread));
  CHECK(!pthread_join(thread, &result) && result == PTHREAD_CANCELED);
  multiply_many(NULL);
}

/* The program's new files get the numbers that the library's had. */
static void after_closing_all_files(void) {
  for (int file = 3; file < 64; ++file) close(file);
  for (int file = 3; file < 16; ++file) CHECK(open("/dev/zero", O_RDONLY) == file);
  multiply_many(NULL);
  char byte = 1;
  for (int file = 3; file < 16; ++file)
    CHECK(!lseek(file, 0, SEEK_SET) && read(file, &byte, 1) == 1);
}

static void converse(void) {
  for (long n; puts("ready"), fflush(stdout), scanf("%ld", &n) == 1;) {
    const tilewiseStatus_t status = multiply(labs(n), n < 0);
    printf("%s %s\n", tilewiseGetStatusString(status), status ? tilewiseGetLastError() : "");
  }
}

static void ignore(int number) { (void)number; }

/* As a daemon may be: a timer interrupts its system calls, and it has no streams or children. */
static void become_a_daemon(void) {
  const struct sigaction action = {.sa_handler = ignore};
  const struct itimerval often = {{0, 2000}, {0, 2000}};
  CHECK(!sigaction(SIGALRM, &action, NULL) && !setitimer(ITIMER_REAL, &often, NULL));
  signal(SIGCHLD, SIG_IGN);
  CHECK(!chdir("/") && !close(0) && !close(1));
}

int main(int count, char** arguments) {
  CHECK(count == 2);
  const char* scene = arguments[1];
  if (!strcmp(scene, "daemon")) become_a_daemon();
  const tilewiseStatus_t status = tilewiseCreate(&handle, TILEWISE_CPU);
  if (status) return printf("%s %s\n", tilewiseGetStatusString(status), tilewiseGetLastError()), 0;
  if (!strcmp(scene, "threads")) in_threads();
  if (!strcmp(scene, "child")) with_a_child();
  if (!strcmp(scene, "cancelled")) with_a_cancelled_thread();
  if (!strcmp(scene, "closing")) after_closing_all_files();
  if (!strcmp(scene, "converse")) converse();
  if (!strcmp(scene, "daemon")) {
    multiply_many(NULL);
    CHECK(dup(2) == 0 && dup(2) == 1);
  }
  return tilewiseDestroy(handle);
}
