#include "reduce/exact_sums.hpp"

#include <algorithm>

namespace orefold {

bool ExactSums::mean_row(Index key, std::span<double> mean) const {
  const Rounded weight = keys_[key].rounded(width_ - 1);
  if (weight.value == 0) return false;
  for (Index column = 0; column + 1 < width_; ++column) {
    mean[column] = keys_[key].has_no_digits(column) ? 0 : divide(keys_[key].rounded(column), weight);
  }
  return true;
}

void ExactSums::take_from(Context& context, ExactSums& other) {
  context.for_ranges(keys(), 300 + 30 * width_, [&](Index first, Index last) {
    for (Index key = first; key < last; ++key) keys_[key].take_from(other.keys_[key]);
  });
}

void ExactSums::assign(Context& context, const ExactSums& other) {
  context.for_ranges(keys(), 1000 + 30 * width_, [&](Index first, Index last) {
    std::copy(other.keys_.begin() + first, other.keys_.begin() + last, keys_.begin() + first);
  });
}

std::vector<std::int64_t> ExactSums::words_of(Index first, Index last) const {
  Index count = 0;
  for (Index key = first; key < last; ++key) count += keys_[key].word_count();
  std::vector<std::int64_t> words;
  words.reserve(count);
  for (Index key = first; key < last; ++key) keys_[key].append_to(words);
  return words;
}

void ExactSums::set_from(std::span<const std::int64_t> words, Index first, Index last) {
  for (Index key = first; key < last; ++key) words = keys_[key].read_from(words);
}

void ExactSums::add_from(std::span<const std::int64_t> words, Index first, Index last) {
  ExactVector received(width_);
  for (Index key = first; key < last; ++key) {
    words = received.read_from(words);
    keys_[key].take_from(received);
  }
}

void ExactSums::save(Archive& archive, const std::string& name) const {
  archive.put(name, words_of(0, keys()));
}

void ExactSums::load(const Archive& archive, const std::string& name) {
  set_from(archive.get<std::vector<std::int64_t>>(name), 0, keys());
}

}  // namespace orefold
