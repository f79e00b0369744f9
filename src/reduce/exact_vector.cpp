#include "reduce/exact_vector.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "orefold/detail/long_integer.hpp"
#include "orefold/error.hpp"

namespace orefold {
namespace {

using rounding::Wide;

constexpr int usual_limbs = 3;

}  // namespace

ExactVector::ExactVector(Index size) : size_(size), width_(round_up(size, limb_lanes)) {}

Index ExactVector::usual_heap_bytes(Index size) {
  constexpr Index allocator_overhead = 64;
  return allocator_overhead + usual_limbs * round_up(size, limb_lanes) * Index{sizeof(std::int64_t)};
}

void ExactVector::cover(int first, int last) {
  if (count_ == 0) lowest_ = first;
  const int below = std::max(lowest_ - first, 0);
  count_ = std::max(count_, last + 1 - lowest_) + below;
  lowest_ -= below;
  limbs_.reserve(std::max(count_, usual_limbs) * width_);
  limbs_.insert(limbs_.begin(), below * width_, 0);
  limbs_.resize(count_ * width_);
}

void ExactVector::add_digit(Index position, int level, std::int64_t digit) {
  if (digit == 0) return;
  if (level < lowest_ || level >= lowest_ + count_) cover(level, level);
  limb(level, position) += digit;
}

void ExactVector::propagate_carries() {
  for (int level = lowest_; level < lowest_ + count_; ++level) {
    for (Index position = 0; position < width_; ++position) {
      const std::int64_t units = limb(level, position);
      limb(level, position) = low_digit(units);
      add_digit(position, level + 1, carry_of(units));
    }
  }
  additions_ = 1;
}

void ExactVector::add_units(Index position, int level, std::int64_t units) {
  // A carry is unpredictable, so this takes no branch on it.
  const int above = level + (carry_of(units) != 0 ? 1 : 0);
  if (level >= lowest_ && above < lowest_ + count_) {
    limb(level, position) += low_digit(units);
    limb(above, position) += carry_of(units);
  } else {
    add_digit(position, level, low_digit(units));
    add_digit(position, level + 1, carry_of(units));
  }
  count_additions(1);
}

void ExactVector::add(Index position, double term) {
  split_term(term, [&](int limb, std::int64_t units) { add_units(position, limb, units); });
}

void ExactVector::add_weighted(Index position, double value, double weight) {
  add(position, weight * value);
  if (weight != 1) add(position, product_error(weight, value));
}

template <class T>
void ExactVector::add_rows(const CpuKernels& kernels, ExactVector* vectors, std::span<const RowUpdate<T>> updates) {
  // Finding the limbs of a run of rows first lets all their cache misses overlap.
  constexpr Index run = 32;
  std::array<RowAddition<T>, run> rows;  // NOLINT(*-member-init): filled up to `count`.
  std::vector<double> scratch;
  while (!updates.empty()) {
    Index count = 0;
    for (const auto& [key, values, weight] : updates.first(std::min<std::size_t>(run, updates.size()))) {
      ExactVector& sums = vectors[key];
      if (std::abs(weight) != 1 || sums.count_ == 0 || sums.additions_ >= max_additions) break;
      ++sums.additions_;
      __builtin_prefetch(sums.limbs_.data());
      rows[count++] = {sums.view(), values, weight, weight};
    }
    const Index added = count > 0 ? kernels.rows<T>().add_rows(rows.data(), count) : 0;
    updates = updates.subspan(added);
    if (added == run || updates.empty()) continue;
    vectors[updates[0].key].add_weighted_row(kernels, updates[0].values, updates[0].weight, scratch);
    updates = updates.subspan(1);
  }
}

template void ExactVector::add_rows(const CpuKernels&, ExactVector*, std::span<const RowUpdate<float>>);
template void ExactVector::add_rows(const CpuKernels&, ExactVector*, std::span<const RowUpdate<double>>);

void ExactVector::add_scattered(const std::int32_t* positions, std::span<const double> values, double weight) {
  for (int level = lowest_; level < lowest_ + count_; ++level) {
    for (const Index position : std::span(positions, values.size())) __builtin_prefetch(&limb(level, position));
  }
  for (const double value : values) {
    const Index position = *positions++;
    // A count is nearly always one digit of the lowest limb.
    const double units = rounding::times_power_of_two(value, -(lowest_ * limb_bits + lowest_exponent));
    const auto digit = static_cast<std::int64_t>(units >= 1 && units < 0x1p31 ? units : 0);
    if (weight == 1 && count_ > 0 && digit > 0 && static_cast<double>(digit) == units) {
      limb(lowest_, position) += digit;
      count_additions(1);
    } else {
      add_weighted(position, value, weight);
    }
  }
}

void ExactVector::add_digits(Index position, std::span<const std::int64_t> digits, int exponent) {
  int bit = exponent - lowest_exponent;
  for (const std::int64_t digit : digits) {
    Wide units = Wide{digit} << (bit % limb_bits);
    for (int limb = bit / limb_bits; units != 0; ++limb) {
      const std::int64_t low = low_digit(static_cast<std::int64_t>(units));
      add_units(position, limb, low);
      units = (units - low) >> limb_bits;
    }
    bit += detail::digit_bits;
  }
}

void ExactVector::take_from(ExactVector& other) {
  if (other.additions_ == 0 || other.count_ == 0) return;
  constexpr Index most_copied = Index{1} << 16;
  if (count_ == 0 && size_ > most_copied) return std::swap(*this, other);  // A copy would touch as many fresh pages.
  if (count_ == 0 || other.lowest_ < lowest_ || other.lowest_ + other.count_ > lowest_ + count_) {
    cover(other.lowest_, other.lowest_ + other.count_ - 1);
  }
  std::int64_t* target = &limb(other.lowest_, 0);
  for (std::int64_t& units : other.limbs_) *target++ += std::exchange(units, 0);
  count_additions(std::exchange(other.additions_, 0));
}

Rounded ExactVector::rounded(Index position) const {
  const auto units_at = [&](int level) { return limbs_[level * width_ + position]; };
  if (count_ > usual_limbs) return rounded_sum(lowest_, count_, units_at);
  // Most sums are one integer of at most 94 bits, whose rounding needs no search among its digits.
  Wide sum = 0;
  for (int level = count_ - 1; level >= 0; --level) sum = (sum << limb_bits) + units_at(level);
  const int exponent = lowest_ * limb_bits + lowest_exponent;
  const Wide magnitude = sum < 0 ? -sum : sum;
  if (magnitude >> 53 == 0) {
    return {rounding::times_power_of_two(static_cast<double>(static_cast<std::int64_t>(sum)), exponent), 0};
  }
  if (magnitude >> 94 != 0) return rounded_sum(lowest_, count_, units_at);
  const int shift = magnitude >> 64 == 0 ? 60 : 32;
  const auto [value, remainder] = rounding::nearest_double(sum << shift);
  return {rounding::times_power_of_two(value, exponent - shift),
          rounding::times_power_of_two(remainder, exponent - shift)};
}

Rounded ExactVector::rounded_total(Index first, Index last, Index step) const {
  ExactVector total(1);
  for (int level = 0; level < count_; ++level) {
    for (Index position = first; position < last; position += step) {
      total.add_units(0, lowest_ + level, limbs_[level * width_ + position]);
    }
  }
  return total.rounded(0);
}

bool ExactVector::is_zero(Index position) const {
  std::int64_t carry = 0;
  for (int level = 0; level < count_; ++level) {
    const std::int64_t units = carry + limbs_[level * width_ + position];
    if (low_digit(units) != 0) return false;
    carry = carry_of(units);
  }
  return carry == 0;
}

void ExactVector::append_to(std::vector<std::int64_t>& words) const {
  words.insert(words.end(), {lowest_, count_, additions_});
  words.insert(words.end(), limbs_.begin(), limbs_.end());
}

std::span<const std::int64_t> ExactVector::read_from(std::span<const std::int64_t> words) {
  const auto within = [](Index value, Index most) { return value >= 0 && value <= most; };
  if (words.size() < header_words || !within(words[0], limb_count) || !within(words[1], limb_count - words[0]) ||
      !within(words[2], max_additions) || words[1] * width_ > std::ssize(words) - header_words) {
    throw FormatError("The archive is damaged: an exact sum has an impossible size.");
  }
  lowest_ = static_cast<int>(words[0]);
  count_ = static_cast<int>(words[1]);
  additions_ = words[2];
  const auto limbs = words.subspan(header_words, count_ * width_);
  limbs_.assign(limbs.begin(), limbs.end());
  return words.subspan(header_words + limbs.size());
}

}  // namespace orefold
