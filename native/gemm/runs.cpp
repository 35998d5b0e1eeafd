#include "gemm/runs.h"

#include <algorithm>

#include "core/load.h"

#if defined(__F16C__)
#include <immintrin.h>
#endif

namespace tilewise::gemm {
inline namespace TILEWISE_ISA {
namespace {

// Compilers vectorise loops over plain numbers, but not over the structures that wrap them.
template <class T>
using BitsOf =
    std::conditional_t<is_half<T>, uint16_t,
                       std::conditional_t<std::is_same_v<T, Bool> || is_float8<T>, uint8_t, T>>;

template <class From, class To>
To convert_one(From x) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    return To(int64_t(x));
  } else {
    return convert<To>(x);
  }
}

// Returns how many elements it has dealt with.
template <class From, class To>
int64_t convert_in_hardware([[maybe_unused]] const char* source, [[maybe_unused]] char* target,
                            [[maybe_unused]] int64_t count) {
  int64_t i = 0;
#if defined(__F16C__)
  if constexpr (std::is_same_v<From, Float16> && std::is_same_v<To, float>) {
    for (; i + 8 <= count; i += 8) {
      store(target + 4 * i, _mm256_cvtph_ps(load<__m128i>(source + 2 * i)));
    }
  } else if constexpr (std::is_same_v<From, float> && std::is_same_v<To, Float16>) {
    for (; i + 8 <= count; i += 8) {
      store(target + 2 * i,
            _mm256_cvtps_ph(load<__m256>(source + 4 * i), _MM_FROUND_TO_NEAREST_INT));
    }
  } else if constexpr (std::is_same_v<From, int8_t> && std::is_same_v<To, float>) {
    for (; i + 8 <= count; i += 8) {
      const __m128i bytes = _mm_cvtsi64_si128(load<int64_t>(source + i));
      store(target + 4 * i, _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(bytes)));
    }
  } else if constexpr (is_float8<From> && std::is_same_v<To, float>) {
    using Halves [[gnu::vector_size(16)]] = uint16_t;
    for (; i + 8 <= count; i += 8) {
      const auto codes = Halves(_mm_cvtepi8_epi16(_mm_cvtsi64_si128(load<int64_t>(source + i))));
      store(target + 4 * i, std::is_same_v<From, Float8E5M2>
                                ? _mm256_cvtph_ps(__m128i(codes << 8))
                                : _mm256_cvtph_ps(__m128i(e4m3_as_float16(codes << 7))) * 256);
    }
  }
#endif
  return i;
}

template <class From, class To>
void convert_run(const char* __restrict source, char* __restrict target, int64_t count) {
  for (int64_t i = convert_in_hardware<From, To>(source, target, count); i < count; ++i) {
    const To value = convert_one<From, To>(From{load<BitsOf<From>>(source + i * sizeof(From))});
    store(target + i * sizeof(To), bit_cast<BitsOf<To>>(value));
  }
}

// Leaves out the conversions that no product needs, as each takes time to compile.
template <class From, class To>
constexpr bool is_needed() {
  constexpr bool from_sums = std::is_floating_point_v<From>;
  if (std::is_same_v<To, Bool>)
    return std::is_same_v<From, int32_t> || std::is_same_v<From, int64_t>;
  if (is_half<To>) return from_sums;
  if (std::is_integral_v<To> && from_sums) return sizeof(To) >= 4;
  return kind_of<From> <= kind_of<To>;
}

template <class T>
void gather(const char* source, int64_t stride, Encoding encoding, char* target, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    store(target + i * sizeof(T), load<T>(source + i * stride, encoding));
  }
}

}  // namespace

Converter converter(Type from, Type to) {
  if (from == to) return nullptr;
  return with_operand_type(from, [&](auto from_tag) {
    return with_type(to, [](auto to_tag) -> Converter {
      using From = typename decltype(from_tag)::type;
      using To = typename decltype(to_tag)::type;
      if constexpr (!is_needed<From, To>()) {
        std::abort();
      } else if constexpr (!std::is_integral_v<To>) {
        return convert_run<From, To>;
      } else if constexpr (std::is_integral_v<From> && sizeof(From) == sizeof(To)) {
        return nullptr;
      } else {
        return convert_run<From, std::make_unsigned_t<To>>;
      }
    });
  });
}

RunReader::RunReader(const Encoding& from, int64_t stride, Type to)
    : from_(from), stride_(stride), target_size_(size_of(to)), convert_(converter(from.type, to)) {
  if (stride == size_of(from.type) && is_plain(from)) return;
  gather_ = with_operand_type(
      from.type, [](auto tag) -> Gather { return gather<typename decltype(tag)::type>; });
}

void RunReader::copy(const char* source, int64_t count, char* target) const {
  if (in_place()) {
    std::memcpy(target, source, count * target_size_);
  } else if (!gather_ && count * stride_ <= kLongRun) {
    convert_(source, target, count);
  } else if (!gather_) {
    // One stream alone does not keep the memory busy, unless it is asked for well ahead.
    constexpr int64_t kPieceBytes = 512;
    const int64_t most = kPieceBytes / stride_;
    for (int64_t done = 0; done < count; done += most) {
      prefetch(source + done * stride_ + kLongRun, most);
      convert_(source + done * stride_, target + done * target_size_, std::min(most, count - done));
    }
  } else if (!convert_) {
    gather_(source, stride_, from_, target, count);
  } else {
    alignas(64) char gathered[kPiece * kLargestElement];
    for (int64_t done = 0; done < count; done += kPiece) {
      const int64_t piece = std::min(kPiece, count - done);
      gather_(source + done * stride_, stride_, from_, gathered, piece);
      convert_(gathered, target + done * target_size_, piece);
    }
  }
}

RunWriter::RunWriter(Type from, Type to, int64_t stride)
    : stride_(stride), size_(size_of(to)), convert_(converter(from, to)) {}

void RunWriter::write(const char* source, int64_t count, char* target) const {
  if (stride_ == size_) {
    if (convert_) return convert_(source, target, count);
    if (source != target) std::memcpy(target, source, count * size_);
    return;
  }
  alignas(64) char converted[kPiece * kLargestElement];
  if (convert_) convert_(source, converted, count), source = converted;
  with_size(size_, [=, stride = stride_](auto tag) {
    using T = typename decltype(tag)::type;
    for (int64_t i = 0; i < count; ++i) store(target + i * stride, load<T>(source + i * sizeof(T)));
  });
}

}  // namespace TILEWISE_ISA
}  // namespace tilewise::gemm
