#include "data/interner.hpp"

#include <random>

namespace orefold {

Interner::Interner() : slots_(64) {
  static const std::uint64_t seed = [] {
    std::random_device device;
    return std::uint64_t{device()} << 32 | device() | 1;
  }();
  seed_ = seed;
}

Index Interner::add(std::string_view text, std::uint64_t hash) {
  // A small table is kept emptier, since a second probe costs a mispredicted branch and no cache miss.
  const Index slots_per_text = slots_.size() < (1 << 13) ? 8 : 2;
  if (slots_per_text * texts_.size() >= std::ssize(slots_)) {
    slots_.assign(2 * slots_.size(), 0);
    for (Index number = 0; number < texts_.size(); ++number) place(number, hash_of(texts_[number]));
  }
  texts_.push_back(text);
  place(texts_.size() - 1, hash);
  return texts_.size() - 1;
}

void Interner::place(Index number, std::uint64_t hash) {
  std::uint64_t position = hash;
  while (slots_[position & (slots_.size() - 1)] != 0) ++position;
  slots_[position & (slots_.size() - 1)] = (hash & ~number_mask) | (number + 1);
}

}  // namespace orefold
