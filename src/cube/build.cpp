// Builds a segment from rows: first a dictionary for each axis, and then one reduce-by-key for each base cuboid.

#include <numeric>

#include "core/message.hpp"
#include "cube/calendar.hpp"
#include "cube/cursor.hpp"
#include "cube/facts.hpp"
#include "cube/segment.hpp"

namespace orefold::cube {
namespace {

using keyed::absent;
using keyed::IntegerRange;
using keyed::Map;
using keyed::Term;

/// Tells the range of one field of the facts, and whether it has a NULL.
struct FieldStatistics {
  IntegerRange range;  // It covers the valid ordinals only.
  bool has_null = false;

  FieldStatistics(const Facts& facts, Index field) {
    for (const keyed::Piece& piece : facts.pieces) {
      const IntegerRange& validity = piece.ranges[Facts::validity_of(field)];
      has_null = has_null || validity.least == 0;
      if (validity.most != 0) range.include(piece.ranges[Facts::ordinals_of(field)]);
    }
  }

  bool has_values() const { return range.least <= range.most; }
};

/// Holds an axis's dictionary, and the table that turns ordinals into its codes.
struct AxisEncoding {
  Dictionary members;
  std::vector<Integer> table;  // Its index is the ordinal less `origin`. If it is empty, the members are searched.
  Integer origin = 0;
};

AxisEncoding code_text(const Texts& texts) {
  std::vector<std::pair<std::string_view, Integer>> sorted(texts.size());
  for (Index number = 0; number < texts.size(); ++number) sorted[number] = {texts[number], number};
  std::ranges::sort(sorted);
  AxisEncoding encoding{{}, std::vector<Integer>(texts.size())};
  for (const auto& [text, number] : sorted) {
    encoding.table[number] = encoding.members.size();
    encoding.members.texts.push_back(text);
  }
  return encoding;
}

AxisEncoding code_present(const Presence& presence) {
  AxisEncoding encoding{{}, std::vector<Integer>(presence.flags.size()), presence.range.least};
  for (Index offset = 0; offset < std::ssize(presence.flags); ++offset) {
    encoding.table[offset] = encoding.members.size();
    if (presence.flags[offset] != 0) encoding.members.ordinals.push_back(encoding.origin + offset);
  }
  return encoding;
}

/// Finds the members by sorting, for ordinals that are too far apart for a table.
AxisEncoding code_by_sorting(keyed::Workspace& workspace, const Facts& facts, const Axis& axis, Index field) {
  const FieldStatistics statistics(facts, field);
  keyed::ReduceInput input{facts.pieces, {}, {{{Facts::ordinals_of(field)}}}};
  if (statistics.has_null) input.filter.push_back({.lookup = {{Facts::validity_of(field)}}});
  const keyed::Pieces distinct =
      reduce_by_key(workspace, {{{statistics.range.bits(), statistics.range.least}}, {}}, {&input, 1});
  const Index size = keyed::size_of(distinct);
  workspace.context().budget(host).require(8.0 * static_cast<double>(size),
                                           message("the distinct values of '", axis.name, "'"));
  AxisEncoding encoding;
  encoding.members.ordinals.resize(size);
  Integer* next = encoding.members.ordinals.data();
  for (const keyed::Piece& piece : distinct) {
    const keyed::OpenPiece opened = workspace.open(piece, host);
    keyed::serial_vectors().load({opened.columns[0]}, piece.size, std::exchange(next, next + piece.size));
  }
  return encoding;
}

std::vector<AxisEncoding> code_axes(keyed::Workspace& workspace, const Schema& schema, Facts& facts) {
  const Index affordable = workspace.work_bytes() / 64 / std::ssize(schema.axes);
  const Word longest_table = std::min({4 * keyed::size_of(facts.pieces) + 1024, Index{1} << 22, affordable});
  std::vector<AxisEncoding> encodings(schema.axes.size());
  std::vector<Presence> narrow;
  for (Index axis = 0; axis < std::ssize(encodings); ++axis) {
    const FieldStatistics statistics(facts, axis);
    if (!statistics.has_values()) continue;
    if (schema.axes[axis].type.kind == Kind::text) {
      encodings[axis] = code_text(std::exchange(facts.text_pools[axis], {}).interner.texts());
    } else if (statistics.range.spread() < longest_table) {
      narrow.push_back({Facts::ordinals_of(axis), Facts::validity_of(axis), statistics.range});
    } else {
      encodings[axis] = code_by_sorting(workspace, facts, schema.axes[axis], axis);
    }
  }
  find_present(workspace, facts.pieces, narrow);
  for (const Presence& presence : narrow) encodings[presence.column / 2] = code_present(presence);
  return encodings;
}

Term code_term(Index axis, const AxisEncoding& encoding, const Dictionary& members) {
  Term term = table_term(Facts::ordinals_of(axis), encoding.table.empty() ? members.ordinals : encoding.table);
  term.guard = Facts::validity_of(axis);
  term.values.otherwise = members.null_code();
  term.values.origin = encoding.origin;
  if (encoding.table.empty()) {
    term.values.map = Map::search;
  } else if (encoding.table.size() == members.ordinals.size()) {
    // The ordinals have no gaps.
    term.values = {.otherwise = members.null_code(), .map = Map::offset, .origin = encoding.origin};
  }
  return term;
}

/// Holds the exponents of the lowest and the highest bit that any finite value has.
struct ExponentRange {
  int lowest = 0;
  int highest = 0;
};

int highest_bit(const IntegerRange& ordinals, keyed::NumberKind number) {
  int highest = -keyed::no_bit;
  for (const Integer ordinal : {ordinals.least, ordinals.most}) {
    const keyed::BinaryNumber binary(ordinal, number);
    if (binary.magnitude != 0) highest = std::max(highest, binary.exponent_of(std::bit_floor(binary.magnitude)));
  }
  return highest;
}

bool is_finite(const IntegerRange& reals) {
  return reals.least > -keyed::infinity_ordinal && reals.most < keyed::infinity_ordinal;
}

ExponentRange bits_of_reals(keyed::Workspace& workspace, const Facts& facts, Index field) {
  std::vector<std::vector<IntegerRange>> found(facts.pieces.size());
  const auto examine = [&](Index number, const keyed::OpenPiece& opened, keyed::Vectors& own) {
    const keyed::Column& ordinals = opened.columns[Facts::ordinals_of(field)];
    const std::array<keyed::Values, 2> views{
        {{.column = ordinals, .map = Map::lowest_bit, .number = keyed::NumberKind::real},
         {.column = ordinals, .map = Map::finite}}};
    const IntegerRange& known = facts.pieces[number].ranges[Facts::ordinals_of(field)];
    found[number] = own.ranges(std::span(views).first(is_finite(known) ? 1 : 2), facts.pieces[number].size);
    if (is_finite(known)) found[number].push_back(known);
  };
  workspace.on_each_device(
      [&](keyed::Workspace& own, keyed::DeviceShare share) { own.open_each(facts.pieces, share, examine); });
  ExponentRange bits{keyed::no_bit, -keyed::no_bit};
  for (const std::vector<IntegerRange>& ranges : found) {
    bits.lowest = std::min(bits.lowest, static_cast<int>(ranges[0].least));
    bits.highest = std::max(bits.highest, highest_bit(ranges[1], keyed::NumberKind::real));
  }
  return bits;
}

/// Plans the lanes of the first base cuboid, and the columns of the facts that they read.
class LanePlanner {
 public:
  LanePlanner(keyed::Workspace& workspace, const Facts& facts) : workspace_(workspace), facts_(facts) {
    list.add({}, {.term = {.values = {keyed::Column::constant(1)}}});
  }

