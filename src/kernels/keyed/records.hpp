#pragma once

// Records hold a key and its values as bit fields, so that sorting moves as few bytes as possible.

#include <span>

#include "kernels/keyed/values.hpp"

namespace orefold::keyed {

/// This is a view of records of `width` words each, with a spare word after the last. A key takes their lowest bits.
struct Records {
  Word* words = nullptr;
  int width = 1;

  OREFOLD_SHARED Word* operator[](Index item) const { return words + item * width; }
  Records from(Index first) const { return {(*this)[first], width}; }

  Column field(int position, int bits, Integer base = 0) const {
    return {words, position, Index{64} * width, base, static_cast<std::uint8_t>(bits)};
  }

  OREFOLD_SHARED bool have_same_key(Index one, Index other, int key_bits) const {
    Word differences = 0;
    for (int word = 0; 64 * word < key_bits; ++word) {
      differences |= ((*this)[one][word] ^ (*this)[other][word]) & low_bits(key_bits - 64 * word);
    }
    return differences == 0;
  }
};

/// A program may have this many flags on its stack at most.
inline constexpr int max_flags = 64;

/// An instruction is part of a program that turns items into records. Those that filter the items come first.
struct Instruction {
  enum class Action : std::uint8_t {
    index,        ///< It sets index = (index + value) * operand. The next test or put adds that to its column.
    test,         ///< It pushes whether the value is nonzero.
    logical_and,  ///< It replaces the top two flags with their conjunction.
    logical_or,   ///< It replaces the top two flags with their disjunction.
    keep,         ///< It drops the item unless the one flag that is left is set.
    put,          ///< It appends value - operand to the record, as a field of `bits` bits.
  };

  Action action = Action::put;
  int bits = 0;
  Integer operand = 0;
  Values values{};
};

/// A scan task is a program and the range of items that it runs on.
struct ScanTask {
  std::span<const Instruction> program;
  Index first = 0;
  Index count = 0;
};

/// Returns the number of a program's instructions that filter items.
inline int filter_length(std::span<const Instruction> program) {
  int length = static_cast<int>(program.size());
  while (length > 0 && program[length - 1].action != Instruction::Action::keep) --length;
  return length;
}

}  // namespace orefold::keyed
