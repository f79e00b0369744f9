#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/shared.hpp"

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
  Index number_of(std::string_view text);

  const Texts& texts() const { return texts_; }
  Index bytes() const {
    return static_cast<Index>(texts_.letters.capacity() + 8 * (texts_.ends.capacity() + slots_.size()));
  }

 private:
  void grow();

  Texts texts_;
  std::vector<std::uint64_t> slots_;  // Each slot holds the top bits of a hash, above a number plus one.
};

}  // namespace orefold
