#pragma once

// A vocabulary describes the items of a whole set of baskets.

#include <optional>
#include <string_view>
#include <vector>

#include "data/interner.hpp"

namespace orefold {

/// Identifies an item in the engine. In baskets it is a code, and in results a position among the names.
using Item = std::int32_t;

inline constexpr Index max_items = Index{1} << 30;

[[noreturn]] void reject_mixed_items();
[[noreturn]] void reject_too_many_items();

/// Holds the items' values in ascending order. They are integers, or texts ordered by their bytes.
struct ItemNames {
  bool are_text = true;
  std::vector<std::int64_t> integers;
  Texts texts;

  Index size() const { return std::ssize(integers) + texts.size(); }

  /// Returns the position of a name, if it is there. An integer is given in digits.
  std::optional<Item> find(std::string_view text) const;
};

/// Parses an integer that is written without a plus sign or leading zeros, and returns nothing for other text.
std::optional<std::int64_t> plain_integer(std::string_view text);

/// Maps item codes to names and counts. Codes go from the most frequent item to the rarest, and then by name. So at any
/// threshold, the frequent items of a basket are its first ones.
struct Vocabulary {
  ItemNames names;
  std::vector<Item> name_of;  ///< It has each code's position among the names.
  std::vector<Index> counts;  ///< It counts each code's baskets, and is zero for an excluded item.
  std::vector<Index> pairs;   ///< It counts, for each code, the lower codes in all of its baskets together.
  Index baskets = 0;
  Index empty_baskets = 0;

  Index highest_count() const { return counts.empty() ? 0 : counts.front(); }

  /// Returns the number of items that have at least this count.
  Item frequent(Index min_count) const;

  Index bytes() const { return 20 * std::ssize(name_of) + 8 * std::ssize(names.integers) + names.texts.bytes(); }

  static void fields(auto& self, auto&& visit) {
    visit("are_text", self.names.are_text);
    visit("integers", self.names.integers);
    visit("letters", self.names.texts.letters);
    visit("ends", self.names.texts.ends);
    visit("name_of", self.name_of);
    visit("counts", self.counts);
    visit("pairs", self.pairs);
    visit("baskets", self.baskets);
    visit("empty_baskets", self.empty_baskets);
  }
};

}  // namespace orefold