  void add(int number, const Measure& measure, Index field) {
    const FieldStatistics statistics(facts_, field);
    const int guard = statistics.has_null ? source_of(Facts::validity_of(field)) : absent;
    const int count = statistics.has_null ? list.add({number, AggregatePart::count}, {.term = {guard}}) : absent;
    if (measure.kept == keeps_count) return;
    Term value{source_of(Facts::ordinals_of(field)), guard, {.number = measure.type.number()}};
    if ((measure.kept & keeps_min) != 0) list.add_extreme({number, AggregatePart::min}, value.column, guard, count);
    if ((measure.kept & keeps_max) != 0) list.add_extreme({number, AggregatePart::max}, value.column, guard, count);
    if ((measure.kept & keeps_sum) == 0 || !statistics.has_values()) return;

    const ExponentRange bits = bits_of(measure, field);
    const bool is_own_digit = value.values.number == keyed::NumberKind::integer && bits.highest < keyed::digit_bits;
    add_digits({number, AggregatePart::sum}, value, is_own_digit ? Map::none : Map::digit, bits);
    if ((measure.kept & keeps_squares) != 0) {
      add_digits({number, AggregatePart::squares}, value, Map::digit_of_square,
                 {2 * bits.lowest, 2 * bits.highest + 1});
    }
    if (measure.type.kind != Kind::real || is_finite(statistics.range)) return;
    for (const AggregatePart part : {AggregatePart::plus_infinity, AggregatePart::minus_infinity}) {
      value.values.map = part == AggregatePart::plus_infinity ? Map::plus_infinity : Map::minus_infinity;
      list.add({number, part}, {.term = value});
    }
  }

