#pragma once

// Records hold a key and its values as bit fields, so that sorting moves as few bytes as possible.

#include <span>

#include "kernels/keyed/values.hpp"

namespace orefold::keyed {

/// A view of records of `width` words each, with one word to spare after the last. A key takes their lowest bits.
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

/// The most flags that a program may have on its stack.
inline constexpr int max_flags = 64;

/// One step of a program that turns items into records. Those that choose the items come first.
struct Instruction {
  enum class Action : std::uint8_t {
    index,   ///< Adds value * operand to the next step's column, so that one table can serve several columns.
    test,    ///< Pushes whether the value is nonzero.
    both,    ///< Replaces the top two flags with their conjunction.
    either,  ///< The same, with their disjunction.
    keep,    ///< Drops the item unless the one flag that is left is set.
    put,     ///< Appends value - operand to the record, as a field of `bits` bits.
  };

  Action action = Action::put;
  int bits = 0;
  Integer operand = 0;
  Values values{};
};

/// A program, and the items that it runs on.
struct Scan {
  std::span<const Instruction> program;
  Index first = 0;
  Index count = 0;
};

/// The number of a program's steps that choose items.
inline int filter_length(std::span<const Instruction> program) {
  int length = static_cast<int>(program.size());
  while (length > 0 && program[length - 1].action != Instruction::Action::keep) --length;
  return length;
}

}  // namespace orefold::keyed
