#include "cube/result.hpp"

#include <algorithm>

#include "core/message.hpp"
#include "cube/calendar.hpp"
#include "engine/keyed/workspace.hpp"
#include "orefold/error.hpp"

namespace orefold::cube {
namespace {

constexpr Index least_rows_to_cut = 2048;
constexpr Index values_for_a_thread = 1 << 15;

}  // namespace

ResultColumn::ResultColumn(const Type& type) : type(type) {
  if (type.kind == Kind::date) unit_ = seconds_per_day * nanoseconds_per_second;
  if (type.kind == Kind::timestamp) unit_ = static_cast<Integer>(power_of_ten(9 - type.scale));
}

void ResultColumn::reserve(Index rows) {
  valid.reserve(rows);
  type.kind == Kind::text ? views_.reserve(rows) : lows.reserve(rows);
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

ResultColumn ResultColumn::take(std::span<const Index> rows) const {
  const auto taken = [&]<class T>(const std::vector<T>& all) {
    std::vector<T> some(all.empty() ? 0 : rows.size());
    for (std::size_t row = 0; row < some.size(); ++row) some[row] = all[rows[row]];
    return some;
  };
  ResultColumn column(type);
  column.valid = taken(valid);
  column.lows = taken(lows);
  column.views_ = taken(views_);
  for (const std::string_view text : column.views_) column.text_bytes_ += std::ssize(text);
  if (!highs.empty() && std::ranges::any_of(rows, [&](Index row) { return highs[row] != lows[row] >> 63; }))
    column.highs = taken(highs);
  return column;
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

void ResultBuilder::for_columns(Index rows, const std::function<void(ResultColumn&, Index)>& work) {
  const Index count = std::ssize(rows_.columns);
  context_.run(count, context_.workers_for(rows * count / values_for_a_thread),
               [&](Index number, int /*worker*/) { work(rows_.columns[number], number); });
}

void ResultBuilder::expect(Index rows) {
  const Index row_bytes = 17 * std::ssize(rows_.columns);
  if (rows_.size() > 0 || query_.limit || query_.having != nullptr || query_.is_distinct) return;
  if (rows > std::min(context_.budget(host).available() / 4, max_bytes_) / row_bytes) return;
  for (ResultColumn& column : rows_.columns) column.reserve(rows);
}

void ResultBuilder::add(std::span<const ResultRows> parts) {
  if (!wants_more()) return;
  context_.poll();
  const auto failed = std::ranges::find_if(parts, [](const ResultRows& part) { return part.failure != nullptr; });
  const std::span sound(parts.begin(), failed != parts.end() ? failed + 1 : failed);
  if (query_.is_distinct && may_repeat_) {
    for (const ResultRows& part : sound) {
      if (!wants_more()) break;
      add_new(part);
    }
  } else {
    for_columns(parts.front().size() * std::ssize(parts), [&](ResultColumn& column, Index number) {
      for (const ResultRows& part : sound) column.append(part.columns[number]);
    });
  }
  if (failed != parts.end() && wants_more()) std::rethrow_exception(failed->failure);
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

void ResultBuilder::sort_and_cut(Index first) {
  const Index last = std::min(rows_.size(), most_rows_);
  if (query_.order.empty() && first == 0 && last == rows_.size()) return;
  const std::vector<Index> order = sorted_rows(context_, rows_, query_.order);
  const std::span kept = std::span(order).first(last).subspan(std::min(first, last));
  for_columns(last, [&](ResultColumn& column, Index /*number*/) { column = column.take(kept); });
}

Result ResultBuilder::finish() {
  sort_and_cut(offset_);
  require_within_limit(true);
  std::vector<ResultColumn>& columns = rows_.columns;
  columns.erase(columns.begin() + std::ssize(query_.names), columns.end());
  for_columns(rows_.size(), [](ResultColumn& column, Index /*number*/) { column.copy_text(); });
  return result_of(query_.names, std::move(columns));
}

Result result_of(std::vector<std::string> names, std::vector<ResultColumn> columns) {
  for (std::size_t column = 0; column < columns.size(); ++column) {
    columns[column].copy_text();
    if (columns[column].type.kind != Kind::timestamp || columns[column].highs.empty()) continue;
    throw InputError(message("'", names[column], "' has a time too far from 1970 to count in nanoseconds."));
  }
  Result result;
  result.names_ = std::move(names);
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