  /// The second measure of a pair is zero wherever either is NULL, so their products need no guard.
  void add_products(int number, std::span<const Measure, 2> pair, Index field) {
    if (!FieldStatistics(facts_, field).has_values()) return;
    const ExponentRange one = bits_of(pair[0], field);
    const ExponentRange other = bits_of(pair[1], field + 1);
    if (one.lowest > one.highest || other.lowest > other.highest) return;
    const Term term{source_of(Facts::ordinals_of(field)),
                    source_of(Facts::ordinals_of(field + 1)),
                    {.number = pair[0].type.number(), .guard_number = pair[1].type.number()}};
    add_digits({number, AggregatePart::products}, term, Map::digit_of_product,
               {one.lowest + other.lowest, one.highest + other.highest + 1});
  }

  LaneList list;
  std::vector<int> sources;

 private:
  ExponentRange bits_of(const Measure& measure, Index field) const {
    if (measure.type.kind == Kind::real) return bits_of_reals(workspace_, facts_, field);
    return {0, highest_bit(FieldStatistics(facts_, field).range, measure.type.number())};
  }

  int source_of(int column) {
    const auto position = std::ranges::find(sources, column) - sources.begin();
    if (position == std::ssize(sources)) sources.push_back(column);
    return static_cast<int>(position);
  }

  void add_digits(LaneId id, Term term, Map map, const ExponentRange& bits) {
    if (bits.lowest > bits.highest) return;
    id.position = floor_divide(bits.lowest, keyed::digit_bits);
    term.values.map = map;
    std::vector<Term> digits;
    for (int position = id.position; position <= floor_divide(bits.highest, keyed::digit_bits); ++position) {
      term.values.position = position;
      digits.push_back(term);
    }
    list.add_digits(id, digits);
  }

