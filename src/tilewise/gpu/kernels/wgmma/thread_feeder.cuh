// Fills the ring with the threads of one or two warp groups, from operands that TMA cannot reach:
// unaligned, behind a table of addresses, or float32 that must be cut into pieces.
//
// A step takes 128 bytes of k. Each line of 128 bytes is copied as the nine aligned chunks that
// cover it, kDepth steps ahead and without holding a register. The warp that copied it later shifts
// it into place. The first chunk may start before the operand, but never in another page.
// A float32 a needs none of this: float_copier.cuh takes it.
#pragma once

#include "../mma/instructions.cuh"
#include "../tensor/pieces.cuh"
#include "float_copier.cuh"

namespace tw {

// A thread's part of one operand: a chunk in each of a few lines, for each box of 64 rows. Those
// lines are a multiple of 32 bytes apart, so they are all shifted alike.
//
// The copies have eight chunks of each line, and then all the ninth ones. A chunk lies in the same
// half of 32 bytes as it does in the operand, or else it would be fetched twice.
template <class S, int kBoxes, int kThreads>
class ChunkCopier {
 public:
  static constexpr int kLinesAtOnce = kThreads / kChunksPerLine, kRuns = kBoxLines / kLinesAtOnce;
  static constexpr int kCopiedBytes = kBoxes * kBoxLines * (kLineBytes + kChunkBytes);

  // For the rows from `top` on, and the terms from `k` on. Returns for how many steps all the
  // warp's chunks lie inside the operand.
  TW_DEVICE int open(const Operand& operand, i64 offset, int top, int rows, int k, int terms) {
    const int all_rows = rows - top, all_terms = terms - k;
    if (operand.k_is_inner) {
      top += first_row();
    } else if (kSame<S, float>) {
      top += line() % 2 * kTerms, k += line() / 2;
    } else {
      k += line();
    }
    next_ = operand.data + offset + top * operand.row_stride + k * operand.k_stride;
    rows_left_ = smaller(rows - top, 1024), terms_left_ = terms - k;
    const int beyond = __any_sync(~0u, shift() % kChunkBytes) ? kChunkBytes / sizeof(S) : 0;
    const bool has_rows = all_rows - (operand.k_is_inner ? 0 : beyond) >= kBoxes * kBoxLines;
    return has_rows ? (all_terms - (operand.k_is_inner ? beyond : 0)) / kTerms : 0;
  }

  // Returns by how many bytes the lines are shifted, which is even and under 32.
  TW_DEVICE u32 copy(const Operand& operand, u32 copies, bool inside) {
    operand.k_is_inner ? copy_lines<false>(operand.row_stride, copies, inside)
                       : copy_lines<true>(operand.k_stride, copies, inside);
    next_ += kTerms * operand.k_stride, terms_left_ -= kTerms;
    return shift();
  }

  // Calls store(box, line, chunk) for the thread's lines in each box.
  template <class Store>
  static TW_DEVICE void read(const char* copies, u32 shift, Store store) {
    const char* own = copies + place_of(chunk(), shift);
    const char* next = copies + (is_last() ? ninth() : place_of(chunk() + 1, shift));
    const int next_step = kLinesAtOnce * (is_last() ? kChunkBytes : kLineBytes);
    const bool any_shift = __any_sync(~0u, shift % kChunkBytes);
#pragma unroll
    for (int box = 0; box < kBoxes; ++box) {
      Quad chunks[kRuns];
#pragma unroll
      for (int j = 0; j < kRuns; ++j) {
        chunks[j] = *(const Quad*)(own + (kRuns * box + j) * kLinesAtOnce * kLineBytes);
      }
      if (any_shift) {
#pragma unroll
        for (int j = 0; j < kRuns; ++j) {
          chunks[j] =
              shifted(chunks[j], *(const Quad*)(next + (kRuns * box + j) * next_step), shift);
        }
      }
#pragma unroll
      for (int j = 0; j < kRuns; ++j) store(box, j, chunks[j]);
    }
  }

  static TW_DEVICE u32 chunk() { return threadIdx.x % kChunksPerLine; }
  static TW_DEVICE u32 line() { return threadIdx.x / kChunksPerLine; }

  // The pieces of a line of floats fill half a line. Neighbours take lines whose halves are
  // swizzled apart, or their stores would meet in the same banks.
  static TW_DEVICE u32 first_row() {
    return kSame<S, float> ? (line() & ~7) + line() % 2 * 4 + line() % 8 / 2 : line();
  }

