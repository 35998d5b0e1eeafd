// The same sums, from square tiles of a and b that stay in the cache while they are used.
//
// A value that is fetched once serves a whole row or column of the tile. The innermost loop runs
// along a row of the sums, whose multiply-adds are independent, so the compiler makes it vectors.
#include <algorithm>

#include "core/parallel.h"
#include "gemm/runs.h"
#include "gemm/scalar.h"
#include "ladder/ladder.h"

namespace tilewise::ladder {
inline namespace TILEWISE_ISA {
namespace {

constexpr int64_t kTilesBetweenInterrupts = 16;

// Into dense rows, whatever the type and the strides.
template <class T>
void copy_tile(const Region& x, const gemm::RunReader& reader, T* tile) {
  for (int64_t row = 0; row < x.rows; ++row) {
    char* target = reinterpret_cast<char*>(tile + row * x.columns);
    reader.copy(x.data + row * x.row_stride, x.columns, target);
  }
}

template <class T>
void multiply_in_tiles(const Tile& tile, T* __restrict sums, T* a, T* b) {
  const int64_t rows = tile.a.rows, columns = tile.b.columns;
  const gemm::RunReader a_reader(tile.a.encoding, tile.a.column_stride, tile.type);
  const gemm::RunReader b_reader(tile.b.encoding, tile.b.column_stride, tile.type);
  std::fill_n(sums, rows * columns, T{});

  for (int64_t first = 0, done = 0; first < tile.a.columns; first += tile.size) {
    const int64_t depth = std::min(tile.size, tile.a.columns - first);
    copy_tile(region(tile.a, 0, rows, first, depth), a_reader, a);
    copy_tile(region(tile.b, first, depth, 0, columns), b_reader, b);
    for (int64_t i = 0; i < rows; ++i) {
      T* row = sums + i * columns;
      for (int64_t k = 0; k < depth; ++k) {
        const T factor = a[i * depth + k];
        for (int64_t j = 0; j < columns; ++j) {
          row[j] = gemm::multiply_add(factor, b[k * columns + j], row[j]);
        }
      }
    }
    if (++done % kTilesBetweenInterrupts == 0) check_interrupt();
  }
}

}  // namespace

// After the sums, there must be room for two more tiles.
void tiled(const Tile& tile) {
  gemm::with_accumulator(tile.type, [&](auto tag) {
    const int64_t area = tile.size * tile.size;
    auto* sums = reinterpret_cast<typename decltype(tag)::type*>(tile.sums);
    multiply_in_tiles(tile, sums, sums + area, sums + 2 * area);
  });
}

}  // namespace TILEWISE_ISA
}  // namespace tilewise::ladder
