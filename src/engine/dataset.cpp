#include "engine/dataset.hpp"

#include <numeric>

#include "orefold/error.hpp"

namespace orefold {
namespace {

/// Broadcasts the queries of rank `root`. The other ranks' `own` is ignored.
Queries broadcast_queries(Ranks& ranks, int root, const Queries& own) {
  if (ranks.size() == 1) return own;
  Archive archive;
  if (ranks.rank() == root) archive.put("queries", own);
  return Archive::parse(ranks.broadcast(root, archive.to_bytes())).get<Queries>("queries");
}

}  // namespace

void GatheredRows::append(const GatheredRows& others) {
  rows.append(others.rows.values);
  weights.insert(weights.end(), others.weights.begin(), others.weights.end());
  for (Index row = 0; row < others.sparse.count(); ++row) sparse.append(others.sparse[row]);
}

void Dataset::encode(Encoding encoding) {
  const bool changes_zeros = !encoding.mean.empty() || !encoding.sources.empty() || !encoding.bins.empty();
  if (schema_.layout != FeatureLayout::dense && (changes_zeros || !encoding.fill.empty() || encoding.drops)) {
    throw InputError(
        "Sparse rows cannot be standardised or given categories, as that would make them dense. Use a model that was "
        "fitted without those options.");
  }
  if (!encoding.bins.empty() && std::ssize(encoding.bins.starts) != encoding.output_columns(schema_.columns) + 1) {
    throw InputError("The bin edges do not fit the data's columns.");
  }
  encoding_ = std::move(encoding);
  encoding_changed();
}

void Dataset::for_each_query_batch(const Queries& own, Index longest_batch, const std::string& stage,
                                   const std::function<void(const Queries&, std::optional<Index>)>& visit) {
  Ranks& ranks = context_.ranks();
  const std::vector<Index> counts = ranks.all_gather(own.rows.rows);
  const Index batch_size = ranks.least(longest_batch);
  const Index batches = divide_up(std::reduce(counts.begin(), counts.end()), batch_size);
  context_.begin_stage(stage, static_cast<int>(std::min<Index>(batches, INT32_MAX)));
  for (int root = 0; root < ranks.size(); ++root) {
    const bool is_own = root == ranks.rank();
    for (Index first = 0; first < counts[root]; first += batch_size) {
      const Queries rows = is_own ? own.slice(first, std::min(batch_size, own.rows.rows - first)) : Queries{};
      visit(broadcast_queries(ranks, root, rows), is_own ? std::optional(first) : std::nullopt);
    }
  }
}

}  // namespace orefold
