#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/shared.hpp"
#include "core/unaligned.hpp"

namespace orefold {

/// A list of strings, stored end to end.
struct Texts {
  std::string letters;
  std::vector<Index> ends;

  Index size() const { return std::ssize(ends); }
  Index bytes() const { return std::ssize(letters) + 8 * size(); }

  std::string_view operator[](Index number) const {
    const Index start = number > 0 ? ends[number - 1] : 0;
    return {letters.data() + start, static_cast<std::size_t>(ends[number] - start)};
  }

  void push_back(std::string_view text) { ends.push_back(std::ssize(letters += text)); }
};

/// A hash table that numbers distinct strings in the order of their arrival.
class Interner {
 public:
  Interner();

  /// Returns the text's number, or -1 if it has none yet.
  Index find(std::string_view text) const { return find(text, hash_of(text)); }

  Index number_of(std::string_view text) {
    const std::uint64_t hash = hash_of(text);
    const Index number = find(text, hash);
    return number >= 0 ? number : add(text, hash);
  }

  const Texts& texts() const { return texts_; }
  Index bytes() const {
    return static_cast<Index>(texts_.letters.capacity() + 8 * (texts_.ends.capacity() + slots_.size()));
  }

 private:
  static constexpr std::uint64_t number_mask = (std::uint64_t{1} << 40) - 1;

  static std::uint64_t word_at(const char* letters) { return value_at<std::uint64_t>(letters, 0); }

  /// Returns a word that has every byte of a text of up to eight, from reads that may overlap.
  static std::uint64_t short_word(std::string_view text) {
    const char* letters = std::to_address(text.begin());
    const std::size_t size = text.size();
    const auto byte = [letters](std::size_t at) { return std::uint64_t{static_cast<std::uint8_t>(letters[at])}; };
    if (size < 4) return size > 0 ? byte(0) | byte(size / 2) << 8 | byte(size - 1) << 16 : 0;
    return value_at<std::uint32_t>(letters, 0) | std::uint64_t{value_at<std::uint32_t>(letters + size - 4, 0)} << 32;
  }

  /// Most texts are short, for which a call of memcmp or std::hash would take longer than the work.
  static bool are_equal(std::string_view one, std::string_view other) {
    const std::size_t size = one.size();
    if (size != other.size()) return false;
    if (size <= 8) return short_word(one) == short_word(other);
    std::uint64_t differences = word_at(one.data() + size - 8) ^ word_at(other.data() + size - 8);
    for (std::size_t at = 0; at + 8 < size; at += 8)
      differences |= word_at(one.data() + at) ^ word_at(other.data() + at);
    return differences == 0;
  }

  /// Multiplies and folds, a word at a time.
  std::uint64_t hash_of(std::string_view text) const {
    const auto mixed = [](std::uint64_t word) {
      __extension__ const auto product = static_cast<unsigned __int128>(word) * 0x9E37'79B9'7F4A'7C15U;
      return static_cast<std::uint64_t>(product >> 64) ^ static_cast<std::uint64_t>(product);
    };
    const std::size_t size = text.size();
    std::uint64_t hash = seed_ * (2 * size + 1);
    for (std::size_t at = 0; at + 8 < size; at += 8) hash = mixed(hash ^ word_at(text.data() + at));
    return mixed(mixed(hash ^ (size <= 8 ? short_word(text) : word_at(text.data() + size - 8))));
  }

  Index find(std::string_view text, std::uint64_t hash) const {
    for (std::uint64_t position = hash;; ++position) {
      const std::uint64_t slot = slots_[position & (slots_.size() - 1)];
      const auto number = static_cast<Index>(slot & number_mask) - 1;
      if (slot == 0 || ((slot ^ hash) <= number_mask && are_equal(texts_[number], text))) return number;
    }
  }

  Index add(std::string_view text, std::uint64_t hash);
  void place(Index number, std::uint64_t hash);

  std::uint64_t seed_;  // It differs between processes, so that no log can be written to make texts collide.
  Texts texts_;
  std::vector<std::uint64_t> slots_;  // Each slot holds the top bits of a hash, above a number plus one.
};

}  // namespace orefold
