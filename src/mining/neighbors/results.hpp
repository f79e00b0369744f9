#pragma once

// This file turns each query's list of neighbours into its result. A query without a full list gets -1 for integers and
// NaN for the rest.

#include <cmath>

#include "kernels/keyed_row.hpp"
#include "kernels/measure.hpp"
#include "orefold/matrix.hpp"

namespace orefold::neighbors {

enum class ResultKind : std::uint8_t {
  neighbors,  ///< Gives `k` distances, and as many row numbers.
  shares,     ///< Gives the share of the votes for each of `width` classes.
  winner,     ///< Gives the position of the class with the highest share. The first wins a tie.
  means,      ///< Gives the mean of each of `width` targets.
};

/// Says which result to compute from each query's neighbours, and how.
struct ResultSpec {
  ResultKind kind = ResultKind::neighbors;
  Index k = 1;
  Measure measure{};
  bool skips_self = false;  ///< If set, query i is reference i, and is not its own neighbour.
  bool weighs_by_distance = false;
  Index width = 0;
  const Label* classes = nullptr;   ///< Has one for each reference.
  const double* targets = nullptr;  ///< Has `width` for each reference.

  OREFOLD_SHARED Index list_length() const { return skips_self ? k + 1 : k; }

  /// Returns the number of doubles for each query. A winner's doubles are only scratch space for counting votes.
  OREFOLD_SHARED Index doubles() const { return kind == ResultKind::neighbors ? k : width; }
  Index integer_bytes() const {
    if (kind == ResultKind::winner) return sizeof(Label);
    return kind == ResultKind::neighbors ? k * Index{sizeof(Index)} : 0;
  }
};

/// Computes the results of consecutive queries from their lists. All pointers, the spec's too, are to one device.
class ResultBatch {
 public:
  ResultSpec spec;
  const KeyedRow* lists;
  Index first_query;
  Index queries;
  double* doubles;
  void* integers;

  OREFOLD_SHARED Index items() const { return spec.kind == ResultKind::neighbors ? queries * spec.k : queries; }

  OREFOLD_SHARED void write_item(Index item) const {
    if (spec.kind == ResultKind::neighbors) return write_neighbor(item / spec.k, item % spec.k);
    double* out = doubles + item * spec.width;
    if (!is_full(item)) return write_missing(item, out);
    if (spec.kind == ResultKind::means) return write_means(item, out);
    write_votes(item, out);
  }

 private:
  OREFOLD_SHARED bool is_full(Index query) const { return lists[(query + 1) * spec.list_length() - 1].row >= 0; }

  OREFOLD_SHARED KeyedRow entry(Index query, Index rank) const {
    const KeyedRow* at = lists + query * spec.list_length() + rank;
    if (!spec.skips_self) return at[0];
    if (spec.measure.is_zero_for_equal_rows()) return at[0] < KeyedRow{0, first_query + query} ? at[0] : at[1];
    for (Index back = 0; back <= rank; ++back) {  // The row itself may come anywhere in its list.
      if (at[-back].row == first_query + query) return at[1];
    }
    return at[0];
  }

  OREFOLD_SHARED double distance(double key) const { return spec.measure.distance(key); }

  /// Returns a weight relative to the nearest neighbour's, so that none overflows. Beside an exact match, the rest
  /// weigh nothing.
  OREFOLD_SHARED double weight(Index query, const KeyedRow& neighbor) const {
    const double own = distance(neighbor.key);
    return spec.weighs_by_distance && own > 0 ? distance(entry(query, 0).key) / own : 1;
  }

  OREFOLD_SHARED void write_neighbor(Index query, Index rank) const {
    const KeyedRow neighbor = is_full(query) ? entry(query, rank) : KeyedRow{NAN, -1};
    doubles[query * spec.k + rank] = distance(neighbor.key);
    static_cast<Index*>(integers)[query * spec.k + rank] = neighbor.row;
  }

  OREFOLD_SHARED void write_missing(Index query, double* out) const {
    for (Index column = 0; column < spec.width; ++column) out[column] = NAN;
    if (spec.kind == ResultKind::winner) static_cast<Label*>(integers)[query] = -1;
  }

  /// Clears `out`, calls `add(row, weight)` for each neighbour in order, and divides by the total weight.
  template <class Add>
  OREFOLD_SHARED void average(Index query, double* out, const Add& add) const {
    for (Index column = 0; column < spec.width; ++column) out[column] = 0;
    double total = 0;
    for (Index rank = 0; rank < spec.k; ++rank) {
      const KeyedRow neighbor = entry(query, rank);
      const double share = weight(query, neighbor);
      add(neighbor.row, share);
      total += share;
    }
    for (Index column = 0; column < spec.width; ++column) out[column] /= total;
  }

  OREFOLD_SHARED void write_means(Index query, double* out) const {
    average(query, out, [&](Index row, double share) {
      const double* targets = spec.targets + row * spec.width;
      for (Index column = 0; column < spec.width; ++column) out[column] += share * targets[column];
    });
  }

  OREFOLD_SHARED void write_votes(Index query, double* out) const {
    average(query, out, [&](Index row, double share) { out[spec.classes[row]] += share; });
    if (spec.kind != ResultKind::winner) return;
    Label winner = 0;
    for (Label other = 1; other < spec.width; ++other) winner = out[other] > out[winner] ? other : winner;
    static_cast<Label*>(integers)[query] = winner;
  }
};

/// Writes the batch's results on the current GPU, and waits for it.
void write_results_on_gpu(const ResultBatch& batch);

}  // namespace orefold::neighbors
