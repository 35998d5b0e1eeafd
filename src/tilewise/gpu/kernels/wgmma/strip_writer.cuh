// Stores a warp's strip of a direct output, as boxes of 128 bytes of each row.
//
// A box is laid out in one of a few buffers in shared memory. TMA takes it from there if it can,
// and otherwise the warp copies it out, along whichever axis of the result is dense.
#pragma once

#include "../mma/instructions.cuh"
#include "../tensor/strips.cuh"
#include "ring.cuh"

namespace tw {

// The strip has from kLeastColumns to kColumns columns.
template <int kColumns, int kLeastColumns, int kBuffers = 2>
class StripWriter {
 public:
  static constexpr int kBufferBytes = kStripRows * kLineBytes;
  static constexpr int kStagingBytes = kBuffers * kBufferBytes;

  TW_DEVICE StripWriter(const TensorArguments& arguments, char* staging, int columns)
      : arguments_(arguments), staging_(staging), columns_(columns) {}

  TW_DEVICE const TensorArguments& arguments() const { return arguments_; }
  TW_DEVICE int columns() const { return kLeastColumns == kColumns ? kColumns : columns_; }

  // Returns when TMA has no more use for it.
  TW_DEVICE char* staging() const {
    if (lane() == 0) wait_for_stores<0>();
    __syncwarp();
    return staging_;
  }

  // TMA sees a complex element as kParts of them.
  template <class Stored, int kParts = 1, class Sum>
  TW_DEVICE void send(const Tile& strip, const Sum (&sums)[kColumns / 2]) {
    const auto pair = [&](int i) { return stored_pair<Stored>(sums[2 * i], sums[2 * i + 1]); };
    const Share share = share_of<Stored>(strip, kParts);
    const int at_once = activates<Sum, kParts>(arguments_) ? 0 : share.by_tma;
    send_boxes<kColumns * sizeof(Stored) / kLineBytes>(coordinates(strip, kParts), at_once, pair);
    send_others<Stored, kParts>(strip, share, at_once, sums);
  }

  // Sends what the buffers take. The rest waits in registers for `send_held`, which comes while the
  // next strip is under way: all blocks finish their tiles at once, and the tensor cores would idle
  // while memory took that burst. The registers are written even if nothing is `wanted`, so that
  // they are free until here.
  template <class Narrow>
  TW_DEVICE void send_halves(const Tile& strip, const float (&sums)[kColumns / 2], bool wanted) {
    static_assert(kBuffers <= 2);
    const auto pair = [&](int i) { return round_pair<Narrow>(sums[2 * i], sums[2 * i + 1]); };
    const Share share = wanted ? share_of<Narrow>(strip, 1) : Share{};
    held_at_ = coordinates(strip, 1);
    boxes_to_send_ = activates<float, 1>(arguments_) ? 0 : share.by_tma;
    send_boxes<(kColumns < 128 ? 1 : kBuffers)>(held_at_, boxes_to_send_, pair);
    send_others<Narrow, 1>(strip, share, boxes_to_send_, sums);
#pragma unroll
    for (int i = kSentAtOnce; i < kColumns / 4; ++i) held_[i] = pair(i);
  }

  template <int kWidth>
  TW_DEVICE void send_held() {
#pragma unroll
    for (int box = kBuffers; box * kLineBytes < kWidth * 2; ++box) {
      if (box < boxes_to_send_) send_box(held_at_, box, [&](int i) { return held_[i]; });
    }
  }

  TW_DEVICE void close() {
    if constexpr (kBuffers <= 2) send_held<kColumns>();
    if (lane() == 0) wait_for_stores<0>();
  }

 private:
  static constexpr int kSentAtOnce = kStagingBytes / kWarp / sizeof(u32);

  struct Share {
    int columns;  // Of the result.
    int by_tma;   // Boxes.
  };

  // TMA clips a box at the end of the result, but not where the next strip or group begins.
  template <class Stored>
  TW_DEVICE Share share_of(const Tile& strip, int parts) const {
    constexpr int kBoxColumns = kLineBytes / sizeof(Stored);
    const int left = strip.row < row_end(arguments_.shape, strip)
                         ? (column_end(arguments_.shape, strip) - strip.column) * parts
                         : 0;
    const int reach = left <= columns() ? left + kBoxColumns - 1 : columns();
    const int end = row_end(arguments_.shape, strip);
    const bool is_cut = kGrouped && strip.row + kStripRows > end && end < arguments_.shape.m;
    return {smaller(left, columns()),
            arguments_.c_by_tma && !is_cut ? larger(reach, 0) / kBoxColumns : 0};
  }

