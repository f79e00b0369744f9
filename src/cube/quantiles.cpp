#include "cube/quantiles.hpp"

#include <cmath>
#include <numeric>

#include "cube/calendar.hpp"
#include "kernels/keyed/cpu_blocks.hpp"

namespace orefold::cube {
namespace {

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

QuantileSelection::QuantileSelection(keyed::Workspace& workspace, const CuboidSpec& pairs,
                                     std::vector<CuboidView> views, Index null_code,
                                     std::span<const sql::Aggregate* const> quantiles)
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

/// Threads take pieces twice: to count the rows of each group, and to find its ranks. The first selection also sets
/// the groups and their ranks.
void QuantileSelection::select(keyed::Workspace& workspace, const Cuboid& pairs, Index null_code) {
  Context& context = workspace.context();
  const int workers = workspace.place() == host ? context.threads() : 1;
  std::vector<PieceRuns> pieces(pairs.pieces.size());
  context.run(std::ssize(pieces), workers, [&](Index number, int /*worker*/) {
    pieces[number] = runs_in(workspace, pairs.pieces[number], null_code);
  });
  if (ranks_.empty()) add_groups(context.budget(host), pieces);
  place_runs(pieces);
  std::vector<Found> found(ranks_.size());
  context.run(std::ssize(pieces), workers, [&](Index number, int /*worker*/) {
    const keyed::OpenPiece open = workspace.open(pairs.pieces[number], host);
    for (const Run& run : pieces[number].runs) select_in_run(open.columns, run, found);
  });
  for (Index group = 0; group < std::ssize(columns_[keys_]); ++group)
    keep_selection(group, std::span(found).subspan(group * lanes(), lanes()));
}

QuantileSelection::PieceRuns QuantileSelection::runs_in(keyed::Workspace& workspace, const keyed::Piece& piece,
                                                        Index null_code) const {
  const keyed::OpenPiece open = workspace.open(piece, host);
  PieceRuns found;
  std::vector<keyed::IntegerBlock> blocks(keys_ + 2);
  keyed::for_blocks(0, piece.size, [&](Index first, Index count) {
    for (int column = 0; column < keys_ + 2; ++column)
      keyed::load_block({open.columns[column]}, first, count, blocks[column].data());
    for (Index cell = 0; cell < count; ++cell) {
      if (blocks[keys_][cell] >= null_code) continue;
      bool goes_on = !found.runs.empty();
      for (int key = 0; goes_on && key < keys_; ++key) goes_on = blocks[key][cell] == found.keys.end()[key - keys_];
      if (!goes_on) {
        found.runs.push_back({.first_cell = first + cell});
        for (int key = 0; key < keys_; ++key) found.keys.push_back(blocks[key][cell]);
      }
      found.runs.back().rows += blocks[keys_ + 1][cell];
    }
  });
  const Index bytes = std::ssize(found.runs) * (Index{sizeof(Run)} + Index{8} * keys_);
  found.memory = workspace.context().budget(host).reserve(bytes, "the quantiles of groups");
  return found;
}

bool QuantileSelection::has_key(Index group, const Integer* key) const {
  for (int field = 0; field < keys_; ++field) {
    if (columns_[field][group] != key[field]) return false;
  }
  return true;
}

void QuantileSelection::add_groups(Budget& budget, std::span<const PieceRuns> pieces) {
  Index runs = 0;
  for (const PieceRuns& piece : pieces) runs += std::ssize(piece.runs);
  memory_ = budget.reserve(48 * runs * std::ssize(columns_), "the quantiles of groups");
  std::vector<Integer>& counts = columns_[keys_];
  for (const PieceRuns& piece : pieces) {
    for (const Integer* key = piece.keys.data(); const Run& run : piece.runs) {
      if (counts.empty() || !has_key(std::ssize(counts) - 1, key)) {
        for (int column = 0; column < std::ssize(columns_); ++column)
          columns_[column].push_back(column < keys_ ? key[column] : 0);
      }
      counts.back() += run.rows;
      key += keys_;
    }
  }
  for (const Index count : counts) {
    for (const sql::Aggregate* quantile : quantiles_) {
      const QuantileRanks ranks = ranks_of(*quantile, count);
      ranks_.insert(ranks_.end(), {ranks.lower, ranks.upper});
    }
  }
}

/// Gives each run its group, and the number of that group's rows in earlier runs.
void QuantileSelection::place_runs(std::span<PieceRuns> pieces) const {
  Index group = 0;
  Index before = 0;
  for (PieceRuns& piece : pieces) {
    for (const Integer* key = piece.keys.data(); Run& run : piece.runs) {
      for (; !has_key(group, key); before = 0) ++group;
      run.group = group;
      run.rows_before = std::exchange(before, before + run.rows);
      key += keys_;
    }
  }
}

void QuantileSelection::select_in_run(std::span<const keyed::Column> cells, const Run& run,
                                      std::span<Found> found) const {
  const std::span ranks = std::span(ranks_).subspan(run.group * lanes(), lanes());
  const Index end = run.rows_before + run.rows;
  const auto least_rank_from = [&](Index row) {
    Index least = end;
    for (const Index rank : ranks) least = rank >= row ? std::min(least, rank) : least;
    return least;
  };
  Index row = run.rows_before;
  for (Index cell = run.first_cell, next = least_rank_from(row); next < end; ++cell) {
    const Index first = std::exchange(row, row + cells[keys_ + 1][cell]);
    if (next >= row) continue;
    for (Index lane = run.group * lanes(); const Index rank : ranks) {
      if (rank >= first && rank < row) found[lane] = {cells[keys_][cell], row - first, rank - first};
      ++lane;
    }
    next = least_rank_from(row);
  }
}

/// Sets a group's codes, and makes each rank count only the pairs that were selected.
void QuantileSelection::keep_selection(Index group, std::span<Found> found) {
  for (Index lane = 0; lane < lanes(); ++lane) found[lane].lane = lane;
  std::ranges::sort(found, {}, &Found::code);
  Index selected = 0;
  for (Index at = 0; at < lanes(); ++at) {
    if (at > 0 && found[at].code != found[at - 1].code) selected += found[at - 1].rows;
    columns_[keys_ + 1 + found[at].lane][group] = found[at].code;
    ranks_[group * lanes() + found[at].lane] = selected + found[at].rank;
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
  const Wide ticks = (upper.exact - lower.exact) / tick;
  const double step = static_cast<double>(ticks) * weight;
  const bool goes_up =
      type.is_time() ? step - std::floor(step) >= 0.5 : real_of(lower) + step < 0 && step > std::floor(step);
  return Value(lower.exact + tick * (static_cast<Wide>(step) + (goes_up ? 1 : 0)));
}

}  // namespace orefold::cube
