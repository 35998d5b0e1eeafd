// Fills the ring by TMA, with one thread for each operand. A stage holds 128 bytes of k. Only a
// kernel that is compiled for its layout can take a transposed operand. With kWeights, it
// holds 128 terms: one line of codes for each row of a, and two planes of b.
//
// Where the two blocks of a cluster share an operand, each fetches half of it and sends it to both.
#pragma once

#include "ring.cuh"

namespace tw {

template <int kRegisters_, bool kWeights = false>
class TmaFeeder {
 public:
  static constexpr int kGroups = 1, kRegisters = kRegisters_, kArrivals = 2;

  static TW_DEVICE void prepare(const TensorArguments& arguments) {
    prefetch_map(arguments.a);
    prefetch_map(arguments.b);
    if (arguments.ring.a.missing_bytes) prefetch_map(arguments.a_end);
    if (arguments.ring.b.missing_bytes) prefetch_map(arguments.b_end);
  }

  // Memory starts on two lines of each row, a microsecond before TMA can ask for them. That is safe
  // even while the kernel before this one still writes them.
  static TW_DEVICE void look_ahead(const TensorArguments& arguments, u32 consumer) {
    const u32 index = blockIdx.x * (arguments.ring.rows / kStripRows * kWarp) + consumer;
    const auto start = [&](const Operand& operand, u32 rows) {
      if (!operand.data || index / 2 >= rows) return;
      prefetch(operand.data + index / 2 * operand.row_stride + index % 2 * kLineBytes);
    };
    start(arguments.a_source, arguments.shape.m), start(arguments.b_source, arguments.shape.n);
  }

  template <class Method, int kLayout>
  static TW_DEVICE void run(const TensorArguments& arguments, int warp, char*) {
    if (warp == 0) {
      feed<Method, kLayout, false>(arguments);
    } else if (warp == 1) {
      feed<Method, kLayout, true>(arguments);
    } else {
      await_ring(arguments.ring);
    }
  }

 private:
  static constexpr bool kShortens = kRegisters > 24;  // A last box. That takes a few registers.

  // A narrow tile's step takes a hundred cycles, so all that can be is settled before the loop.
  template <class Method, int kLayout, bool kIsB>
  static TW_DEVICE void feed(const TensorArguments& arguments) {
    using T = typename Method::T;
    constexpr int kTerms = kLineBytes / sizeof(typename Method::Item);
    constexpr bool kTransposed = kLayout != kAnyLayout && kLayout & (kIsB ? 1 : 2);
    const RingLayout& layout = arguments.ring;
    const Boxes& boxes = kIsB ? layout.b : layout.a;
    constexpr int kPlanes = kWeights && kIsB ? 2 : 1;
    const int step = kWeights && !kIsB ? boxes.bytes / boxes.rows : kPlanes * kTerms;
    const int first = boxes.shared ? blockIdx.x % 2 : 0, stride = 1 + boxes.shared;
    const u32 start = (kIsB ? 0 : layout.a_start) + first * boxes.bytes;
    const Method method{arguments};
    Ring ring(layout);
    BlockTiles<Method> tiles(arguments);
    Tile tile = tiles.next();
    await_ring(layout);
    if (!elect_one()) return;

    while (true) {
      const int top = kIsB ? tile.column * kParts<T> : tile.row;
      const int rows =
          kIsB ? column_end(arguments.shape, tile) * kParts<T> : row_end(arguments.shape, tile);
      // Boxes beyond the last row are left stale: their sums are never stored, and zeros take time.
      int count = boxes.number;
#pragma unroll 1
      while (count && top + (count - 1) * boxes.rows >= rows) --count;
      const bool ends = kShortens && !kTransposed && count && top + count * boxes.rows > rows;
      const int missing = ends ? boxes.missing_bytes : 0;
      const TensorMap& map = (&arguments.a)[kIsB + 2 * (missing && first == count - 1)];
      const int own_top = top + first * boxes.rows;
      const auto fill = [&](const Pass& pass, auto fetch) {
        const int matrix = kIsB ? pass.b_matrix : pass.a_matrix;
        int k = pass.first_step * step, left = pass.steps;
#pragma unroll 1
        do {
          ring.wait_until_empty();
          arrive_expecting(ring.full(), kPlanes * (count * boxes.bytes - missing));
          u32 target = ring.address() + start;
#pragma unroll 1
          for (int i = first, row = own_top; i < count; i += stride, row += stride * boxes.rows) {
            fetch(target, kTransposed ? Coordinates{row, k, matrix} : Coordinates{k, row, matrix});
            if (kPlanes > 1) fetch(target + layout.a_start / 2, {k + kTerms, row, matrix});
            if (!kTransposed) break;  // One box takes all of the block's rows.
            target += stride * boxes.bytes;
          }
          ring.advance();
          k += step;
        } while (--left);
      };
      method.for_each_pass(tile, [&](const Pass& pass) {
        if (boxes.shared) {
          fill(pass, [&](u32 to, Coordinates at) { broadcast_box(to, map, at, ring.full(), 3); });
        } else {
          fill(pass, [&](u32 to, Coordinates at) { load_box(to, map, at, ring.full()); });
        }
      });
      if (!tiles.has_next()) break;
      tile = tiles.next();
    }
  }
};

}  // namespace tw
