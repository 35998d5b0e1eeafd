// The one place that ties an instruction set to its code.
#include <stdexcept>

#include "gemm/conversion.h"
#include "gemm/kernel.h"
#include "gemm/packing.h"
#include "gemm/staged.h"
#include "gemm/vector.h"
#include "gemm/weights.h"

namespace tilewise::gemm {

// clang-format off
inline namespace portable { const std::vector<Kernel>& kernels(); const Packing& packing(); }
namespace avx2 { const std::vector<Kernel>& kernels(); const Packing& packing(); }
namespace avx512 { const std::vector<Kernel>& kernels(); }
namespace vnni { const std::vector<Kernel>& kernels(); }
namespace amx { const std::vector<Kernel>& kernels(); }
namespace neon { const std::vector<Kernel>& kernels(); }
namespace dotprod { const std::vector<Kernel>& kernels(); }

inline namespace portable { AddTerms compensated_kernel(Type, Form); }
namespace avx2 { AddTerms compensated_kernel(Type, Form); }
namespace avx512 { AddTerms compensated_kernel(Type, Form); }

inline namespace portable { WeightKernel weight_kernel(Weight); }
namespace avx2 { WeightKernel weight_kernel(Weight); }
namespace avx512 { WeightKernel weight_kernel(Weight); }

inline namespace portable { void run_conversion(const Conversion&, char*, char*, char*); }
namespace avx2 { void run_conversion(const Conversion&, char*, char*, char*); }

inline namespace portable { void multiply_modular(const StagedPlan&, const Basis&, const Arguments&); }
namespace avx2 { void multiply_modular(const StagedPlan&, const Basis&, const Arguments&); }

inline namespace portable { void multiply_in_wide_sums(const WideSumsPlan&, const Arguments&); }
namespace avx2 { void multiply_in_wide_sums(const WideSumsPlan&, const Arguments&); }

inline namespace portable { void multiply_exactly(const StagedPlan&, const Arguments&); }
namespace avx2 { void multiply_exactly(const StagedPlan&, const Arguments&); }

const std::vector<Kernel>& kernels_of(Isa isa) {
  switch (isa) {
#if defined(__x86_64__)
    case Isa::avx2: return avx2::kernels();
    case Isa::avx512: return avx512::kernels();
    case Isa::vnni: return vnni::kernels();
    case Isa::amx: return amx::kernels();
#elif defined(__aarch64__)
    case Isa::neon: return neon::kernels();
    case Isa::dotprod: return dotprod::kernels();
#endif
    default: return portable::kernels();
  }
}
// clang-format on

// Moving data is bound by memory, so AVX-512 would add nothing; and Arm's portable code is NEON.
const Packing& packing_of([[maybe_unused]] Isa isa) {
#if defined(__x86_64__)
  if (isa != Isa::portable) return avx2::packing();
#endif
  return portable::packing();
}

AddTerms vector_kernel([[maybe_unused]] Isa isa, Type matrix, Form form) {
#if defined(__x86_64__)
  if (isa == Isa::avx2) return avx2::compensated_kernel(matrix, form);
  if (isa != Isa::portable) return avx512::compensated_kernel(matrix, form);
#endif
  return portable::compensated_kernel(matrix, form);
}

WeightKernel weight_kernel([[maybe_unused]] Isa isa, Weight weight) {
#if defined(__x86_64__)
  if (isa == Isa::avx2) return avx2::weight_kernel(weight);
  if (isa != Isa::portable) return avx512::weight_kernel(weight);
#endif
  return portable::weight_kernel(weight);
}

Convert conversion_of([[maybe_unused]] Isa isa) {
#if defined(__x86_64__)
  if (isa != Isa::portable) return avx2::run_conversion;
#endif
  return portable::run_conversion;
}

StagedKernels staged_kernels([[maybe_unused]] Isa isa) {
#if defined(__x86_64__)
  if (isa != Isa::portable)
    return {avx2::multiply_modular, avx2::multiply_in_wide_sums, avx2::multiply_exactly};
#endif
  return {portable::multiply_modular, portable::multiply_in_wide_sums, portable::multiply_exactly};
}

const Kernel& find_kernel(Isa isa, const std::string& name, Form form) {
  for (const Kernel& kernel : kernels_of(isa)) {
    if (kernel.name == name && kernel.form == form) return kernel;
  }
  throw std::invalid_argument(std::string(isa_name(isa)) + " has no kernel '" + name + "'");
}

}  // namespace tilewise::gemm
