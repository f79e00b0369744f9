#include "data/interner.hpp"

#include <algorithm>

namespace orefold {
namespace {

constexpr std::uint64_t number_mask = (std::uint64_t{1} << 40) - 1;

std::uint64_t hash_of_text(std::string_view text) {
  return std::hash<std::string_view>{}(text);
}

}  // namespace

Index Interner::number_of(std::string_view text) {
  if (2 * texts_.size() >= std::ssize(slots_)) grow();
  const std::uint64_t hash = hash_of_text(text);
  for (std::uint64_t position = hash;; ++position) {
    std::uint64_t& slot = slots_[position & (slots_.size() - 1)];
    if (slot == 0) {
      texts_.push_back(text);
      slot = (hash & ~number_mask) | texts_.size();
      return texts_.size() - 1;
    }
    const auto number = static_cast<Index>(slot & number_mask) - 1;
    if ((slot ^ hash) <= number_mask && texts_[number] == text) return number;
  }
}

void Interner::grow() {
  slots_.assign(std::max<std::size_t>(2 * slots_.size(), 64), 0);
  for (Index number = 0; number < texts_.size(); ++number) {
    const std::uint64_t hash = hash_of_text(texts_[number]);
    std::uint64_t position = hash;
    while (slots_[position & (slots_.size() - 1)] != 0) ++position;
    slots_[position & (slots_.size() - 1)] = (hash & ~number_mask) | (number + 1);
  }
}

}  // namespace orefold
