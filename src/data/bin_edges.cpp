#include "data/bin_edges.hpp"

#include <algorithm>

#include "core/message.hpp"
#include "orefold/error.hpp"

namespace orefold {

BinEdges BinEdges::of(std::span<const std::vector<double>> features) {
  BinEdges bins{.starts = {0}};
  for (const std::vector<double>& edges : features) {
    if (std::ssize(edges) > max_edges) {
      throw InputError(message("A column can have ", max_edges, " bin edges at most, not ", edges.size(), "."));
    }
    if (std::ranges::any_of(edges, is_missing<double>) ||
        std::ranges::adjacent_find(edges, std::greater_equal{}) != edges.end()) {
      throw InputError("A column's bin edges must ascend.");
    }
    if (std::ssize(edges) + 1 > UINT8_MAX) bins.type = Scalar::uint16;
    bins.edges.insert(bins.edges.end(), edges.begin(), edges.end());
    bins.starts.push_back(std::ssize(bins.edges));
  }
  return bins;
}

}  // namespace orefold
