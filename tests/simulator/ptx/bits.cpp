// Moves, logic and shifts.
#include <algorithm>

#include "ptx/instruction.h"

namespace sim {
namespace {

// compute(type, operands) gives the result, which is then cut to the type's width.
template <class Compute>
Action on_bits(Instruction& text, Compute compute) {
  const Type& type = text.take_type();
  return [=, &type](Operands& x) { x.set(0, compute(type, x) & ones(type.bits)); };
}

#define SIM_BITS(name, result)                                                                \
  const Handler name##_handler(#name, [](Instruction& text) {                                 \
    return on_bits(text, [](const Type& type, const Operands& x) -> Word { return result; }); \
  })

Word look_up(Word a, Word b, Word c, Word table) {
  Word result = 0;
  for (int row = 0; row < 8; ++row) {
    if (table >> row & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  }
  return result;
}

// The top bit of a selector fills the byte with its sign.
Word permute(Word bytes, Word selectors) {
  Word result = 0;
  for (int i = 0; i < 4; ++i, selectors >>= 4) {
    const int8_t byte = bytes >> 8 * (selectors & 7);
    result |= Word(u8(selectors & 8 ? byte >> 7 : byte)) << 8 * i;
  }
  return result;
}

Word shift_right(const Type& type, Word bits, u32 by) {
  if (type.kind == 's') return type.integer(bits) >> std::min(by, 63u);
  return by < 64 ? type.element(bits, 0) >> by : 0;
}

Word extract(const Type& type, Word bits, u8 start, u8 length) {
  return length ? Type{"", type.kind, std::min<int>(length, 64)}.integer(
                      shift_right(type, bits, start))
                : 0;
}

Word insert(Word field, Word into, u8 start, u8 length) {
  return start < 64 ? into ^ ((into ^ field << start) & ones(length) << start) : into;
}

SIM_BITS(selp, x[3] ? x[1] : x[2]);
SIM_BITS(shl, u32(x[2]) < 64 ? x[1] << u32(x[2]) : 0);
SIM_BITS(shr, shift_right(type, x[1], x[2]));
SIM_BITS(bfe, extract(type, x[1], x[2], x[3]));
SIM_BITS(bfi, insert(x[1], x[2], x[3], x[4]));
SIM_BITS(lop3, look_up(x[1], x[2], x[3], x[4]));
SIM_BITS(prmt, permute(x[2] << 32 | u32(x[1]), x[3]));

template <int kTable>
Action logic(Instruction& text) {
  return on_bits(text, [](const Type&, const Operands& x) {
    return look_up(x[1], x[x.size() - 1], 0, kTable);
  });
}

const Handler and_handler("and", logic<0xf0 & 0xcc>), or_handler("or", logic<0xf0 | 0xcc>);
const Handler xor_handler("xor", logic<0xf0 ^ 0xcc>), not_handler("not", logic<0x0f>);

// It also packs and unpacks vectors, whose first element is the lowest.
const Handler mov("mov", [](Instruction& text) -> Action {
  const int bits = text.take_type().bits, to = text.count(0), from = text.count(1);
  return [=](Operands& x) {
    Word whole = 0;
    for (int i = 0; i < from; ++i) whole |= (x.get(1, i) & ones(bits / from)) << i * bits / from;
    for (int i = 0; i < to; ++i) x.set(0, whole >> i * bits / to & ones(bits / to), i);
  };
});

}  // namespace
}  // namespace sim