  static TW_DEVICE Coordinates coordinates(const Tile& strip, int parts) {
    return {strip.column * parts, strip.row, int(strip.offset.c_matrix)};
  }

  // Returns the buffer whose turn it is, once the box that it held has left.
  TW_DEVICE char* next_buffer() {
    if (lane() == 0) wait_for_stores<kBuffers - 1>();
    __syncwarp();
    return staging_ + turn_by(1);
  }

  TW_DEVICE u32 turn_by(int buffers) {
    if (kBuffers == 2) return turn_ ^= kBufferBytes;
    return turn_ = (turn_ + buffers * kBufferBytes) % kStagingBytes;
  }

  // pair(i) gives the stored sums 2i and 2i + 1.
  template <class Pair>
  static TW_DEVICE void lay_out(char* buffer, int box, Pair pair) {
    using Two = decltype(pair(0));
    constexpr int kPairs = 2 * kLineBytes / sizeof(Two) / 4;
    if constexpr (sizeof(Two) == sizeof(u32)) {
#pragma unroll
      for (int i = 0; i < kPairs; i += 4) {
        Quad words;
#pragma unroll
        for (int j = 0; j < 4; ++j) words.at[j] = bit_cast<u32>(pair(box * kPairs + i + j));
        store_quad(shared_address(buffer) + swizzled(lane() % 16, i / 2 + lane() / 16), words);
      }
    } else {
#pragma unroll
      for (int i = 0; i < kPairs; ++i) {
        const int row = lane() / 4 + i % 2 * 8, byte = (i / 2 * 4 + lane() % 4) * sizeof(Two);
        *(Two*)(buffer + row * kLineBytes + (byte ^ lane() / 4 * 16)) = pair(box * kPairs + i);
      }
    }
  }

  template <class Pair>
  TW_DEVICE void send_box(Coordinates strip, int box, Pair pair) {
    char* buffer = next_buffer();
    lay_out(buffer, box, pair);
    strip.x += box * 2 * kLineBytes / sizeof(pair(0));
    hand_to_tma(buffer, strip);
  }

  TW_DEVICE void hand_to_tma(const char* buffer, Coordinates at) const {
    publish_to_copy_engine();
    __syncwarp();
    if (lane() == 0) store_box(arguments_.c, at, shared_address(buffer));
  }

  // One fence serves them all.
  template <class Pair>
  TW_DEVICE void fill_all_buffers(Coordinates strip, Pair pair) {
    char* buffers = staging();
#pragma unroll
    for (int box = 0; box < kBuffers; ++box) lay_out(buffers + box * kBufferBytes, box, pair);
    publish_to_copy_engine();
    __syncwarp();
    turn_ = kStagingBytes - kBufferBytes;
    if (lane()) return;
#pragma unroll
    for (int box = 0; box < kBuffers; ++box, strip.x += 2 * kLineBytes / sizeof(pair(0))) {
      store_box(arguments_.c, strip, shared_address(buffers + box * kBufferBytes));
    }
  }

  template <int kMost, class Pair>
  TW_DEVICE void send_boxes(Coordinates strip, int count, Pair pair) {
    if constexpr (kMost > 1 && kMost == kBuffers) {
      if (__builtin_expect(count >= kMost, true)) return fill_all_buffers(strip, pair);
    }
#pragma unroll
    for (int box = 0; box < kMost; ++box) {
      if (box >= count) break;
      send_box(strip, box, pair);
    }
  }

  // The boxes from `box` on: those that TMA does not take, or that need an activation. The loop is
  // rolled, since instructions that run only once come more slowly than they would be executed.
  template <class Stored, int kParts, class Sum>
  TW_DEVICE void send_others(const Tile& strip, Share share, int box,
                             const Sum (&sums)[kColumns / 2]) {
    constexpr int kBoxColumns = kLineBytes / sizeof(Stored), kBoxSums = kBoxColumns / 2;
    const Output& output = arguments_.output;
    const int rows = row_end(arguments_.shape, strip) - strip.row;
#pragma unroll 1
    for (; box * kBoxColumns < share.columns; ++box) {
      Sum own[kBoxSums];
      with_constant<0, kColumns / kBoxColumns - 1>(box, [&](auto which) {
#pragma unroll
        for (int i = 0; i < kBoxSums; ++i) own[i] = sums[which.value * kBoxSums + i];
      });
      if (activates<Sum, kParts>(arguments_)) activate<Stored>(arguments_, own);
      char* buffer = next_buffer();
      lay_out(buffer, 0, [&](int i) { return stored_pair<Stored>(own[2 * i], own[2 * i + 1]); });
      if (!kOnlyScales && box < share.by_tma) {
        Coordinates at = coordinates(strip, kParts);
        at.x += box * kBoxColumns;
        hand_to_tma(buffer, at);
        continue;
      }
      __syncwarp();
      turn_by(-1);  // The last boxes that TMA took are still in the other buffers.
      char* first = output.data + strip.offset.c + strip.row * output.row_stride +
                    (strip.column + box * kBoxColumns / kParts) * output.column_stride;
      const int count = smaller(share.columns - box * kBoxColumns, kBoxColumns);
      if (kParts > 1 || output.column_stride == sizeof(Stored) || arguments_.shape.n == 1) {
        copy_rows<Stored>(buffer, first, output.row_stride, rows, count);
      } else {
        copy_columns<Stored>(buffer, first, output.column_stride, rows, count);
      }
    }
  }

