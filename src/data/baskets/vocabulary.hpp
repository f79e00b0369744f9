#pragma once

// What is known of the items of some baskets as a whole.

#include <optional>
#include <string_view>
#include <vector>

#include "data/interner.hpp"

namespace orefold {

/// An item in the engine. In baskets it is a code, and in results a position among the names.
using Item = std::int32_t;

inline constexpr Index max_items = Index{1} << 30;

[[noreturn]] void reject_mixed_items();
[[noreturn]] void reject_too_many_items();

/// The items in the order of their values: integers, or texts by their bytes.
struct ItemNames {
  bool are_text = true;
  std::vector<std::int64_t> integers;
  Texts texts;

  Index size() const { return std::ssize(integers) + texts.size(); }

  /// An integer is found by its digits.
  std::optional<Item> find(std::string_view text) const;
};

/// The integer that is written exactly so: without a plus sign or leading zeros.
std::optional<std::int64_t> plain_integer(std::string_view text);

/// Codes go from the most frequent item to the rarest, and then by name. So whatever the threshold, the frequent items
/// of a basket are its first ones.
struct Vocabulary {
  ItemNames names;
  std::vector<Item> name_of;  ///< For each code.
  std::vector<Index> counts;  ///< For each code, its baskets. Zero if it is excluded.
  std::vector<Index> pairs;   ///< For each code, the lower codes in all of its baskets together.
  Index baskets = 0;
  Index empty_baskets = 0;

  Index highest_count() const { return counts.empty() ? 0 : counts.front(); }

  /// The number of items with at least this count.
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
