#include "hook/report.h"

#include <fcntl.h>
#include <pthread.h>
#include <search.h>
#include <unistd.h>

#include <cinttypes>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace tilewise::hook {
namespace {

// It has no padding, so that its bytes can be compared.
struct Kind {
  const char *function, *why;
  int64_t type, m, n, k, batch, is_taken;
};

struct Tally {
  Kind kind;
  int64_t count;
  Tally* next;
};

char* folder = nullptr;
pthread_mutex_t counting = PTHREAD_MUTEX_INITIALIZER;
void* tree = nullptr;
Tally* tallies = nullptr;

const char* type_name(int64_t type) {
  // clang-format off
  switch (type) {
    case TILEWISE_R_16F: return "float16";
    case TILEWISE_R_16BF: return "bfloat16";
    case TILEWISE_R_32F: return "float32";
    case TILEWISE_R_64F: return "float64";
    case TILEWISE_C_32F: return "complex64";
    case TILEWISE_C_64F: return "complex128";
    case TILEWISE_R_8I: return "int8";
    case 28: return "float8_e4m3fn";
    case 29: return "float8_e5m2";
    default: return "other";
  }
  // clang-format on
}

[[gnu::constructor]] void start_report() {
  const char* named = std::getenv("TILEWISE_RUN_REPORT");
  if (!named || !*named) return;
  folder = realpath(named, nullptr);
  // A child reports only its own calls.
  pthread_atfork(nullptr, nullptr, [] {
    pthread_mutex_init(&counting, nullptr);
    tree = tallies = nullptr;
  });
}

[[gnu::destructor]] void write_report() {
  pthread_mutex_lock(&counting);
  char path[PATH_MAX];
  if (tallies) std::snprintf(path, sizeof path, "%s/cublas-XXXXXX.jsonl", folder);
  if (FILE* file = tallies ? fdopen(mkostemps(path, 6, O_CLOEXEC), "w") : nullptr) {
    for (const Tally* each = tallies; each; each = each->next) {
      const auto& [function, why, type, m, n, k, batch, is_taken] = each->kind;
      const char* const suffix = std::strstr(function, "_v2");
      std::fprintf(file,
                   "{\"library\": \"cuBLAS\", \"call\": \"%.*s%s\", \"dtype\": \"%s\", "
                   "\"m\": %" PRId64 ", \"n\": %" PRId64 ", \"k\": %" PRId64 ", \"batch\": %" PRId64
                   ", \"taken\": %s, \"why\": \"%s\", \"count\": %" PRId64 "}\n",
                   suffix ? int(suffix - function) : INT_MAX, function, suffix ? suffix + 3 : "",
                   type_name(type), m, n, k, batch, is_taken ? "true" : "false", why, each->count);
    }
    std::fclose(file);
  }
  pthread_mutex_unlock(&counting);
}

}  // namespace

void record(const char* function, const c::Call& call, const Verdict& verdict) {
  if (!folder) return;
  const Kind kind{function, verdict.why, call.a.type, call.m,
                  call.n,   call.k,      call.count,  verdict.is_taken};
  const auto compare = [](const void* x, const void* y) { return std::memcmp(x, y, sizeof(Kind)); };
  pthread_mutex_lock(&counting);
  if (void* found = tfind(&kind, &tree, compare)) {
    ++(*static_cast<Tally**>(found))->count;
  } else if (auto* fresh = static_cast<Tally*>(std::malloc(sizeof(Tally)))) {
    *fresh = {kind, 1, tallies};
    tsearch(tallies = fresh, &tree, compare);
  }
  pthread_mutex_unlock(&counting);
}

}  // namespace tilewise::hook