  template <class Stored>
  static TW_DEVICE Stored cell(const char* buffer, u32 row, u32 column) {
    return *(const Stored*)(buffer + row * kLineBytes + (column * sizeof(Stored) ^ row % 8 * 16));
  }

  template <class Stored>
  static TW_DEVICE void copy_rows(const char* buffer, char* first, i64 pitch, int rows, int count) {
    if ((u32(u64(first) | pitch) | count * sizeof(Stored)) % kChunkBytes == 0) {
      const u32 chunk = lane() % kChunksPerLine;
      if (chunk * kChunkBytes >= count * sizeof(Stored)) return;
#pragma unroll
      for (int top = 0; top < kStripRows; top += kWarp / kChunksPerLine) {
        const int row = top + lane() / kChunksPerLine;
        const Quad values = cell<Quad>(buffer, row, chunk);
        if (row < rows) ((Quad*)(first + row * pitch))[chunk] = values;
      }
      return;
    }
#pragma unroll 1
    for (int column = lane(); column < count; column += kWarp) {
      copy_cells<Stored, kStripRows>(first + column * sizeof(Stored), pitch, rows,
                                     [&](int row) { return cell<Stored>(buffer, row, column); });
    }
  }

  template <class Stored>
  static TW_DEVICE void copy_columns(const char* buffer, char* first, i64 pitch, int rows,
                                     int count) {
    using Four = Vector<u32, 2>;
    if (sizeof(Stored) == 2 && (u32(u64(first) | pitch) | 2 * rows) % sizeof(Four) == 0) {
      // The lines are named in an order that leaves each lane four neighbours in a column.
      const u32 line = lane() % 8 / 2 * 4 + lane() / 8 % 2 * 2 + lane() % 2;
      first += lane() / 4 * pitch + lane() % 4 * sizeof(Four);
#pragma unroll
      for (int chunk = 0; chunk < kChunksPerLine; chunk += 2) {
        const Quad turned =
            load_quad<true>(shared_address(buffer) + swizzled(line, chunk + lane() / 16));
#pragma unroll
        for (int i = 0; i < 2; ++i, first += 8 * pitch) {
          if (8 * (chunk + i) + lane() / 4 >= count || lane() % 4 * 4 >= rows) continue;
          *(Four*)first = {turned.at[2 * i], turned.at[2 * i + 1]};
        }
      }
      return;
    }
    constexpr int kAtOnce = 8;
    const int row = lane() % kStripRows;
    if (row >= rows) return;
#pragma unroll 1
    for (int column = lane() / kStripRows; column < count; column += 2 * kAtOnce) {
      copy_cells<Stored, kAtOnce>(first + column * pitch + row * sizeof(Stored), 2 * pitch,
                                  (count - column + 1) / 2,
                                  [&](int i) { return cell<Stored>(buffer, row, column + 2 * i); });
    }
  }

  // The first `count` of read(0), ..., read(kMost - 1).
  template <class Stored, int kMost, class Read>
  static TW_DEVICE void copy_cells(char* target, i64 stride, int count, Read read) {
    constexpr int kAtOnce = sizeof(Stored) < 8 ? 8 : 2;  // As registers allow.
#pragma unroll
    for (int start = 0; start < kMost; start += kAtOnce) {
      Stored values[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) values[i] = read(start + i);
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i, target += stride) {
        if (start + i < count) *(Stored*)target = values[i];
      }
    }
  }

  const TensorArguments& arguments_;
  char* staging_;
  int columns_;
  u32 turn_ = 0;
  u32 held_[kColumns / 4];
  Coordinates held_at_ = {};
  int boxes_to_send_ = 0;  // Of the held strip, with those that have gone.
};

}  // namespace tw
