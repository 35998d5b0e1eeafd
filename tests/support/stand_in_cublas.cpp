// Stands in for cuBLAS and cuBLASLt. It computes nothing, and keeps the latest call for a test to
// look at. Each product returns VERSION as its status.
#include <cstdint>
#include <cstring>

using Word = int64_t;

namespace {

// A test makes these itself. A descriptor is an array of words, one for each attribute.
struct Handle {
  Word stream, pointer_mode, math_mode;
};

int get_attribute(const Word* descriptor, int attribute, void* value, size_t size, bool is_wide) {
  if (size != (is_wide ? 8 : 4)) return 7;
  return std::memcpy(value, descriptor + attribute, size), 0;
}

}  // namespace

// On the processors that tilewise runs on, each integer or pointer argument takes one word.
#define FOUR(x) Word x##0, Word x##1, Word x##2, Word x##3
#define USE(x) x##0, x##1, x##2, x##3
#define PRODUCT(name)                                                      \
  int name(FOUR(a), FOUR(b), FOUR(c), FOUR(d), FOUR(e), FOUR(f)) {         \
    const Word words[] = {USE(a), USE(b), USE(c), USE(d), USE(e), USE(f)}; \
    std::memcpy(latest_arguments, words, sizeof words);                    \
    return latest_name = #name, VERSION;                                   \
  }

extern "C" {

const char* latest_name;
Word latest_arguments[24];

PRODUCTS

int cublasGetStream_v2(Handle* handle, Word* stream) {
  return handle ? *stream = handle->stream, 0 : 1;
}
int cublasGetPointerMode_v2(Handle* handle, int* mode) { return *mode = handle->pointer_mode, 0; }
int cublasGetMathMode(Handle* handle, int* mode) { return *mode = handle->math_mode, 0; }

int cublasLtMatrixLayoutGetAttribute(const Word* layout, int which, void* value, size_t size) {
  if (which == 8 && VERSION == 12) return 7;  // The batch mode.
  return get_attribute(layout, which, value, size, (which >= 2 && which <= 7) && which != 5);
}
int cublasLtMatmulDescGetAttribute(const Word* product, int which, void* value, size_t size) {
  if (which >= 39 && VERSION == 12) return 7;  // Strides of the scalars, and batch invariance.
  const bool is_wide = (which >= 8 && which <= 21) || which == 39 || which == 40;
  return get_attribute(product, which, value, size, is_wide);
}

}  // extern "C"
