#include "engine/dataset.hpp"

#include <numeric>

#include "orefold/error.hpp"

namespace orefold {
namespace {

/// Broadcasts the queries of rank `root`. The other ranks' `own` is ignored.
Queries broadcast_queries(Ranks& ranks, int root, const Matrix& own) {
  if (ranks.size() == 1) return {own};
  Archive archive;
  if (ranks.rank() == root) archive.put("queries", Queries{own});
  return Archive::parse(ranks.broadcast(root, archive.to_bytes())).get<Queries>("queries");
}

}  // namespace

void Dataset::encode(Encoding encoding) {
  if (schema_.layout != FeatureLayout::dense && !encoding.keeps_values()) {
    throw InputError("Only dense rows can be scaled, filled in or binned.");
  }
  if (!encoding.bins.empty() && std::ssize(encoding.bins.starts) != encoding.output_columns(schema_.columns) + 1) {
    throw InputError("The bin edges do not fit the data's columns.");
  }
  encoding_ = std::move(encoding);
  encoding_changed();
}

void Dataset::for_each_query_batch(const Matrix& own, Index longest_batch, const std::string& stage,
                                   const std::function<void(const Queries&, std::optional<Index>)>& visit) {
  Ranks& ranks = context_.ranks();
  const std::vector<Index> counts = ranks.all_gather(own.rows);
  const Index batch_size = ranks.least(longest_batch);
  const Index batches = divide_up(std::reduce(counts.begin(), counts.end()), batch_size);
  context_.begin_stage(stage, static_cast<int>(std::min<Index>(batches, INT32_MAX)));
  for (int root = 0; root < ranks.size(); ++root) {
    const bool is_own = root == ranks.rank();
    for (Index first = 0; first < counts[root]; first += batch_size) {
      const Matrix rows = slice(own, first, is_own ? std::min(batch_size, own.rows - first) : 0);
      visit(broadcast_queries(ranks, root, rows), is_own ? std::optional(first) : std::nullopt);
    }
  }
}

}  // namespace orefold
