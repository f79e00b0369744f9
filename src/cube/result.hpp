#pragma once

#include "core/context.hpp"
#include "cube/dictionary.hpp"
#include "cube/sql/query.hpp"

namespace orefold::cube {

/// One column of a result, nearly as Arrow lays it out.
class ResultColumn {
 public:
  explicit ResultColumn(const Type& type);

  Index size() const { return std::ssize(valid); }
  Index bytes() const { return size() + 8 * std::ssize(lows) + 8 * std::ssize(highs) + texts.bytes(); }

  void push_back(const Value& value);
  Value operator[](Index row) const;

  /// Of two rows that are not NULL.
  int compare(Index one, Index other) const;

  Type type;
  std::vector<std::uint8_t> valid;
  std::vector<Integer> lows;   ///< A real's bits, a date's days, a timestamp's ticks, or the low half of a number.
  std::vector<Integer> highs;  ///< Empty while every number fits in its low half.
  Texts texts;

 private:
  Integer unit_ = 1;  // The nanoseconds in a day or a tick.
};

/// Takes a query's rows, and applies DISTINCT, ORDER BY, OFFSET and LIMIT.
class ResultBuilder {
 public:
  ResultBuilder(Context& context, const sql::Query& query);

  /// Whether later rows could be part of the result.
  bool wants_more() const { return !query_.order.empty() || rows_ < most_rows_; }

  /// One value for each output.
  void add(std::span<const Value> row);

  Result finish();

 private:
  bool is_new(std::span<const Value> row);
  bool precedes(Index one, Index other) const;

  /// Keeps the rows from `first` up to `most_rows_` in the query's order.
  void sort_and_cut(Index first);

  Context& context_;
  const sql::Query& query_;
  Index most_rows_;
  bool may_repeat_;
  std::vector<ResultColumn> columns_;
  Index rows_ = 0;
  Interner seen_;
  Reservation memory_;
};

}  // namespace orefold::cube
