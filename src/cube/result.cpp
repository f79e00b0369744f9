#include "cube/result.hpp"

#include <algorithm>
#include <numeric>

#include "core/message.hpp"
#include "cube/calendar.hpp"
#include "cube/cancellation.hpp"
#include "engine/keyed/workspace.hpp"
#include "orefold/error.hpp"

namespace orefold::cube {
namespace {

constexpr Index least_rows_to_cut = 2048;

}  // namespace

ResultColumn::ResultColumn(const Type& type) : type(type) {
  if (type.kind == Kind::date) unit_ = seconds_per_day * nanoseconds_per_second;
  if (type.kind == Kind::timestamp) unit_ = static_cast<Integer>(power_of_ten(9 - type.scale));
}

void ResultColumn::push_back(const Value& value) {
  valid.push_back(value.is_null ? 0 : 1);
  if (type.kind == Kind::text) {
    text_bytes_ += std::ssize(views_.emplace_back(value.is_null ? "" : value.text));
    return;
  }
  if (type.kind == Kind::real) return lows.push_back(value.is_null ? 0 : bits_as<Integer>(value.real));
  Wide number = value.is_null ? 0 : value.exact;
  if (type.is_time()) number /= unit_;
  const auto low = static_cast<Integer>(number);
  if (low != number || !highs.empty()) {
    while (highs.size() < lows.size()) highs.push_back(lows[highs.size()] >> 63);
    highs.push_back(static_cast<Integer>(number >> 64));
  }
  lows.push_back(low);
}

void ResultColumn::append(const ResultColumn& other) {
  if (!highs.empty() || !other.highs.empty()) {
    for (Index row = 0; row < other.size(); ++row) push_back(other[row]);
    return;
  }
  valid.insert(valid.end(), other.valid.begin(), other.valid.end());
  lows.insert(lows.end(), other.lows.begin(), other.lows.end());
  views_.insert(views_.end(), other.views_.begin(), other.views_.end());
  text_bytes_ += other.text_bytes_;
}

void ResultColumn::copy_text() {
  texts.letters.reserve(text_bytes_);
  texts.ends.reserve(views_.size());
  for (const std::string_view text : std::exchange(views_, {})) texts.push_back(text);
}

Value ResultColumn::operator[](Index row) const {
  if (valid[row] == 0) return {};
  if (type.kind == Kind::text) return Value(views_.empty() ? texts[row] : views_[row]);
  if (type.kind == Kind::real) return Value(bits_as<double>(lows[row]));
  return Value(unit_ * (highs.empty() ? Wide{lows[row]} : Wide{highs[row]} << 64 | static_cast<Word>(lows[row])));
}

int ResultColumn::compare(Index one, Index other) const {
  if (type.kind == Kind::text || type.kind == Kind::real || !highs.empty()) {
    return cube::compare(type.kind, (*this)[one], (*this)[other]);
  }
  return static_cast<int>(lows[one] > lows[other]) - static_cast<int>(lows[one] < lows[other]);
}

ResultRows::ResultRows(const sql::Query& query) {
  for (const sql::Expr output : query.outputs) columns.emplace_back(output->type);
}

Index ResultRows::bytes() const {
  Index bytes = 0;
  for (const ResultColumn& column : columns) bytes += column.bytes();
  return bytes;
}

void ResultRows::push_back(std::span<const Value> row) {
  for (std::size_t column = 0; column < row.size(); ++column) columns[column].push_back(row[column]);
}

ResultBuilder::ResultBuilder(Context& context, const sql::Query& query, Index max_bytes)
    : context_(context),
      query_(query),
      max_bytes_(max_bytes),
      offset_(std::min(query.offset, INT64_MAX / 8)),
      most_rows_(std::min(query.limit.value_or(INT64_MAX), INT64_MAX / 8) + offset_),
      may_repeat_(query.sets.size() > 1),
      rows_(query) {
  for (int key = 0; key < std::ssize(query.keys); ++key) {
    const auto is_key = [&](sql::Expr output) { return output->op == sql::Op::slot && output->number == key; };
    may_repeat_ = may_repeat_ || std::ranges::none_of(query.outputs, is_key);
  }
}

void ResultBuilder::add(const ResultRows& more) {
  if (!wants_more()) return;
  context_.poll();
  if (query_.is_distinct && may_repeat_) {
    add_new(more);
  } else {
    for (std::size_t number = 0; ResultColumn& column : rows_.columns) column.append(more.columns[number++]);
  }
  if (more.failure && wants_more()) std::rethrow_exception(more.failure);
  drop_unwanted();
  require_within_limit(false);
  reserve_memory();
}

void ResultBuilder::drop_unwanted() {
  if (query_.order.empty()) {
    const Index skipped = std::min(offset_, rows_.size());
    sort_and_cut(skipped);
    offset_ -= skipped;
    most_rows_ -= skipped;
  } else if (rows_.size() > 2 * most_rows_ + least_rows_to_cut) {
    sort_and_cut(0);
    if (seen_.texts().size() == 0) return;
    // A row that was cut would be cut again, so only the others need remembering.
    seen_ = {};
    add_new(std::exchange(rows_, ResultRows(query_)));
  }
}

void ResultBuilder::add_new(const ResultRows& more) {
  std::vector<Value> row(more.columns.size());
  for (Index number = 0; number < more.size(); ++number) {
    for (std::size_t column = 0; column < row.size(); ++column) row[column] = more.columns[column][number];
    if (!is_new(row)) continue;
    rows_.push_back(row);
    require_within_limit(false);  // `seen_` has a copy of the text.
  }
}

/// While rows may still be skipped or displaced by later ones, only their number is certain, so their text is not
/// counted.
void ResultBuilder::require_within_limit(bool is_final) const {
  const bool may_be_displaced = query_.limit && !query_.order.empty();
  const bool all_stay = is_final || (offset_ == 0 && rows_.size() <= most_rows_ && !may_be_displaced);
  const Index sure_rows = std::min(rows_.size(), most_rows_) - offset_;
  Index bytes = 0;
  for (const ResultColumn& column : std::span(rows_.columns).first(query_.names.size())) {
    bytes += all_stay ? column.bytes() : std::max<Index>(sure_rows, 0) * column.bytes_per_row();
  }
  if (bytes <= max_bytes_) return;
  throw LimitError(message("The result is over ", max_bytes_ >> 20, " MiB, which is the limit. Add LIMIT."));
}

void ResultBuilder::reserve_memory() {
  const Index bytes = seen_.bytes() + rows_.bytes();
  memory_ = {};
  Budget& budget = context_.budget(host);
  const std::string purpose = message("a result of ", rows_.size(), " rows or more (LIMIT shortens it)");
  // Growing and sorting each need a second copy for a while.
  memory_ = budget.reserve(2 * bytes + keyed::headroom_of(budget), purpose);
  memory_.shrink_to(2 * bytes);
}

bool ResultBuilder::is_new(std::span<const Value> row) {
  std::string signature;
  for (std::size_t column = 0; const Value& value : row) {
    const Kind kind = rows_.columns[column++].type.kind;
    signature += value.is_null ? 'n' : 'v';
    if (value.is_null) continue;
    const Wide number = kind == Kind::text   ? std::ssize(value.text)
                        : kind == Kind::real ? keyed::ordinal_of(value.real)
                                             : value.exact;
    signature.append(reinterpret_cast<const char*>(&number), sizeof number);
    if (kind == Kind::text) signature += value.text;
  }
  const Index known = seen_.texts().size();
  return seen_.number_of(signature) == known;
}

bool ResultBuilder::precedes(Index one, Index other) const {
  for (const auto& [output, is_descending, nulls_first] : query_.order) {
    const ResultColumn& column = rows_.columns[output];
    if (column.valid[one] != column.valid[other]) return (column.valid[one] == 0) == nulls_first;
    const int order = column.valid[one] != 0 ? column.compare(one, other) : 0;
    if (order != 0) return (order < 0) != is_descending;
  }
  return one < other;
}

void ResultBuilder::sort_and_cut(Index first) {
  const Index last = std::min(rows_.size(), most_rows_);
  if (query_.order.empty() && first == 0 && last == rows_.size()) return;
  std::vector<Index> order(rows_.size());
  std::iota(order.begin(), order.end(), 0);
  sql::WorkCounter work = polling_counter(context_);
  const Index row_bytes = rows_.bytes() / std::max<Index>(rows_.size(), 1);
  const auto by_query = [&](Index one, Index other) {
    work.add(row_bytes);
    return precedes(one, other);
  };
  if (!query_.order.empty()) {
    std::nth_element(order.begin(), order.begin() + last, order.end(), by_query);
    std::sort(order.begin(), order.begin() + last, by_query);
  }
  for (ResultColumn& column : rows_.columns) {
    context_.poll();
    ResultColumn kept(column.type);
    for (Index row = first; row < last; ++row) kept.push_back(column[order[row]]);
    column = std::move(kept);
  }
}

Result ResultBuilder::finish() {
  sort_and_cut(offset_);
  require_within_limit(true);
  std::vector<ResultColumn>& columns = rows_.columns;
  columns.erase(columns.begin() + std::ssize(query_.names), columns.end());
  for (std::size_t column = 0; column < columns.size(); ++column) {
    context_.poll();
    columns[column].copy_text();
    if (columns[column].type.kind != Kind::timestamp || columns[column].highs.empty()) continue;
    throw InputError(message("'", query_.names[column], "' has a time too far from 1970 to count in nanoseconds."));
  }
  Result result;
  result.names_ = query_.names;
  result.columns_ = std::make_shared<std::vector<ResultColumn>>(std::move(columns));
  return result;
}

std::int64_t Result::rows() const {
  return columns_ ? columns_->front().size() : 0;
}

Result::Value Result::at(std::int64_t row, std::int64_t column) const {
  if (row < 0 || row >= rows() || column < 0 || column >= std::ssize(names_)) {
    throw InputError(message("The result has ", rows(), " rows and ", names_.size(), " columns, numbered from 0, so (",
                             row, ", ", column, ") is outside it."));
  }
  const Type& type = (*columns_)[column].type;
  const cube::Value value = (*columns_)[column][row];
  if (value.is_null) return {};
  if (type.kind == Kind::boolean) return value.is_true();
  if (type.kind == Kind::real) return value.real;
  const bool is_small = type.kind == Kind::integer && value.exact == static_cast<Integer>(value.exact);
  return is_small ? Value(static_cast<Integer>(value.exact)) : Value(to_text(type, value));
}

}  // namespace orefold::cube
