// The small routines of packing, and the table of them all.
#include <algorithm>

#include "gemm/packing_routines.h"
#include "gemm/transpose.h"

namespace tilewise::gemm {
inline namespace TILEWISE_ISA {
namespace {

// A real kernel takes a complex product at twice the depth and width. Rows of A and of the sums
// are read as they lie, re im re im, and each element of B becomes a square:
//
//      re  im        this step meets the real part of A's element,
//     −im  re        and this one its imaginary part.
//
// An outer-product kernel then does the four multiplications of the reference loop, in its order.
template <class Real>
void expand(Form form, const Words& b, int micropanel_lines, int64_t lines, int64_t steps) {
  const auto at = [](char* address) { return reinterpret_cast<Real*>(address); };
  if (form == Form::dot) {
    for (int64_t line = 0; line < lines; ++line) {
      Real* __restrict left = at(b.data + line * b.line_stride);
      Real* __restrict right = at(b.data + line * b.line_stride + b.line_stride / 2);
      for (int64_t i = 0; i < 2 * steps; i += 2) {
        const Real re = left[i], im = left[i + 1];
        left[i] = re, left[i + 1] = -im, right[i] = im, right[i + 1] = re;
      }
    }
    return;
  }
  for (char* micropanel = b.data; lines > 0;
       lines -= micropanel_lines, micropanel += b.micropanel_stride) {
    const int64_t reals = 2 * std::min<int64_t>(lines, micropanel_lines);
    for (int64_t step = 0; step < steps; ++step) {
      const Real* __restrict upper = at(micropanel + step * b.step_stride);
      Real* __restrict lower = at(micropanel + step * b.step_stride + b.step_stride / 2);
      for (int64_t i = 0; i < reals; i += 2) lower[i] = -upper[i + 1], lower[i + 1] = upper[i];
    }
  }
}

void expand_complex(Type type, Form form, const Words& b, int micropanel_lines, int64_t lines,
                    int64_t steps) {
  (type == Type::complex64 ? expand<float> : expand<double>)(form, b, micropanel_lines, lines,
                                                             steps);
}

void stack(const Region& first, int64_t stride, int64_t count, Type type, char* target) {
  const int size = size_of(first.encoding.type);
  const int64_t elements = first.rows * first.columns;
  const RunReader reader(first.encoding, size, type);
  if (is_dense(first, stride)) return reader.copy(first.data, count * elements, target);

  int64_t offsets[kMostStackedElements];
  for (int64_t i = 0, next = 0; i < first.rows; ++i) {
    for (int64_t j = 0; j < first.columns; ++j) {
      offsets[next++] = i * first.row_stride + j * first.column_stride;
    }
  }
  alignas(64) char gathered[kMostStackedElements * kLargestElement];
  const int64_t most_items = kMostStackedElements / elements;
  for (int64_t done = 0; done < count; done += most_items) {
    const int64_t items = std::min(most_items, count - done);
    with_size(size, [&, stride, elements](auto tag) {
      using T = typename decltype(tag)::type;
      const char* item = first.data + done * stride;
      for (char *to = gathered, *end = to + items * elements * sizeof(T); to < end;
           item += stride) {
        for (int64_t i = 0; i < elements; ++i, to += sizeof(T))
          store(to, load<T>(item + offsets[i]));
      }
    });
    reader.copy(gathered, items * elements, target + done * elements * size_of(type));
  }
}

void mirror(const Region& source, char* target) {
  constexpr int64_t kBand = 32;
  const int size = size_of(source.encoding.type);
  if (source.column_stride == size) {
    for (int64_t row = 0; row < source.rows; row += kBand) {
      transpose(size, source.data + row * source.row_stride, source.row_stride,
                std::min(kBand, source.rows - row), source.columns, target + row * size,
                source.row_stride);
    }
    return;
  }
  for (int64_t i = 0; i < source.rows; ++i) {
    for (int64_t j = 0; j < source.columns; ++j) {
      std::memcpy(target + j * source.row_stride + i * source.column_stride,
                  source.data + i * source.row_stride + j * source.column_stride, size);
    }
  }
}

template <class T>
void widen_range_of(const Region& x, Range& range) {
  constexpr int64_t kCount = 8 * kPiece;
  const RunReader reader(x.encoding, x.column_stride, x.encoding.type);
  alignas(64) char buffer[kCount * sizeof(T)];
  T least = 0, greatest = 0;
  for (int64_t row = 0; row < x.rows; ++row) {
    for (int64_t done = 0; done < x.columns; done += kCount) {
      const int64_t count = std::min(kCount, x.columns - done);
      const char* values =
          reader.view(x.data + row * x.row_stride + done * x.column_stride, count, buffer);
      for (int64_t i = 0; i < count; ++i) {
        const T value = load<T>(values + i * sizeof(T));
        least = value < least ? value : least, greatest = value > greatest ? value : greatest;
      }
    }
  }
  range.least = std::min<int64_t>(range.least, least);
  range.greatest = std::max<uint64_t>(range.greatest, greatest);
}

void widen_range(const Region& integers, Range& range) {
  with_type(integers.encoding.type, [&](auto tag) {
    using T = typename decltype(tag)::type;
    if constexpr (std::is_integral_v<T>) widen_range_of<T>(integers, range);
  });
}

}  // namespace

const Packing& packing() {
  static constexpr Packing kAll{pack,   pack_codes, expand_complex, stack,
                                finish, mirror,     widen_range};
  return kAll;
}

}  // namespace TILEWISE_ISA
}  // namespace tilewise::gemm
