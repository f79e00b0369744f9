#include "data/baskets/item_coder.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

namespace orefold {

void ItemCoder::begin(const KeyColumn& column) {
  of_entries_.assign(column.dictionary() != nullptr ? column.dictionary()->size() : 0, no_item);
}

Item ItemCoder::intern(std::string_view bytes, bool is_text) {
  if (size() == 0) is_text_ = is_text;
  if (is_text != is_text_) reject_mixed_items();
  const Index number = interner_.number_of(bytes);
  if (number == max_items) reject_too_many_items();
  return static_cast<Item>(number);
}

Item ItemCoder::number_of(std::string_view text) {
  return intern(text, true);
}

Item ItemCoder::look_up(std::int64_t integer) {
  constexpr std::uint64_t small_integers = 1 << 20;
  const auto position = static_cast<std::uint64_t>(integer);
  const Item number = intern(bytes_of(integer), false);
  if (position < small_integers) {
    if (position >= of_small_integers_.size()) of_small_integers_.resize(std::bit_ceil(position + 1), no_item);
    of_small_integers_[position] = number;
  }
  return number;
}

void ItemCoder::number(const KeyColumn& column, Index first, Index last, Item* out) {
  std::fill_n(out, last - first, no_item);
  if (column.dictionary() == nullptr) {
    column.for_each(first, last, [&](Index position, auto value) { out[position - first] = number_of(value); });
  } else {
    column.for_each_entry(first, last, [&](Index position, Index entry) {
      Item& known = of_entries_[entry];
      if (known == no_item) {
        column.dictionary()->for_each(entry, entry + 1, [&](Index /*entry*/, auto value) { known = number_of(value); });
      }
      out[position - first] = known;
    });
  }
  // The vocabulary is made while the interner lives, and takes about as much again.
  if (const Index bytes = 2 * interner_.bytes() + Index{32} * size(); bytes > memory_.bytes()) {
    memory_ = {};
    memory_ = budget_.reserve(bytes, "the different items");
  }
}

ItemNames ItemCoder::names(bool may_be_integers, std::vector<Item>& positions) const {
  const Texts& keys = interner_.texts();
  std::vector<std::int64_t> integers;
  for (Item item = 0; item < size() && (!is_text_ || may_be_integers); ++item) {
    const auto integer = is_text_ ? plain_integer(keys[item]) : value_at<std::int64_t>(keys[item].data(), 0);
    if (!integer) break;
    integers.push_back(*integer);
  }
  ItemNames names;
  names.are_text = size() == 0 || std::ssize(integers) < size();
  std::vector<Item> order(size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](Item one, Item other) {
    return names.are_text ? keys[one] < keys[other] : integers[one] < integers[other];
  });
  positions.resize(size());
  for (const Item item : order) {
    positions[item] = static_cast<Item>(names.size());
    names.are_text ? names.texts.push_back(keys[item]) : names.integers.push_back(integers[item]);
  }
  return names;
}

}  // namespace orefold
