#pragma once

#include "core/memory.hpp"
#include "data/baskets/key_column.hpp"
#include "data/baskets/vocabulary.hpp"

namespace orefold {

/// Numbers items in the order of their arrival.
class ItemCoder {
 public:
  static constexpr Item no_item = -1;

  explicit ItemCoder(Budget budget) : budget_(std::move(budget)) {}

  Item size() const { return static_cast<Item>(interner_.texts().size()); }

  /// Starts a column. Call it before the first `number` of each column.
  void begin(const KeyColumn& column);

  /// Writes the numbers of the values from `first` up to `last`, and `no_item` for each null.
  void number(const KeyColumn& column, Index first, Index last, Item* out);

  /// Returns the sorted names, and writes each number's position among them. With `may_be_integers`, texts become
  /// integers if all of them spell one plainly.
  ItemNames names(bool may_be_integers, std::vector<Item>& positions) const;

 private:
  Item number_of(std::string_view text);

  Item number_of(std::int64_t integer) {
    const bool is_small = static_cast<std::uint64_t>(integer) < of_small_integers_.size();
    return is_small && of_small_integers_[integer] != no_item ? of_small_integers_[integer] : look_up(integer);
  }

  Item look_up(std::int64_t integer);
  Item intern(std::string_view bytes, bool is_text);

  Budget budget_;
  Reservation memory_;
  Interner interner_;
  bool is_text_ = true;
  std::vector<Item> of_small_integers_;
  std::vector<Item> of_entries_;  // It has the number of each entry in the current column's dictionary.
};

}  // namespace orefold