 private:
  static constexpr int kTerms = kLineBytes / sizeof(S);

  TW_DEVICE u32 shift() const { return u64(next_) % (2 * kChunkBytes); }

  static TW_DEVICE bool is_last() { return chunk() == kChunksPerLine - 1; }
  static TW_DEVICE u32 ninth() { return kBoxes * kBoxBytes + line() * kChunkBytes; }
  static TW_DEVICE u32 place_of(u32 chunk, u32 shift) {
    return line() * kLineBytes + (chunk + shift / kChunkBytes) % kChunksPerLine * kChunkBytes;
  }

  template <bool kTransposed>
  TW_DEVICE void copy_lines(i64 pitch, u32 copies, bool inside) const {
    const int lines_left = kTransposed ? terms_left_ : rows_left_;
    const int bytes_left = (kTransposed ? rows_left_ : terms_left_) * int(sizeof(S)) +
                           shift() % kChunkBytes - chunk() * kChunkBytes;
    const char* first = (const char*)(u64(next_) & -u64(kChunkBytes)) + chunk() * kChunkBytes;
    // copy(target, source, exists, bytes) gets the bytes from there to the end of the line.
    const auto each_chunk = [&](u32 target, int target_pitch, int ahead, auto copy) {
#pragma unroll
      for (int run = 0; run < kRuns * kBoxes; ++run) {
        const int lines = kTransposed ? run % kRuns * kTerms / kRuns : run * kLinesAtOnce;
        const int along = (kTransposed ? run / kRuns * kBoxLines * int(sizeof(S)) : 0) + ahead;
        copy(target + run * kLinesAtOnce * target_pitch, first + lines * pitch + along,
             lines < lines_left, bytes_left - along);
      }
    };
    const auto copy_all = [&](auto copy) {
      each_chunk(copies + place_of(chunk(), shift()), kLineBytes, 0, copy);
      if (shift() % kChunkBytes && is_last())
        each_chunk(copies + ninth(), kChunkBytes, kChunkBytes, copy);
    };
    // A chunk that may be partial takes several times the instructions.
    constexpr int kReach = (kTransposed ? kBoxes * kBoxLines * sizeof(S) : 0) + 2 * kChunkBytes;
    if (inside) {
      copy_all([](u32 target, const char* source, bool, int) { copy_chunk(target, source); });
    } else if (__any_sync(~0u, bytes_left % kChunkBytes && bytes_left < kReach)) {
      copy_all([](u32 target, const char* source, bool exists, int bytes) {
        copy_chunk(target, source, exists ? larger(smaller(bytes, kChunkBytes), 0) : 0);
      });
    } else {
      copy_all([](u32 target, const char* source, bool exists, int bytes) {
        copy_or_clear<kChunkBytes>(target, source, exists && bytes > 0);
      });
    }
  }

  static TW_DEVICE Quad shifted(Quad first, Quad second, u32 shift) {
    u32 words[8];
#pragma unroll
    for (int i = 0; i < 4; ++i) words[i] = first.at[i], words[4 + i] = second.at[i];
#pragma unroll
    for (int by = 2; by > 0; --by) {
#pragma unroll
      for (int i = 0; i + by < 8; ++i) words[i] = shift & 4 * by ? words[i + by] : words[i];
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      first.at[i] = sizeof(S) > 2 ? words[i] : __funnelshift_r(words[i], words[i + 1], 8 * shift);
    }
    return first;
  }

  const char* next_;
  int rows_left_, terms_left_;
};

template <class S, int kABoxes, int kBBoxes, int kDepth, int kGroups_, int kRegisters_>
class ThreadFeeder {
 public:
  static constexpr int kGroups = kGroups_, kRegisters = kRegisters_;
  static constexpr int kArrivals = kGroups * kWarpsPerGroup;

  static TW_DEVICE void prepare(const TensorArguments&) {}
  static TW_DEVICE void look_ahead(const TensorArguments&, u32) {}

