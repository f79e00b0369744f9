#pragma once

#include <algorithm>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "core/archive.hpp"
#include "core/context.hpp"
#include "orefold/error.hpp"

namespace orefold {

/// A group of 64-bit integers, each folded with `combine` from `identity`.
template <Index identity, auto combine>
class Integers {
 public:
  static constexpr Index untouched = identity;

  explicit Integers(Index size) : values_(size, identity) {}

  void add(Index position, Index value) { values_[position] = combine(values_[position], value); }
  Index operator[](Index position) const { return values_[position]; }
  const std::vector<Index>& values() const { return values_; }

  void merge(Context& /*context*/, std::span<Integers* const> others) {
    for (const Integers* other : others) {
      std::ranges::transform(values_, other->values_, values_.begin(), combine);
    }
  }

  void save(Archive& archive, const std::string& name) const { archive.put(name, values_); }

  void load(const Archive& archive, const std::string& name) {
    auto values = archive.get<std::vector<Index>>(name);
    if (values.size() != values_.size()) throw FormatError("The archive is damaged: a group has the wrong size.");
    values_ = std::move(values);
  }

 private:
  std::vector<Index> values_;
};

struct Lesser {
  Index operator()(Index first, Index second) const { return std::min(first, second); }
};

using Counts = Integers<0, std::plus<Index>{}>;
using Minima = Integers<std::numeric_limits<Index>::max(), Lesser{}>;

}  // namespace orefold
