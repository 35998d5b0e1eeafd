// Converting between a strided run of an array, of any type, and a dense buffer.
#pragma once

#include "reduce/plan.h"

namespace tilewise::reduce::TILEWISE_ISA {

using Reader = void (*)(const char* run, int64_t stride, int64_t count, const Encoding& encoding,
                        void* buffer);

// NaNs are stored in their canonical form.
using Writer = void (*)(const void* buffer, int64_t count, char* run, int64_t stride);

// A buffer holds uint64, float32, float64 or a complex type, and no conversion lowers the kind.
Reader find_reader(Type array, Type buffer);
Writer find_writer(Type buffer, Type array);

// Whether the operand's lanes are an ordinary array of this type, which needs no Reader.
inline bool is_array_of(Type type, const Input& operand) {
  return operand.encoding.type == type && is_plain(operand.encoding) && operand.aligned &&
         operand.lane_stride == size_of(type);
}

// A contraction conjugates x, to undo what the reduction does. The kernels for products can do that
// themselves, so they read x as the first of these, and take the second as their scale.
inline Input unconjugated(const Plan& plan) {
  Input x = plan.x;
  if (plan.term == Term::product) x.encoding.conjugated = false;
  return x;
}

inline double conjugation_sign(const Plan& plan) {
  return plan.term == Term::product && plan.x.encoding.conjugated ? -1 : 1;
}

// A complex sample of a statistic is NaN in both parts if it is in one.
inline void share_nans(double* parts, int64_t count) {
  for (double* re = parts; re < parts + 2 * count; re += 2) {
    if (re[0] != re[0] || re[1] != re[1]) re[0] = re[1] = re[0] + re[1];
  }
}

// Hands out an operand's rows as arrays of the kernel's type.
class Source {
 public:
  Source(const Input& operand, Type type, const char* array)
      : operand_(operand),
        array_(array),
        itemsize_(size_of(type)),
        read_(is_array_of(type, operand) ? nullptr : find_reader(operand.encoding.type, type)) {}

  const char* row(int64_t offset, int64_t width, char* buffer) const {
    if (!read_) return array_ + offset;
    read_(array_ + offset, operand_.lane_stride, width, operand_.encoding, buffer);
    return buffer;
  }

  struct Grouped {
    const char* first;
    int64_t pitch;
  };

  Grouped groups(int64_t offset, int64_t stride, int64_t count, int64_t length,
                 char* buffer) const {
    if (!read_ || stride == 0) return {row(offset, length, buffer), stride};
    const int64_t pitch = length * itemsize_;
    if (stride == length * operand_.lane_stride)
      return {row(offset, count * length, buffer), pitch};
    for (int64_t i = 0; i < count; ++i) row(offset + i * stride, length, buffer + i * pitch);
    return {buffer, pitch};
  }

 private:
  const Input operand_;
  const char* array_;
  int64_t itemsize_;
  Reader read_;
};

}  // namespace tilewise::reduce::TILEWISE_ISA