  template <class Method, int kLayout>
  static TW_DEVICE void run(const TensorArguments& arguments, int, char* memory) {
    constexpr int kTerms = kLineBytes / sizeof(S),
                  kSlotBytes = B::kCopiedBytes + (kCuts ? 0 : A::kCopiedBytes);
    const Operand &a_source = arguments.a_source, &b_source = arguments.b_source;
    const Shape& shape = arguments.shape;
    Ring ring(arguments.ring);
    BlockTiles<Method> tiles(arguments);
    Either<kCuts, Floats, A> a;
    B b;
    int steps_left = 0, steps_at_edge = 0, slot = 0, float_slot = 0;
    // For each step in flight, the newest lowest: a bit, and a byte with half of each shift.
    u32 in_flight = 0, shifts = 0;
    static_assert(kDepth <= sizeof shifts);
    await_ring(arguments.ring);

#pragma unroll 1
    do {
      if (!steps_left && tiles.has_next()) {
        const Tile tile = tiles.next();
        const int k = tile.offset.k * kTerms;
        int inside = b.open(b_source, tile.offset.b, tile.column, column_end(shape, tile), k,
                            arguments.terms);
        const auto open_a = [&] {
          return a.open(a_source, tile.offset.a, tile.row, row_end(shape, tile), k,
                        arguments.terms);
        };
        if constexpr (kCuts) {
          open_a();
        } else {
          inside = smaller(inside, open_a());
        }
        steps_left = tile.depth, steps_at_edge = steps_left - inside;
      }
      in_flight <<= 1, shifts <<= 8;
      if (steps_left) {
        const u32 copies = shared_address(memory) + slot * kSlotBytes;
        const bool inside = steps_left > steps_at_edge;
        shifts |= b.copy(b_source, copies, inside) << 3;
        if constexpr (kCuts) {
          a.copy(a_source, ring.base() + arguments.ring.a_start + float_slot * Floats::kSlotBytes);
          float_slot = float_slot + 1 == arguments.ring.a.number ? 0 : float_slot + 1;
        } else {
          shifts |= a.copy(a_source, copies + B::kCopiedBytes, inside) >> 1;
        }
        ++in_flight, --steps_left;
      }
      commit_copies();
      slot = slot + 1 == kDepth ? 0 : slot + 1;
      if (in_flight >> kDepth - 1) {
        in_flight ^= 1 << kDepth - 1;
        const u32 oldest = shifts >> 8 * (kDepth - 1);
        const char* copies = memory + slot * kSlotBytes;
        ring.wait_until_empty();
        wait_for_copies<kDepth - 1>();
        __syncwarp();
        place<B>(ring, 0, b_source, copies, oldest >> 3 & 30);
        if constexpr (!kCuts) {
          place<A>(ring, kBBoxes, a_source, copies + B::kCopiedBytes, oldest << 1 & 30);
        }
        publish_to_copy_engine();
        __syncwarp();
        if (lane() == 0) arrive(ring.full());
        ring.advance();
      }
    } while (in_flight || steps_left || tiles.has_next());
  }

 private:
  static constexpr bool kCuts = kSame<S, float>;

  using Floats = FloatCopier<kABoxes * kBoxLines, kGroups * kGroupThreads>;
  using A = ChunkCopier<S, kABoxes, kGroups * kGroupThreads>;
  using B = ChunkCopier<S, kBBoxes, kGroups * kGroupThreads>;

  template <class Copier>
  static TW_DEVICE void place(const Ring& ring, int first_box, const Operand& operand,
                              const char* copies, u32 shift) {
    const int line = Copier::line(), chunk = Copier::chunk();
    if constexpr (kCuts) {
      constexpr int kPlaneBytes = kBBoxes * kBoxBytes;
      using Words = Vector<u32, 2>;
      const u32 half = PiecePlanes::half(ring);
      const u32 own = operand.k_is_inner ? swizzled(Copier::first_row(), 4 * half + chunk / 2)
                                         : swizzled(32 * half + line / 2, line % 2 * 4 + chunk / 2);
      const u32 next_line = Copier::kLinesAtOnce * kLineBytes >> !operand.k_is_inner;
      char* first = ring_memory() + PiecePlanes::start(ring) + own + chunk % 2 * sizeof(Words);
      Copier::read(copies, shift, [&](int box, int j, Quad floats) {
        const Pieces left = pieces_of(floats.at[0], floats.at[1]);
        const Pieces right = pieces_of(floats.at[2], floats.at[3]);
#pragma unroll
        for (int piece = 0; piece < kPieces; ++piece) {
          *(Words*)(first + j * next_line + box * kBoxBytes + piece * kPlaneBytes) = {
              left.at[piece], right.at[piece]};
        }
      });
    } else {
      char* first = ring_memory() + ring.start() + first_box * kBoxBytes + swizzled(line, chunk);
      Copier::read(copies, shift, [&](int box, int j, Quad values) {
        *(Quad*)(first + box * kBoxBytes + j * kBoxBytes / Copier::kRuns) = values;
      });
    }
  }
};

}  // namespace tw
