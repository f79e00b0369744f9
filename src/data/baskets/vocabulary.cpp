#include "data/baskets/vocabulary.hpp"

#include <algorithm>
#include <charconv>
#include <ranges>

#include "core/message.hpp"
#include "orefold/error.hpp"

namespace orefold {

void reject_mixed_items() {
  throw InputError("Some items are integers, and others text. Make them all one or the other.");
}

void reject_too_many_items() {
  throw InputError(message("Baskets can have ", max_items, " different items at most."));
}

std::optional<std::int64_t> plain_integer(std::string_view text) {
  std::int64_t value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return std::to_string(value) == text ? std::optional(value) : std::nullopt;
}

std::optional<Item> ItemNames::find(std::string_view text) const {
  const auto position_of = [&](const auto& wanted, const auto& values) -> std::optional<Item> {
    const auto positions = std::views::iota(Item{0}, static_cast<Item>(size()));
    const auto found = std::ranges::lower_bound(positions, wanted, {}, [&](Item item) { return values[item]; });
    return found != positions.end() && values[*found] == wanted ? std::optional(*found) : std::nullopt;
  };
  if (are_text) return position_of(text, texts);
  const std::optional<std::int64_t> integer = plain_integer(text);
  return integer ? position_of(*integer, integers) : std::nullopt;
}

Item Vocabulary::frequent(Index min_count) const {
  const auto end = std::ranges::partition_point(counts, [&](Index count) { return count >= min_count; });
  return static_cast<Item>(end - counts.begin());
}

}  // namespace orefold
