#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/memory.hpp"
#include "cube/schema.hpp"
#include "data/interner.hpp"

namespace orefold::cube {

/// A dictionary holds the members of an axis in order. A member's code is its position, and NULL's comes last.
struct Dictionary {
  std::vector<Integer> ordinals;  ///< They are empty if the members are text.
  Texts texts;
  bool has_null = false;
  Reservation memory;

  Index null_code() const { return std::ssize(ordinals) + texts.size(); }
  Index size() const { return null_code() + (has_null ? 1 : 0); }
  Index bytes() const { return 8 * std::ssize(ordinals) + texts.bytes(); }

  Value member(const Axis& axis, Index code) const {
    if (code >= null_code()) return {};
    if (axis.values == KeptValues::buckets) return decode_bucket(axis.type, ordinals[code]);
    return axis.type.kind == Kind::text ? Value(texts[code]) : decode(axis.type, axis.grain, ordinals[code]);
  }
};

using SharedDictionary = std::shared_ptr<const Dictionary>;

/// Counts a dictionary against the budget, and makes it shared.
SharedDictionary share_dictionary(Budget& budget, const Axis& axis, Dictionary dictionary);

/// Returns the number of bits that codes below `size` need.
inline int code_bits(Index size) {
  return size > 1 ? static_cast<int>(std::bit_width(static_cast<Word>(size - 1))) : 0;
}

/// Holds the union of several dictionaries, and the translation of their codes into it.
struct MergedDictionary {
  SharedDictionary all;
  std::vector<std::vector<Integer>> codes;  ///< For each dictionary, these map its codes to those of `all`.
  Reservation memory;
};

MergedDictionary merge_dictionaries(Budget& budget, const Axis& axis, std::span<const SharedDictionary> dictionaries);

/// Returns the bits of a key of these dimensions, given the size of each one's dictionary.
int key_bits(Mask dimensions, std::span<const Index> sizes);

/// Throws a LimitError if dictionaries of these sizes, one for each dimension, give a base too wide a key.
void require_key_fits(const Schema& schema, std::span<const Index> sizes);

}  // namespace orefold::cube
