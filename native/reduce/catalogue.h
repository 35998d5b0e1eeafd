// Ties an instruction set to its reductions.
#pragma once

#include "reduce/plan.h"

namespace tilewise::reduce {

struct Catalogue {
  decltype(&portable::reduce_in_lanes) reduce_in_lanes, reduce_exactly, reduce_moments;
  decltype(&portable::update) update;

  void reduce(const Plan& plan, const Arrays& arrays, int threads) const {
    if (plan.method > Method::exact) return reduce_moments(plan, arrays, threads);
    (plan.method == Method::exact ? reduce_exactly : reduce_in_lanes)(plan, arrays, threads);
  }
};

#define TILEWISE_KERNELS_OF(isa) \
  {isa::reduce_in_lanes, isa::reduce_exactly, isa::reduce_moments, isa::update}

inline Catalogue catalogue_of([[maybe_unused]] Isa isa) {
#ifdef __x86_64__
  if (isa == Isa::avx512) return TILEWISE_KERNELS_OF(avx512);
  if (isa == Isa::avx2) return TILEWISE_KERNELS_OF(avx2);
#endif
  return TILEWISE_KERNELS_OF(portable);
}

}  // namespace tilewise::reduce