  keyed::Workspace& workspace_;
  const Facts& facts_;
};

/// Returns whether the facts have at least two rows for each cell of a key. It counts the cells of an even choice of
/// the largest axes' members, as a sample of rows would miss the other rows of their cells.
bool has_few_cells(keyed::Workspace& workspace, const CuboidSpec& cuboid, keyed::ReduceInput input) {
  constexpr Index sampled_rows = 1 << 18;
  const Index rows = keyed::size_of(input.pieces);
  const double combinations = std::reduce(cuboid.sizes.begin(), cuboid.sizes.end(), 1.0, std::multiplies<double>{});
  if (2 * combinations <= static_cast<double>(rows)) return rows > 0;
  std::vector<Index> by_size(cuboid.sizes.size());
  std::iota(by_size.begin(), by_size.end(), 0);
  std::ranges::stable_sort(by_size, std::greater{}, [&](Index axis) { return cuboid.sizes[axis]; });
  std::vector<std::vector<Integer>> tables;
  for (Index excess = rows / sampled_rows; const Index axis : by_size) {
    const Index step = std::min(excess, cuboid.sizes[axis] / 4);
    if (step < 2) break;
    excess /= step;
    std::vector<Integer>& is_chosen = tables.emplace_back(cuboid.sizes[axis]);
    for (Index code = step / 2; code < cuboid.sizes[axis]; code += step) is_chosen[code] = 1;
    input.filter.push_back({.lookup = {table_term(absent, is_chosen), {{input.key[axis].term, 1}}}});
    if (tables.size() > 1) input.filter.push_back({keyed::Instruction::Action::logical_and});
  }
  const keyed::Lane counts{.term = {.values = {keyed::Column::constant(1)}}};
  const Cuboid cells{cuboid.axes, {LaneId{}}, keyed::reduce_by_key(workspace, {cuboid.key(), {counts}}, {&input, 1})};
  const CuboidView all = projection(cells, 0);
  return cells.cells() > 0 && 2 * cells.cells() <= count_rows(workspace, all);
}

}  // namespace

Segment build_segment(keyed::Workspace& workspace, Schema& schema, Facts facts) {
  workspace.context().begin_stage("Aggregating", 1);
  Segment segment;
  segment.rows = keyed::size_of(facts.pieces);
  std::vector<AxisEncoding> encodings = code_axes(workspace, schema, facts);
  for (Index axis = 0; AxisEncoding& encoding : encodings) {
    encoding.members.has_null = FieldStatistics(facts, axis).has_null;
    Budget& budget = workspace.context().budget(host);
    segment.dictionaries.push_back(share_dictionary(budget, schema.axes[axis++], std::move(encoding.members)));
  }
  const auto rows_by = [&](Mask axes) {
    keyed::ReduceInput input{facts.pieces};
    for (const int axis : members_of(axes))
      input.key.push_back({code_term(axis, encodings[axis], *segment.dictionaries[axis])});
    return input;
  };
  const std::vector<Index> sizes = cuboid_spec_in(schema, segment, schema.all_dimensions()).sizes;
  if (schema.bases.empty()) {
    schema.bases = choose_bases(schema, [&](Mask axes) {
      return key_bits(axes, sizes) <= max_key_bits &&
             has_few_cells(workspace, cuboid_spec_in(schema, segment, axes), rows_by(axes));
    });
  }
  require_key_fits(schema, sizes);

  LanePlanner aggregates(workspace, facts);
  for (int number = 0; const Measure& measure : schema.measures) {
    const Index field = std::ssize(schema.axes) + number;
    aggregates.add(number, measure, field);
    if ((measure.kept & keeps_products) != 0)
      aggregates.add_products(number, std::span<const Measure, 2>(&measure, 2), field);
    ++number;
  }
  const LanePlanner rows_alone(workspace, facts);
  for (const Mask base : schema.bases) {
    const CuboidSpec target = cuboid_spec_in(schema, segment, base);
    const LanePlanner& planner = covers(schema.all_dimensions(), base) ? aggregates : rows_alone;
    const LaneList list = target.kept ? planner.list : LaneList{};
    keyed::ReduceInput input = rows_by(base);
    input.sources = planner.sources;
    segment.cuboids.push_back(
        {base, list.ids, keyed::reduce_by_key(workspace, {target.key(), list.lanes}, {&input, 1})});
  }
  return segment;
}

}  // namespace orefold::cube
