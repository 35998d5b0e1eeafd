#include "hook/judge.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace tilewise::hook {
namespace {

// Real multiply-adds. Below these, our further launches would cost a program that is bound by its
// host about as much as our kernels gain.
constexpr double kFewestFloatTerms = 0x1p31, kFewestIntegerTerms = 0x1p35;
constexpr int64_t kShortestSide = 32, kShortestSideOfDoubles = 128;

struct Settings {
  const char* precision = "";
  bool promises_bits = false;
  bool forbids_tf32 = false;      // cuBLAS then ignores the modes that allow it.
  bool emulates_float32 = false;  // cuBLAS then uses tensor cores for it too.
  bool emulates_float64 = false;  // Likewise, those for integers.
  bool is_invariant = false;      // cuBLAS then gives a row the same bits in a batch of any size.
  char library[PATH_MAX] = "";
} settings;

std::atomic<decltype(&tilewiseAnswerOffer)> answer_offer{nullptr};
std::atomic<decltype(&tilewiseGetLastError)> last_error{nullptr};
std::atomic<bool> is_broken{false};

bool variable_is(const char* name, const char* value) {
  const char* found = std::getenv(name);
  return found && std::strcmp(found, value) == 0;
}

[[gnu::constructor]] void read_settings() {
  if (const char* name = std::getenv("TILEWISE_RUN_PRECISION"); name && *name) {
    settings.precision = strdup(name);
    settings.promises_bits = std::strcmp(name, "full") != 0 && std::strcmp(name, "fast") != 0;
  }
  // Now, as the hook's path may be relative to a folder that the program leaves.
  Dl_info hook;
  if (dladdr(&settings, &hook) && realpath(hook.dli_fname, settings.library)) {
    std::strcpy(std::strrchr(settings.library, '/'), "/libtilewise.so");
  }
}

// Not on loading, as a program may set them itself before it uses cuBLAS.
void read_cublas_settings() {
  settings.forbids_tf32 = variable_is("NVIDIA_TF32_OVERRIDE", "0");
  settings.emulates_float32 = variable_is("CUBLAS_EMULATE_SINGLE_PRECISION", "1");
  settings.emulates_float64 = variable_is("CUBLAS_EMULATE_DOUBLE_PRECISION", "1");
  const char* flags = std::getenv("CUBLAS_BATCH_INVARIANCE_FLAGS");
  settings.is_invariant = flags && *flags && std::strcmp(flags, "0") != 0;
}

// A program that wants only speed has lost nothing, and its streams stay its own.
void give_up(const char* cause) {
  if (is_broken.exchange(true) || !settings.promises_bits) return;
  std::fprintf(stderr, "tilewise: cuBLAS runs all further products, with its own bits: %s\n",
               cause);
}

// For a failure after which other calls may still be ours.
Verdict miss(const char* why) {
  static std::atomic<bool> has_told{false};
  if (settings.promises_bits && !has_told.exchange(true)) {
    std::fprintf(stderr, "tilewise: cuBLAS runs some products, with its own bits (%s)\n", why);
  }
  return {false, why};
}

bool load_library() {
  if (answer_offer) return true;
  // It may bring OpenMP along, which under OMP_PROC_BIND binds the thread that loads it.
  cpu_set_t cores;
  const bool knows_cores = sched_getaffinity(0, sizeof cores, &cores) == 0;
  void* library = dlopen(settings.library, RTLD_NOW | RTLD_LOCAL);
  if (knows_cores) sched_setaffinity(0, sizeof cores, &cores);
  if (!library) return give_up(dlerror()), false;
  last_error =
      reinterpret_cast<decltype(&tilewiseGetLastError)>(dlsym(library, "tilewiseGetLastError"));
  answer_offer =
      reinterpret_cast<decltype(&tilewiseAnswerOffer)>(dlsym(library, "tilewiseAnswerOffer"));
  return true;
}

// Null for the compute types in which cuBLAS is slow.
const char* why_leave_compute_type(const c::Call& call) {
  switch (call.compute_type) {
    case TILEWISE_COMPUTE_32F:
      if (call.a.type == TILEWISE_R_8I) return "type";
      return settings.emulates_float32 ? "emulated" : nullptr;
    case TILEWISE_COMPUTE_64F:
      return settings.emulates_float64 ? "emulated" : nullptr;
    case TILEWISE_COMPUTE_32I:
      return nullptr;
    case TILEWISE_COMPUTE_32F_PEDANTIC:
    case TILEWISE_COMPUTE_64F_PEDANTIC:
    case TILEWISE_COMPUTE_32I_PEDANTIC:
      return "pedantic";
    case TILEWISE_COMPUTE_32F_FAST_16F:
    case TILEWISE_COMPUTE_32F_FAST_16BF:
    case TILEWISE_COMPUTE_32F_FAST_TF32:
      return "TF32";
    case TILEWISE_COMPUTE_32F_EMULATED_16BFX9:
    case TILEWISE_COMPUTE_64F_EMULATED_FIXEDPOINT:
      return "emulated";
    default:
      return "unsupported";
  }
}

}  // namespace

const char* why_leave_at_once(const c::Call& call) {
  const int type = call.a.type;
  const bool is_double = type == TILEWISE_R_64F || type == TILEWISE_C_64F;
  const bool is_complex = type == TILEWISE_C_32F || type == TILEWISE_C_64F;
  const bool is_slow = is_double || is_complex || type == TILEWISE_R_32F || type == TILEWISE_R_8I;
  const bool is_fast = type == TILEWISE_R_16F || type == TILEWISE_R_16BF;
  if (!is_slow && !is_fast) return "unsupported";
  if (settings.promises_bits) return nullptr;
  // cuBLAS has fast int8 kernels only where both operands run along k.
  if (is_fast || (type == TILEWISE_R_8I && call.transa && !call.transb)) return "type";
  const double terms = double(call.m) * call.n * call.k * call.count * (is_complex ? 4 : 1);
  if (terms < (type == TILEWISE_R_8I ? kFewestIntegerTerms : kFewestFloatTerms)) return "small";
  const int64_t shortest = is_double ? kShortestSideOfDoubles : kShortestSide;
  return std::min({call.m, call.n, call.k}) < shortest ? "thin" : nullptr;
}

Verdict judge(c::Offer& offer, bool asks_for_invariance) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, read_cublas_settings);
  int& compute_type = offer.call.compute_type = c::modern(offer.call.compute_type);
  if (settings.forbids_tf32 && compute_type == TILEWISE_COMPUTE_32F_FAST_TF32) {
    compute_type = TILEWISE_COMPUTE_32F;
  }
  if (!settings.promises_bits) {
    if (const char* why = why_leave_compute_type(offer.call)) return {false, why};
    if (asks_for_invariance || settings.is_invariant) return {false, "invariant"};
  }
  if (is_broken || !load_library()) return {false, "failed"};
  const c::Answer answer = answer_offer.load()(&offer, settings.precision);
  switch (answer) {
    case c::Answer::taken:
      return {true, settings.promises_bits ? "precision" : "faster"};
    case c::Answer::declined:
      return {false, settings.promises_bits ? "unsupported" : "not faster"};
    case c::Answer::unsupported:
      return {false, "unsupported"};
    case c::Answer::other_context:
      return miss("context");
    case c::Answer::no_memory:
      return miss("memory");
    default:
      give_up(last_error.load()());
      return {answer == c::Answer::spoiled, "failed", TILEWISE_STATUS_EXECUTION_FAILED};
  }
}

}  // namespace tilewise::hook
