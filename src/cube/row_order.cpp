// Sorts a result's rows on all threads. Each row's keys become bit fields of one record, for the engine's radix sort.

#include <numeric>

#include "cube/cancellation.hpp"
#include "cube/result.hpp"
#include "kernels/keyed/vectors.hpp"

namespace orefold::cube {
namespace {

/// Holds integers that sort as one part of a key does, and where they lie in a record.
struct SortField {
  keyed::Values values;
  bool is_descending;
  keyed::IntegerRange range{};
  int position = 0;
};

/// Gives each text the number of rows with a lesser one. This serves computed text, as a key sorts by its code.
std::vector<Integer> ranks_of_text(Context& context, const ResultColumn& column) {
  std::vector<std::pair<std::string_view, Index>> sorted(column.size());
  for (Index row = 0; row < column.size(); ++row) sorted[row] = {column.valid[row] != 0 ? column[row].text : "", row};
  sql::WorkCounter work = polling_counter(context);
  std::ranges::sort(sorted, [&](const auto& one, const auto& other) {
    work.add(1 + one.first.size());
    return one.first < other.first;
  });
  std::vector<Integer> ranks(column.size());
  for (Index rank = 1; rank < column.size(); ++rank)
    ranks[sorted[rank].second] = sorted[rank].first == sorted[rank - 1].first ? ranks[sorted[rank - 1].second] : rank;
  return ranks;
}

/// Lists the fields, of which the most significant comes first. `ranks` keeps the memory of those for text.
std::vector<SortField> fields_of(Context& context, const ResultRows& rows, std::span<const sql::Query::Order> order,
                                 std::vector<std::vector<Integer>>& ranks) {
  using keyed::Column;
  std::vector<SortField> fields;
  for (const auto& [output, is_descending, nulls_first] : order) {
    const ResultColumn& column = rows.columns[output];
    fields.push_back({{Column::of(column.valid.data())}, !nulls_first});
    const bool is_text = column.type.kind == Kind::text;
    Column lows = Column::of(is_text ? ranks.emplace_back(ranks_of_text(context, column)).data() : column.lows.data());
    if (column.type.kind == Kind::real) lows.type = Scalar::float64;
    if (!column.highs.empty()) {
      fields.push_back({{Column::of(column.highs.data())}, is_descending});
      lows.type = Scalar::uint64;
    }
    fields.push_back({{lows}, is_descending});
  }
  return fields;
}

void put_bits(Word* record, int position, Word bits) {
  record[position / 64] |= bits << position % 64;
  if (position % 64 > 0 && bits >> (64 - position % 64) != 0) record[position / 64 + 1] |= bits >> (64 - position % 64);
}

}  // namespace

std::vector<Index> sorted_rows(Context& context, const ResultRows& rows, std::span<const sql::Query::Order> order) {
  const Index count = rows.size();
  std::vector<Index> positions(count);
  std::iota(positions.begin(), positions.end(), 0);
  if (order.empty() || count < 2) return positions;
  const std::unique_ptr<keyed::Vectors> vectors = keyed::cpu_vectors(context);
  std::vector<std::vector<Integer>> ranks;
  std::vector<SortField> fields = fields_of(context, rows, order, ranks);
  int key_bits = 0;
  for (auto field = fields.rbegin(); field != fields.rend(); ++field) {
    field->range = vectors->ranges({&field->values, 1}, count).front();
    field->position = std::exchange(key_bits, key_bits + field->range.bits());
  }
  std::erase_if(fields, [](const SortField& field) { return field.range.bits() == 0; });

  const auto width = static_cast<int>(divide_up(key_bits + code_bits(count), 64));
  const Buffer memory = context.budget(host).allocate(16 * (count * width + 1), "sorting a result (LIMIT shortens it)");
  keyed::Records records{memory.data<Word>(), width};
  keyed::Records spare{records[count] + 1, width};
  context.for_ranges(count, 32 * (1 + std::ssize(fields)), [&](Index first, Index last) {
    std::fill(records[first], records[last], 0);
    for (const auto& [values, is_descending, range, position] : fields) {
      for (Index row = first; row < last; ++row) {
        const Word above_least = static_cast<Word>(values.column[row]) - range.least;
        put_bits(records[row], position, is_descending ? range.spread() - above_least : above_least);
      }
    }
    for (Index row = first; row < last; ++row) put_bits(records[row], key_bits, row);
  });
  vectors->sort(records, spare, count, key_bits);
  vectors->load({records.field(key_bits, code_bits(count))}, count, positions.data());
  return positions;
}

}  // namespace orefold::cube
