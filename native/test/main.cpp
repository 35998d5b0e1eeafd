// Checks the kernels that this CPU runs, the executor and the threads, without Python: for
// sanitizers, and for CPUs and systems that exist only in an emulator.
//
//   tilewise_test TRIALS [ISA]     With ISA, it also fails unless that is the CPU's best.
#include <cstdio>
#include <cstdlib>

#include "test/checks.h"

using namespace tilewise;
using namespace tilewise::test;

namespace {

// In the order of each enum.
constexpr const char* kForms[] = {"outer", "dot"};
constexpr const char* kRungs[] = {"naive", "compensated", "tiled"};
constexpr const char* kStages[] = {"modular", "exact"};
constexpr const char* kMethods[] = {"integer", "plain", "compensated", "scaled", "exact"};
constexpr const char* kFormats[] = {"int8", "int4", "e4m3", "e5m2", "e2m1"};
constexpr const char* kWeights[] = {"int8", "int4",    "e4m3",     "e5m2",
                                    "e2m1", "float16", "bfloat16", "float32"};

int trials = 0, failures = 0;

template <class Check>
void run(const std::string& name, int seeds, const Check& passes) {
  int wrong = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    if (!passes(seed) && ++wrong <= 3) std::printf("seed %d fails\n", seed);
  }
  std::printf("%s: %d of %d right\n", name.c_str(), seeds - wrong, seeds);
  std::fflush(stdout);
  failures += wrong;
}

template <class Variant, size_t kCount>
void run_each(Isa isa, const char* family, bool (*passes)(Isa, Variant, uint64_t),
              const char* const (&variants)[kCount]) {
  for (size_t index = 0; index < kCount; ++index) {
    run(std::string(isa_name(isa)) + " " + family + ", " + variants[index], trials,
        [=](int seed) { return passes(isa, Variant(index), seed); });
  }
}

void check(Isa isa) {
  for (const gemm::Kernel& kernel : gemm::kernels_of(isa)) {
    run(std::string(isa_name(isa)) + " " + kernel.name + ", " + kForms[int(kernel.form)], trials,
        [&](int seed) { return product_passes(isa, kernel, seed); });
  }
  // The others add only micro-kernels for integers and bfloat16.
  if (isa == Isa::vnni || isa == Isa::amx || isa == Isa::dotprod) return;
  run_each(isa, "weights", weights_pass, kWeights);
  if (isa == Isa::neon) return;  // On Arm, the portable code of the rest is NEON.
  run_each(isa, "vector", vector_product_passes, kForms);
  run_each(isa, "staged", staged_product_passes, kStages);
  run_each(isa, "rung", rung_passes, kRungs);
  run_each(isa, "conversion", conversion_passes, kFormats);
  run_each(isa, "reduction", reduction_passes, kMethods);
}

}  // namespace

int main(int count, char** arguments) {
  trials = count > 1 ? std::atoi(arguments[1]) : 0;
  if (trials < 1) return std::fputs("usage: tilewise_test TRIALS [ISA]\n", stderr), 2;
  const std::string best = isa_name(available_isas().back());
  if (count > 2 && best != arguments[2]) {
    return std::printf("the best instruction set is %s, not %s\n", best.c_str(), arguments[2]), 1;
  }
  run("executor", 1, [](int) { return executor_passes(); });
  run("threads", 1, [](int) { return threads_pass(); });
  for (Isa isa : available_isas()) check(isa);
  return failures > 0;
}
