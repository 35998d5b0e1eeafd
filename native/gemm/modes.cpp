// Packs a tensor piece by piece. Each piece is gathered into a small matrix that stays in the
// cache, and the usual packing goes on from there.
#include "gemm/modes.h"

#include <algorithm>
#include <cstring>

#include "core/load.h"
#include "gemm/runs.h"

namespace tilewise::gemm {
namespace {

// A piece is long in the direction in which the tensor lies, its inner one.
constexpr int64_t kLongestInner = 512, kShortestOuter = 16, kPieceBytes = 32 << 10;
constexpr int64_t kWordGrain = 64;  // So many terms are whole words, and need no padding.
constexpr int64_t kCacheLine = 64, kLinesAhead = 2;
constexpr int64_t kShortestRun = 4, kFewestLinesToSort = 32;

int64_t spacing(const std::vector<Mode>& modes) {
  int64_t least = INT64_MAX;
  for (const Mode& mode : modes) {
    if (mode.stride) least = std::min(least, std::abs(mode.stride));
  }
  return least;
}

// Calls visit(index, offset, length) for stretches of the innermost mode, up to `count` elements.
template <class Visit>
void for_each_stretch(const std::vector<Mode>& modes, int64_t first, int64_t count, Visit visit) {
  for (int64_t done = 0, length; done < count; done += length) {
    int64_t offset = 0, rest = first + done;
    length = std::min(count - done, modes.back().size - rest % modes.back().size);
    for (auto mode = modes.rbegin(); rest > 0; rest /= mode->size, ++mode) {
      offset += rest % mode->size * mode->stride;
    }
    visit(done, offset, length);
  }
}

// How one line of a piece is copied: in runs, or else element by element.
class Line {
 public:
  Line(const std::vector<Mode>& modes, int64_t first, int64_t count, int size, bool is_much_used)
      : size_(size), has_runs_(modes.back().stride == size && modes.back().size >= kShortestRun) {
    for_each_stretch(modes, first, count, [&](int64_t index, int64_t offset, int64_t length) {
      for (int64_t i = 0; i < (has_runs_ ? 1 : length); ++i) {
        *end_++ = {offset + i * modes.back().stride, int((index + i) * size), int(length * size)};
      }
    });
    // In the order of memory, each cache line is fetched once.
    if (is_much_used && std::abs(modes.back().stride) > spacing(modes)) {
      std::sort(moves_, end_, [](const Move& x, const Move& y) { return x.from < y.from; });
    }
  }

  void prefetch(const char* source) const {
    for (const Move* move = moves_; has_runs_ && move < end_; ++move) {
      for (int at = 0; at < move->bytes; at += kCacheLine) {
        __builtin_prefetch(source + move->from + at, 0, 2);
      }
    }
  }

  void copy(const char* source, char* target) const {
    const Move *move = moves_, *const end = end_;
    if (has_runs_) {
      for (; move < end; ++move) std::memcpy(target + move->to, source + move->from, move->bytes);
      return;
    }
    with_size(size_, [&](auto tag) {
      using T = typename decltype(tag)::type;
      for (; move < end; ++move) store(target + move->to, load<T>(source + move->from));
    });
  }

 private:
  struct Move {
    int64_t from;
    int to, bytes;
  };

  const int size_;
  const bool has_runs_;
  Move moves_[kLongestInner], *end_ = moves_;
};

}  // namespace

int64_t tensor_buffer_bytes(const Kernel& kernel) {
  const int64_t side = std::max<int64_t>(kWordGrain, kernel.columns);
  return std::max(kPieceBytes, side * side * kLargestElement) + side * kCacheLine;
}

void pack_tensor(const Packing& packing, const Tensor& tensor, const Region& part, bool is_b,
                 const PackFormat& format, const Words& target, char* buffer) {
  struct Side {
    const std::vector<Mode>* modes;
    int64_t first, count, grain = 1, piece = 0;
  } lines{&tensor.modes->rows, tensor.row, part.rows},
      terms{&tensor.modes->columns, tensor.column, part.columns};
  if (is_b) std::swap(lines, terms);
  lines.grain = std::max(format.micropanel_lines, 1);
  terms.grain = format.group > 1 ? kWordGrain : 1;

  const int size = size_of(part.encoding.type);
  const bool along_k = spacing(*terms.modes) <= spacing(*lines.modes);
  Side &inner = along_k ? terms : lines, &outer = along_k ? lines : terms;
  outer.piece = round_up(kShortestOuter, outer.grain);
  inner.piece = std::min(kLongestInner, kPieceBytes / (outer.piece * size));
  inner.piece = std::max<int64_t>(inner.piece / inner.grain, 1) * inner.grain;
  const int64_t pitch = inner.piece * size + kCacheLine;
  const int64_t word_size = format.group == 1 ? size_of(format.element) : 4;

  for (int64_t i = 0; i < inner.count; i += inner.piece) {
    const int64_t length = std::min(inner.piece, inner.count - i);
    const Line line(*inner.modes, inner.first + i, length, size, outer.count >= kFewestLinesToSort);
    for (int64_t o = 0; o < outer.count; o += outer.piece) {
      const int64_t count = std::min(outer.piece, outer.count - o);
      const int64_t stride = outer.modes->back().stride;
      for_each_stretch(
          *outer.modes, outer.first + o, count, [&](int64_t at, int64_t from, int64_t n) {
            for (const char* source = tensor.data + from; n > 0; --n, ++at, source += stride) {
              line.prefetch(source + kLinesAhead * stride);
              line.copy(source, buffer + at * pitch);
            }
          });
      const Region piece{{part.encoding, pitch, size, buffer}, count, length};
      const int64_t first_line = along_k ? o : i, step = (along_k ? i : o) / format.group;
      Words words = target;
      words.data += format.micropanel_lines ? first_line / lines.grain * target.micropanel_stride +
                                                  step * target.step_stride
                                            : first_line * target.line_stride + step * word_size;
      packing.pack(along_k ? piece : transposed(piece), format, words);
    }
  }
}

}  // namespace tilewise::gemm
