// The first look at a product, which must cost next to nothing beside NumPy's smallest calls.
#include <algorithm>

#include "python/numpy_hooks/hooks.h"

namespace tilewise::numpy_hooks {
namespace {

constexpr double kLeastWorkWithBlas = 1 << 26;  // Less never repays the copies to a GPU.

constexpr bool has_blas(int type) { return type >= NPY_FLOAT && type <= NPY_CDOUBLE; }

}  // namespace

const char* objection_to(const Sizes& sizes, int type, Loop loop) {
  const auto [batch, m, n, k] = sizes;
  if (batch * m * n * k < (has_blas(type) ? kLeastWorkWithBlas : kLeastWork)) return "small";
  if (type == NPY_HALF) return nullptr;  // NumPy converts each term by itself.
  // Along a long axis, einsum's vector loops keep up with the memory.
  if (loop == Loop::einsum) return std::min({m, n, k}) < 3 ? "thin" : nullptr;
  if (m * n * k < 27) return "small";
  // NumPy ends a sum of bools at its first true term, so it may read very little.
  return type == NPY_BOOL && std::min(m, n) < 16 ? "thin" : nullptr;
}

bool is_in_reach(int type, const char* objection) {
  const Reach needed = objection        ? Reach::all
                       : has_blas(type) ? Reach::large
                                        : Reach::large_without_blas;
  return reach.load(std::memory_order_relaxed) >= needed;
}

}  // namespace tilewise::numpy_hooks
