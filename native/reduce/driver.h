// The course of every reduction: partial sums, their merging, and the finish.
//
// The outputs are cut into tiles, and where those are too few to share out, each tile's rows are
// cut into slices. The plan fixes both, and slices merge in order, so threads never change the
// bits.
//
// An Adder makes the partial sums. Each task has its own, and it offers:
//   Sum                            the type of a partial sum, which `merge(sum, other)` takes
//   add_up(tile, first, last)      one Sum per part of each of the tile's outputs, over those rows
//   finish(sums, count)            their values, as an array of the type `finished_type(plan)`
//
// A record is the Sums of one output. A plan may store those, and may read them as its terms.
#pragma once

#include <memory>

#include "core/parallel.h"
#include "reduce/runs.h"
#include "reduce/walk.h"

namespace tilewise::reduce::TILEWISE_ISA {

constexpr int64_t kTilesPerInterruptCheck = 64;
constexpr int64_t kRecordRowsPerInterruptCheck = 4096;

struct Tile {
  Tile(const Plan& plan, const Place& place)
      : place(place),
        groups(piece_at(plan.groups, place.group)),
        columns(piece_at(plan.columns, place.column)),
        sums(groups * columns * plan.parts) {}

  Place place;
  int64_t groups, columns, sums;
};

inline int64_t most_sums(const Plan& plan) {
  return plan.groups.piece * plan.columns.piece * plan.parts;
}

inline Type finished_type(const Plan& plan) {
  if (kind(plan.result) <= Kind::integer) return Type::uint64;
  return plan.parts == 2 && plan.term != Term::variance ? Type::complex128 : Type::float64;
}

inline void store_tile(const Plan& plan, Writer write, const Tile& tile, const void* values,
                       char* result) {
  const int64_t group_stride = plan.groups.axis.step.result;
  const int64_t column_stride = plan.columns.axis.step.result;
  result += tile.place.result;
  if (tile.columns == 1) return write(values, tile.groups, result, group_stride);
  if (group_stride == tile.columns * column_stride) {
    return write(values, tile.groups * tile.columns, result, column_stride);
  }
  for (int64_t group = 0; group < tile.groups; ++group) {
    const double* start = static_cast<const double*>(values) + group * tile.columns * plan.parts;
    write(start, tile.columns, result + group * group_stride, column_stride);
  }
}

template <class Sum>
void store_records(const Plan& plan, const Tile& tile, const Sum* sums, char* result) {
  for (int64_t group = 0; group < tile.groups; ++group) {
    char* record = result + tile.place.result + group * plan.groups.axis.step.result;
    for (int64_t column = 0; column < tile.columns; ++column) {
      for (int part = 0; part < plan.parts; ++part) reinterpret_cast<Sum*>(record)[part] = *sums++;
      record += plan.columns.axis.step.result;
    }
  }
}

// What `add_up` does if the plan merges. Such a tile has columns alone.
template <class Sum>
Sum* merge_records(const Plan& plan, const char* records, const Tile& tile, int64_t first,
                   int64_t last, Sum* sums) {
  std::fill_n(sums, tile.sums, Sum{});
  Walk walk(plan.rows, tile.place, first);
  for (int64_t row = first; row < last; ++row, walk.advance()) {
    const char* record = records + walk.place().x;
    for (Sum* sum = sums; sum < sums + tile.sums; record += plan.columns.axis.step.x) {
      for (int part = 0; part < plan.parts; ++part) {
        merge(*sum++, reinterpret_cast<const Sum*>(record)[part]);
      }
    }
    if ((row + 1) % kRecordRowsPerInterruptCheck == 0) check_interrupt();
  }
  return sums;
}

// Where the rows are not cut into slices, a task is a run of whole tiles.
inline int64_t count_tasks(const Plan& plan) {
  return ceil_div(count(plan.tiles), plan.tiles_per_task);
}

template <class Visitor>
void for_each_tile(const Plan& plan, int64_t task, Visitor visit) {
  const int64_t first = task * plan.tiles_per_task;
  Walk walk(plan.tiles, plan.start, first);
  for (int64_t left = std::min(plan.tiles_per_task, count(plan.tiles) - first); left-- > 0;
       walk.advance()) {
    if ((left + 1) % kTilesPerInterruptCheck == 0) check_interrupt();
    visit(Tile(plan, walk.place()));
  }
}

template <class Adder>
void drive(const Plan& plan, const Arrays& arrays, int threads) {
  using Sum = typename Adder::Sum;
  const int64_t tiles = count(plan.tiles), rows = count(plan.rows);
  const Writer write = find_writer(finished_type(plan), plan.result);
  const auto deliver = [&](Adder& adder, const Tile& tile, Sum* sums) {
    if (plan.partial) return store_records(plan, tile, sums, arrays.result);
    store_tile(plan, write, tile, adder.finish(sums, tile.sums), arrays.result);
  };

  if (rows <= plan.rows_per_slice) {
    return parallel_for(threads, count_tasks(plan), [&](int64_t task) {
      Adder adder(plan, arrays);
      for_each_tile(plan, task,
                    [&](const Tile& tile) { deliver(adder, tile, adder.add_up(tile, 0, rows)); });
    });
  }

  const int64_t slices = ceil_div(rows, plan.rows_per_slice), pitch = most_sums(plan);
  const std::unique_ptr<Sum[]> partials(new Sum[tiles * slices * pitch]);
  const auto tile_at = [&](int64_t index) {
    return Tile(plan, Walk(plan.tiles, plan.start, index).place());
  };
  parallel_for(threads, tiles * slices, [&](int64_t task) {
    const Tile tile = tile_at(task % tiles);
    const int64_t first = task / tiles * plan.rows_per_slice;
    Adder adder(plan, arrays);
    const Sum* sums = adder.add_up(tile, first, std::min(first + plan.rows_per_slice, rows));
    std::copy_n(sums, tile.sums, &partials[task * pitch]);
  });
  parallel_for(pitch > 1 ? threads : 1, tiles, [&](int64_t index) {
    const Tile tile = tile_at(index);
    Sum* sums = &partials[index * pitch];
    for (int64_t slice = 1; slice < slices; ++slice) {
      const Sum* others = sums + slice * tiles * pitch;
      for (int64_t i = 0; i < tile.sums; ++i) merge(sums[i], others[i]);
    }
    Adder adder(plan, arrays);
    deliver(adder, tile, sums);
  });
}

}  // namespace tilewise::reduce::TILEWISE_ISA
