#pragma once

#include <utility>

#include "core/message.hpp"
#include "data/arrow_batch.hpp"
#include "orefold/error.hpp"

namespace orefold {

/// Reads an Arrow array of integers or text, with or without a dictionary. Items and transaction IDs have these types.
class KeyColumn {
 public:
  /// `what` names the values, for messages. Throws an InputError for any other type.
  KeyColumn(const ArrowSchema& schema, const ArrowArray& array, const char* what);

  Index size() const { return array_.length; }
  bool is_text() const { return format_.type == ArrowType::text; }

  /// Returns the dictionary that the values index, or null if there is none.
  const KeyColumn* dictionary() const { return dictionary_.get(); }

  /// Calls `use(position, value)` for each value that is not null, with an int64_t or a string_view.
  template <class Use>
  void for_each(Index first, Index last, const Use& use) const {
    if (!dictionary_) return for_each_stored(first, last, use);
    for_each_entry(first, last, [&](Index position, Index entry) {
      dictionary_->for_each_stored(entry, entry + 1, [&](Index /*entry*/, auto value) { use(position, value); });
    });
  }

  /// Calls `use(position, entry)` for each index into the dictionary that is not null.
  template <class Use>
  void for_each_entry(Index first, Index last, const Use& use) const {
    for_each_integer(first, last, [&](Index position, Index entry) {
      if (entry < 0 || entry >= dictionary_->size()) {
        throw InputError(message("The ", what_, " have an index outside their dictionary."));
      }
      use(position, entry);
    });
  }

 private:
  template <class Use>
  void for_each_valid(Index first, Index last, const Use& use) const {
    const std::uint8_t* validity = validity_of(array_);
    for (Index position = first; position < last; ++position) {
      if (is_valid_at(validity, array_.offset + position)) use(position, array_.offset + position);
    }
  }

  template <class Use>
  void for_each_integer(Index first, Index last, const Use& use) const {
    visit_scalar(format_.stored_scalar(), [&]<class T>(T) {
      if constexpr (std::is_integral_v<T>) {
        for_each_valid(first, last, [&, numbers = array_.buffers[1]](Index position, Index stored) {
          const T number = value_at<T>(numbers, stored);
          if (!std::in_range<std::int64_t>(number)) reject_huge();
          use(position, static_cast<std::int64_t>(number));  // NOLINT(bugprone-signed-char-misuse)
        });
      }
    });
  }

  template <class Use>
  void for_each_stored(Index first, Index last, const Use& use) const {
    if (format_.layout == ArrowLayout::none) return;
    if (format_.layout == ArrowLayout::numbers) return for_each_integer(first, last, use);
    for_each_valid(first, last,
                   [&](Index position, Index stored) { use(position, text_at(array_, format_.layout, stored)); });
  }

  [[noreturn]] void reject_huge() const;

  const ArrowArray& array_;
  const char* what_;
  ArrowFormat format_;
  std::unique_ptr<const KeyColumn> dictionary_;
};

/// Returns the bytes that stand for a value in an Interner.
inline std::string_view bytes_of(const std::int64_t& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

inline std::string_view bytes_of(std::string_view value) {
  return value;
}

}  // namespace orefold
