#pragma once

#include <cmath>
#include <span>
#include <vector>

#include "core/scalar.hpp"

namespace orefold {

/// A view of BinEdges on one device.
struct BinEdgesView {
  const double* edges;
  const Index* starts;
  const std::uint16_t* category_bins;
  const Index* category_starts;

  OREFOLD_SHARED Index bin_of(Index feature, double value) const {
    const double* own = edges + starts[feature];
    Index count = starts[feature + 1] - starts[feature];
    if (is_missing(value)) return count + 1;
    if (const Index codes = category_bins != nullptr ? category_starts[feature + 1] - category_starts[feature] : 0) {
      const bool is_code = value >= 0 && value < static_cast<double>(codes) && value == floor(value);
      return is_code ? category_bins[category_starts[feature] + static_cast<Index>(value)] : count + 1;
    }
    Index below = 0;
    for (; count > 1; count -= count / 2) below += own[below + count / 2 - 1] < value ? count / 2 : 0;
    return below + (count == 1 && own[below] < value ? 1 : 0);
  }
};

/// The edges by which each feature's values fall into bins. A value's bin is the number of edges below it, so n edges
/// give the bins 0 to n. A missing value has the bin n + 1.
struct BinEdges {
  static constexpr Index max_edges = (Index{1} << 16) - 2;

  std::vector<double> edges{};
  std::vector<Index> starts{};  ///< Feature f has the edges from starts[f] up to starts[f + 1].
  Scalar type = Scalar::uint8;  ///< This is the smaller of uint8 and uint16 that holds every bin.

  /// A categorical feature f has its codes' bins from category_starts[f] on, and its edges only count its bins. Any
  /// other value of it is missing. Both lists may be empty.
  std::vector<std::uint16_t> category_bins{};
  std::vector<Index> category_starts{};

  /// Takes each feature's edges. Throws an InputError unless they ascend, and there are at most `max_edges`.
  static BinEdges of(std::span<const std::vector<double>> features);

  bool empty() const { return starts.empty(); }

  std::span<const double> of_feature(Index feature) const {
    return std::span(edges).first(starts[feature + 1]).subspan(starts[feature]);
  }

  /// Returns a view for one device. `place(list)` gives a list's address there, or null if it is empty.
  BinEdgesView view(auto&& place) const {
    return {place(edges), place(starts), place(category_bins), place(category_starts)};
  }

  static void fields(auto& self, auto&& visit) {
    visit("edges", self.edges);
    visit("starts", self.starts);
    visit("type", self.type);
    visit("category_bins", self.category_bins);
    visit("category_starts", self.category_starts);
  }
};

/// Calls `visit(T{})` with the C++ type of a bin's number.
template <class Visitor>
decltype(auto) visit_bin(Scalar type, Visitor&& visit) {
  if (type == Scalar::uint8) return visit(std::uint8_t{});
  return visit(std::uint16_t{});
}

}  // namespace orefold
