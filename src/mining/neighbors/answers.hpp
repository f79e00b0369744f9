#pragma once

// What is made of each query's list. A query without a full list gets -1 for integers and NaN for the rest.

#include <cmath>

#include "kernels/keyed_row.hpp"
#include "orefold/matrix.hpp"
#include "orefold/metric.hpp"

namespace orefold::neighbors {

enum class Answer : std::uint8_t {
  neighbors,  ///< `k` distances, and as many row numbers.
  shares,     ///< Of the votes, for each of `width` classes.
  winner,     ///< The position of the class with the highest share. The first wins a tie.
  means,      ///< Of each of `width` targets.
};

struct Question {
  Answer answer = Answer::neighbors;
  Index k = 1;
  Metric metric = Metric::euclidean;
  bool skips_self = false;  ///< Whether query i is reference i, and not its own neighbour.
  bool weighs_by_distance = false;
  Index width = 0;
  const Label* classes = nullptr;   ///< One for each reference.
  const double* targets = nullptr;  ///< `width` for each reference.

  OREFOLD_SHARED Index list_length() const { return skips_self ? k + 1 : k; }

  /// For each query. A winner's doubles are only room to count in.
  OREFOLD_SHARED Index doubles() const { return answer == Answer::neighbors ? k : width; }
  Index integer_bytes() const {
    if (answer == Answer::winner) return sizeof(Label);
    return answer == Answer::neighbors ? k * Index{sizeof(Index)} : 0;
  }
};

/// The answers for consecutive queries. All pointers, the question's too, are to one device.
class Answering {
 public:
  Question question;
  const KeyedRow* lists;
  Index first_query;
  Index queries;
  double* doubles;
  void* integers;

  OREFOLD_SHARED Index items() const { return question.answer == Answer::neighbors ? queries * question.k : queries; }

  OREFOLD_SHARED void answer(Index item) const {
    if (question.answer == Answer::neighbors) return give_neighbor(item / question.k, item % question.k);
    double* out = doubles + item * question.width;
    if (!is_full(item)) return give_nothing(item, out);
    if (question.answer == Answer::means) return give_means(item, out);
    give_votes(item, out);
  }

 private:
  OREFOLD_SHARED bool is_full(Index query) const { return lists[(query + 1) * question.list_length() - 1].row >= 0; }

  OREFOLD_SHARED KeyedRow entry(Index query, Index rank) const {
    const KeyedRow* at = lists + query * question.list_length() + rank;
    return !question.skips_self || at[0] < KeyedRow{0, first_query + query} ? at[0] : at[1];
  }

  /// Between rows of length 1, half the squared distance is one less the cosine, without its cancellation.
  OREFOLD_SHARED double distance(double key) const { return question.metric == Metric::cosine ? key / 2 : sqrt(key); }

  /// Relative to the nearest neighbour's, so that none overflows. Beside an exact match, the rest weigh nothing.
  OREFOLD_SHARED double weight(Index query, const KeyedRow& neighbor) const {
    const double own = distance(neighbor.key);
    return question.weighs_by_distance && own > 0 ? distance(entry(query, 0).key) / own : 1;
  }

  OREFOLD_SHARED void give_neighbor(Index query, Index rank) const {
    const KeyedRow neighbor = is_full(query) ? entry(query, rank) : KeyedRow{NAN, -1};
    doubles[query * question.k + rank] = distance(neighbor.key);
    static_cast<Index*>(integers)[query * question.k + rank] = neighbor.row;
  }

  OREFOLD_SHARED void give_nothing(Index query, double* out) const {
    for (Index column = 0; column < question.width; ++column) out[column] = NAN;
    if (question.answer == Answer::winner) static_cast<Label*>(integers)[query] = -1;
  }

  /// Clears `out`, calls `add(row, weight)` for each neighbour in order, and divides by the total weight.
  template <class Add>
  OREFOLD_SHARED void average(Index query, double* out, const Add& add) const {
    for (Index column = 0; column < question.width; ++column) out[column] = 0;
    double total = 0;
    for (Index rank = 0; rank < question.k; ++rank) {
      const KeyedRow neighbor = entry(query, rank);
      const double share = weight(query, neighbor);
      add(neighbor.row, share);
      total += share;
    }
    for (Index column = 0; column < question.width; ++column) out[column] /= total;
  }

  OREFOLD_SHARED void give_means(Index query, double* out) const {
    average(query, out, [&](Index row, double share) {
      const double* targets = question.targets + row * question.width;
      for (Index column = 0; column < question.width; ++column) out[column] += share * targets[column];
    });
  }

  OREFOLD_SHARED void give_votes(Index query, double* out) const {
    average(query, out, [&](Index row, double share) { out[question.classes[row]] += share; });
    if (question.answer != Answer::winner) return;
    Label winner = 0;
    for (Label other = 1; other < question.width; ++other) winner = out[other] > out[winner] ? other : winner;
    static_cast<Label*>(integers)[query] = winner;
  }
};

/// Returns once the current GPU has given them.
void answer_on_gpu(const Answering& answering);

}  // namespace orefold::neighbors
