#include "cube/quantiles.hpp"

#include <cmath>
#include <numeric>

#include "cube/calendar.hpp"

namespace orefold::cube {
namespace {

constexpr Index window_cells = 4096;

/// Locates a quantile among sorted values, by ranks from 0.
struct QuantileRanks {
  Index lower;
  Index upper;
  double weight = 0;  // The upper value has this weight.
};

/// A discrete quantile is the least value with that share of all at or below it. A continuous one is of type 7 in
/// Hyndman and Fan (1996).
QuantileRanks ranks_of(const sql::Aggregate& quantile, Index count) {
  const auto& [type, value] = std::tie(quantile.fraction->type, quantile.fraction->value);
  const double fraction = type.is_exact() ? to_real(value.exact, type.scale) : value.real;
  const auto size = static_cast<double>(count);
  if (interpolates(quantile.function, quantile.distinct_of->type)) {
    const double position = (size - 1) * fraction;
    return {static_cast<Index>(position), static_cast<Index>(std::ceil(position)), position - std::floor(position)};
  }
  const Wide unit = power_of_ten(type.scale);
  const auto above = type.is_exact() ? static_cast<Index>(count * (unit - value.exact) / unit)
                                     : static_cast<Index>(size - fraction * size);
  const Index rank = std::max<Index>(count - above, 1) - 1;
  return {rank, rank};
}

/// Returns the number of low bits that the first reduction leaves out of the codes, or 0 if one reduction is best.
int bits_to_leave_out(const CuboidSpec& pairs, std::span<const CuboidView> views) {
  constexpr int most_key_bits = 20;
  constexpr int least_high_bits = 4;
  constexpr int most_high_bits = 10;
  Index cells = 0;
  for (const CuboidView& view : views) {
    cells += view.cuboid->cells();
    if (!std::ranges::all_of(view.key, [](const keyed::Lookup& key) { return key.outer.empty(); })) return 0;
  }
  int high_bits = std::min(code_bits(cells / 32), most_key_bits);
  for (const Index size : std::span(pairs.sizes).first(pairs.sizes.size() - 1)) high_bits -= code_bits(size);
  if (high_bits < least_high_bits || high_bits >= code_bits(pairs.sizes.back())) return 0;
  high_bits = std::min(high_bits, most_high_bits);
  // One more value of the high bits is for NULL.
  return code_bits(divide_up(pairs.sizes.back(), (Index{1} << high_bits) - 1));
}

}  // namespace

QuantileSelection::QuantileSelection(keyed::Workspace& workspace, CuboidSpec pairs, std::vector<CuboidView> views,
                                     Index null_code, std::span<const sql::Aggregate* const> quantiles)
    : axes_(pairs.axes & ~std::bit_floor(pairs.axes)),
      keys_(std::popcount(axes_)),
      quantiles_(quantiles),
      columns_(keys_ + 1 + 2 * quantiles.size()) {
  const int shift = bits_to_leave_out(pairs, views);
  const std::vector<Integer> is_wanted =
      shift > 0 ? narrow(workspace, pairs, views, null_code, shift) : std::vector<Integer>{};
  select(workspace, regroup(workspace, pairs, views), null_code);
}

/// Selects by the codes' high bits, and adds a filter for the pairs that have those. Returns the filter's table.
std::vector<Integer> QuantileSelection::narrow(keyed::Workspace& workspace, CuboidSpec pairs,
                                               std::span<CuboidView> views, Index null_code, int shift) {
  const Index null_bits = divide_up(null_code, Index{1} << shift);
  pairs.sizes.back() = null_bits + 1;
  std::vector<CuboidView> coarse(views.begin(), views.end());
  for (CuboidView& view : coarse) {
    keyed::Values& code = view.key.back().term.values;
    code.map = keyed::Map::high_bits;
    code.origin = null_code - (null_bits << shift);
    code.position = shift;
  }
  select(workspace, regroup(workspace, pairs, coarse), null_bits);

  std::vector<Integer> is_wanted(std::reduce(pairs.sizes.begin(), pairs.sizes.end(), Index{1}, std::multiplies{}));
  for (std::size_t group = 0; group < columns_[keys_].size(); ++group) {
    Index first = 0;
    for (int key = 0; key < keys_; ++key) first = (first + columns_[key][group]) * pairs.sizes[key + 1];
    for (const std::vector<Integer>& codes : std::span(columns_).subspan(keys_ + 1))
      is_wanted[first + codes[group]] = 1;
  }
  for (std::size_t number = 0; CuboidView& view : views) {
    keyed::Lookup test{table_term(keyed::absent, is_wanted)};
    for (int key = 0; const keyed::Lookup& part : coarse[number++].key)
      test.outer.push_back({part.term, key++ < keys_ ? pairs.sizes[key] : 1});
    view.filter.push_back({.lookup = std::move(test)});
    if (view.filter.size() > 1) view.filter.push_back({keyed::Instruction::Action::logical_and});
  }
  return is_wanted;
}

bool QuantileSelection::is_in_group(const Cursor& cells, Index group) const {
  if (cells.has_ended()) return false;
  for (int key = 0; key < keys_; ++key) {
    if (cells.current()[key] != columns_[key][group]) return false;
  }
  return true;
}

/// The first selection also finds the groups and their ranks, with a cursor that is a group ahead.
void QuantileSelection::select(keyed::Workspace& workspace, const Cuboid& pairs, Index null_code) {
  const bool knows_groups = !ranks_.empty();
  Cursor cells(workspace, pairs, window_cells);
  Cursor ahead(workspace, pairs, knows_groups ? 0 : window_cells);
  for (Index group = 0; knows_groups ? !cells.has_ended() : !ahead.has_ended();) {
    if (!knows_groups) add_group(workspace.context().budget(host), ahead, null_code);
    if (group == std::ssize(columns_[keys_])) continue;
    while (!is_in_group(cells, group)) cells.advance(1);
    select_in_group(cells, group++);
  }
}

/// Adds the group that a cursor is at, unless all its values are NULL, and moves past it.
void QuantileSelection::add_group(Budget& budget, Cursor& cells, Index null_code) {
  const Index group = std::ssize(columns_[keys_]);
  if (const Index bytes = 32 * (group + 1) * std::ssize(columns_); bytes > memory_.bytes()) {
    memory_ = {};
    memory_ = budget.reserve(bytes + bytes / 4, "the quantiles of groups");
  }
  for (int key = 0; key < keys_; ++key) columns_[key].push_back(cells.current()[key]);
  Index count = 0;
  for (; is_in_group(cells, group); cells.advance(1))
    count += cells.current()[keys_] < null_code ? cells.current()[keys_ + 1] : 0;
  for (std::vector<Integer>& column : columns_) column.resize(count > 0 ? group + 1 : group);
  if (count == 0) return;
  columns_[keys_].back() = count;
  for (const sql::Aggregate* quantile : quantiles_) {
    const QuantileRanks ranks = ranks_of(*quantile, count);
    ranks_.insert(ranks_.end(), {ranks.lower, ranks.upper});
  }
}

/// Sets a group's codes, and makes each rank count only the pairs that were selected.
void QuantileSelection::select_in_group(Cursor& cells, Index group) {
  const std::span ranks = std::span(ranks_).subspan(group * 2 * quantiles_.size(), 2 * quantiles_.size());
  Index below = 0;
  Index selected = 0;
  for (Index next = std::ranges::min(ranks); is_in_group(cells, group); cells.advance(1)) {
    const Index first = std::exchange(below, below + cells.current()[keys_ + 1]);
    if (next >= below) continue;
    next = INT64_MAX;
    for (std::size_t lane = keys_ + 1; Index& rank : ranks) {
      if (rank >= below) next = std::min(next, rank);
      if (rank >= first && rank < below) {
        columns_[lane][group] = cells.current()[keys_];
        rank -= first - selected;
      }
      ++lane;
    }
    selected += below - first;
  }
}

Cuboid QuantileSelection::cuboid() const {
  Cuboid result{axes_, {LaneId{}}, {}};
  for (int number = 0; number < std::ssize(quantiles_); ++number)
    result.lanes.insert(result.lanes.end(), {{number, AggregatePart::min}, {number, AggregatePart::max}});
  if (ranks_.empty()) return result;
  keyed::Piece& piece = result.pieces.emplace_back(keyed::Piece{std::ssize(columns_[keys_]), {}, {}, nullptr});
  for (const std::vector<Integer>& column : columns_) piece.columns.push_back(keyed::Column::of(column.data()));
  return result;
}

Value QuantileFinaliser::of(Cell cell) const {
  if (cell[count_] == 0) return {};
  const Type& type = quantile_.distinct_of->type;
  const Value lower = values_[cell[lower_]];
  const Value upper = values_[cell[lower_ + 1]];
  if (!interpolates(quantile_.function, type)) return lower;
  const auto real_of = [&](const Value& value) {
    return type.kind == Kind::real ? value.real : static_cast<double>(value.exact);
  };
  const bool is_real = type.kind == Kind::real || type.kind == Kind::integer;
  if (cell[lower_] == cell[lower_ + 1]) return is_real ? Value(real_of(lower)) : lower;
  const double weight = ranks_of(quantile_, cell[count_]).weight;
  if (is_real) {
    const double between = real_of(lower) * (1 - weight) + real_of(upper) * weight;
    return Value(type.is_single ? static_cast<float>(between) : between);
  }
  // As in DuckDB, a time rounds to the nearest tick, and a decimal is cut off at its scale.
  const Wide tick = type.is_time() ? power_of_ten(9 - std::max(type.scale, 6)) : 1;
  const double step = static_cast<double>((upper.exact - lower.exact) / tick) * weight;
  const bool goes_up =
      type.is_time() ? step - std::floor(step) >= 0.5 : real_of(lower) + step < 0 && step > std::floor(step);
  return Value(lower.exact + tick * (static_cast<Wide>(step) + (goes_up ? 1 : 0)));
}

}  // namespace orefold::cube
