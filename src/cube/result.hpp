#pragma once

#include "core/context.hpp"
#include "cube/dictionary.hpp"
#include "cube/sql/query.hpp"

namespace orefold::cube {

/// Holds one column of a result, nearly as Arrow lays it out. Until `copy_text`, it only refers to its text, which lies
/// in the cube's dictionaries or the query. So rows that are cut or refused never take that memory.
class ResultColumn {
 public:
  explicit ResultColumn(const Type& type);

  Index size() const { return std::ssize(valid); }
  Index bytes() const { return size() * bytes_per_row() + 8 * std::ssize(highs) + text_bytes_; }
  Index bytes_per_row() const { return type.kind == Kind::text ? 17 : 9; }

  void reserve(Index rows);
  void push_back(const Value& value);
  void append(const ResultColumn& other);
  Value operator[](Index row) const;

  /// Returns a column of these rows.
  ResultColumn take(std::span<const Index> rows) const;

  /// Fills `texts`. No row may be added afterwards.
  void copy_text();

  Type type;
  std::vector<std::uint8_t> valid;
  std::vector<Integer> lows;   ///< Each is a real's bits, a date's days, a timestamp's ticks or a number's low half.
  std::vector<Integer> highs;  ///< It is empty while every number fits in its low half.
  Texts texts;

 private:
  Integer unit_ = 1;  // This is the number of nanoseconds in a day or a tick.
  std::vector<std::string_view> views_;
  Index text_bytes_ = 0;
};

/// Holds some consecutive rows of a query's result.
struct ResultRows {
  ResultRows() = default;
  explicit ResultRows(const sql::Query& query);

  Index size() const { return columns.front().size(); }
  Index bytes() const;

  /// Appends a row, which has one value for each output.
  void push_back(std::span<const Value> row);

  std::vector<ResultColumn> columns;
  std::exception_ptr failure;  ///< This is why the next row could not be made. It counts only if that row is wanted.
};

/// Copies the columns' text, and makes them a result.
Result result_of(std::vector<std::string> names, std::vector<ResultColumn> columns);

/// Returns the positions of the rows in a query's order, in which ties keep theirs.
std::vector<Index> sorted_rows(Context& context, const ResultRows& rows, std::span<const sql::Query::Order> order);

/// Takes a query's rows, and applies DISTINCT, ORDER BY, OFFSET and LIMIT.
class ResultBuilder {
 public:
  /// It throws a LimitError as soon as the result is sure to have more than `max_bytes`.
  ResultBuilder(Context& context, const sql::Query& query, Index max_bytes);

  /// Returns whether later rows could be part of the result.
  bool wants_more() const { return !query_.order.empty() || rows_.size() < most_rows_; }

  /// Makes room for this many more rows, if all of them are likely to be kept.
  void expect(Index rows);

  void add(std::span<const ResultRows> parts);

  Result finish();

 private:
  void add_new(const ResultRows& more);
  void drop_unwanted();
  bool is_new(std::span<const Value> row);
  void require_within_limit(bool is_final) const;
  void reserve_memory();
  void for_columns(Index rows, const std::function<void(ResultColumn&, Index)>& work);

  /// Keeps the rows from `first` up to `most_rows_` in the query's order.
  void sort_and_cut(Index first);

  Context& context_;
  const sql::Query& query_;
  Index max_bytes_;
  Index offset_;  // This many rows are still to be skipped.
  Index most_rows_;
  bool may_repeat_;
  ResultRows rows_;
  Interner seen_;
  Reservation memory_;
};

}  // namespace orefold::cube
