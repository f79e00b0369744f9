#pragma once

#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "reduce/exact_sums.hpp"
#include "reduce/integers.hpp"
#include "reduce/top_rows.hpp"

namespace orefold {

/// What a pass folds its rows into: groups of elements, at most one of each kind.
/// No group's result depends on the order of updates or merges. Threads share one by replication.
class Reduction {
 public:
  template <class... Groups>
  static Reduction of(Groups... groups) {
    Reduction reduction;
    (reduction.groups_.emplace_back(std::move(groups)), ...);
    return reduction;
  }

  template <class Group>
  Group& get() {
    auto group = groups_.begin();
    while (group + 1 != groups_.end() && !std::holds_alternative<Group>(*group)) ++group;
    return std::get<Group>(*group);
  }

  /// Empties the others, which come from the same pass, into this one.
  void merge(Context& context, std::span<Reduction* const> others);

  Bytes to_bytes() const;
  /// Fills a fresh reduction of the pass that `bytes` came from.
  void load(std::span<const std::byte> bytes);

 private:
  std::vector<std::variant<ExactSums, Counts, Minima, TopRows>> groups_;
};

}  // namespace orefold
