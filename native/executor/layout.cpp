#include "executor/layout.h"

namespace tilewise::executor {

Span span_of(const char* data, const Layout& layout, int64_t period) {
  Span span{uintptr_t(data), Wide(uintptr_t(data)) + size_of(layout.encoding.type)};
  for (const auto [size, stride] : layout.axes) {
    if (size == 0) return {0, 0};
    if (period && stride % period == 0) continue;
    (stride < 0 ? span.low : span.high) += Wide(size - 1) * stride;
  }
  return span;
}

namespace {

Wide magnitude(Wide x) { return x < 0 ? -x : x; }

// Whether, modulo `period`, the arrays lie in two ranges that do not meet.
bool interleave(Span first, Span second, int64_t period) {
  const Wide start = ((second.low - first.low) % period + period) % period;
  return start >= first.high - first.low && start + (second.high - second.low) <= period;
}

}  // namespace

bool may_overlap(const char* first, const Layout& first_layout, const char* second,
                 const Layout& second_layout) {
  const Span x = span_of(first, first_layout), y = span_of(second, second_layout);
  if (x.high <= y.low || y.high <= x.low) return false;
  for (const Layout* layout : {&first_layout, &second_layout}) {
    for (const auto [size, stride] : layout->axes) {
      if (size < 2 || stride == 0 || stride == INT64_MIN) continue;
      const int64_t period = int64_t(magnitude(stride));
      const Span p = span_of(first, first_layout, period);
      if (interleave(p, span_of(second, second_layout, period), period)) return false;
    }
  }
  return true;
}

}  // namespace tilewise::executor
