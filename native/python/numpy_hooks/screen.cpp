// The first look at a product, which must cost next to nothing beside NumPy's smallest calls.
#include <algorithm>

#include "python/numpy_hooks/hooks.h"

namespace tilewise::numpy_hooks {
namespace {

constexpr double kLeastWorkWithBlas = 1 << 26;  // Less never repays the copies to a GPU.

constexpr bool has_blas(int type) { return type >= NPY_FLOAT && type <= NPY_CDOUBLE; }

}  // namespace

Sizes as_far_as_read(Sizes sizes, Vectors rows, Vectors columns) {
  constexpr int kSums = 8, kMostTerms = 256;
  constexpr int kCostOfEnding = 4;  // In terms. The branch is mispredicted.
  if (sizes.work() < kLeastWork) return sizes;
  const int longest = std::min<double>(sizes.k, kMostTerms);
  double total = 0;
  for (int sum = 0; sum < kSums; ++sum) {
    const char* const a = rows.data + npy_intp(sizes.m * sum / kSums) * rows.stride;
    const char* const b =
        columns.data + npy_intp(sizes.n * (3 * sum % kSums) / kSums) * columns.stride;
    int term = 0;
    while (term < longest && !(a[term * rows.step] && b[term * columns.step])) ++term;
    if (term == kMostTerms) return sizes;
    total += term + kCostOfEnding;
  }
  sizes.k = std::min(sizes.k, total / kSums);
  return sizes;
}

const char* objection_to(const Sizes& sizes, int type, Loop loop) {
  const auto [batch, m, n, k] = sizes;
  if (sizes.work() < (has_blas(type) ? kLeastWorkWithBlas : kLeastWork)) return "small";
  if (type == NPY_HALF) return nullptr;  // NumPy converts each term by itself.
  // Along a long axis, einsum's vector loops keep up with the memory.
  const bool is_narrow = type >= NPY_BYTE && type <= NPY_USHORT;
  if (loop == Loop::einsum) return std::min({m, n, k}) < (is_narrow ? 8 : 3) ? "thin" : nullptr;
  if (m * n * k < 27) return "small";
  // A slim matrix of these types times a vector fills too little of our kernels' registers.
  if (is_narrow && (m == 1) != (n == 1) && std::min(m * n, k) < 32) return "thin";
  // Our kernels would spend longer on packing the bools than NumPy may need for them.
  return type == NPY_BOOL && std::min(m, n) < 16 ? "thin" : nullptr;
}

bool is_in_reach(int type, const char* objection) {
  const Reach needed = objection        ? Reach::all
                       : has_blas(type) ? Reach::large
                                        : Reach::large_without_blas;
  return reach.load(std::memory_order_relaxed) >= needed;
}

}  // namespace tilewise::numpy_hooks
