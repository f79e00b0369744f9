// From rows to a segment: a dictionary for each axis, and then one reduce-by-key for each base.

#include <numeric>

#include "core/message.hpp"
#include "cube/calendar.hpp"
#include "cube/facts.hpp"
#include "cube/segment.hpp"

namespace orefold::cube {
namespace {

using keyed::absent;
using keyed::Extent;
using keyed::Map;
using keyed::Term;

/// What the facts hold in one field.
struct Survey {
  Extent extent;  // Of its valid ordinals.
  bool has_null = false;

  Survey(const Facts& facts, Index field) {
    for (const keyed::Piece& piece : facts.pieces) {
      const Extent& validity = piece.extents[Facts::validity_of(field)];
      has_null = has_null || validity.least == 0;
      if (validity.most != 0) extent.include(piece.extents[Facts::ordinals_of(field)]);
    }
  }

  bool has_values() const { return extent.least <= extent.most; }
};

/// A dictionary, and how ordinals become its codes.
struct Coding {
  Dictionary members;
  std::vector<Integer> table;  // Indexed by the ordinal less `origin`. If empty, the members are searched.
  Integer origin = 0;
};

Coding code_text(const Texts& texts) {
  std::vector<std::pair<std::string_view, Integer>> sorted(texts.size());
  for (Index number = 0; number < texts.size(); ++number) sorted[number] = {texts[number], number};
  std::ranges::sort(sorted);
  Coding coding{{}, std::vector<Integer>(texts.size())};
  for (const auto& [text, number] : sorted) {
    coding.table[number] = coding.members.size();
    coding.members.texts.push_back(text);
  }
  return coding;
}

Coding code_present(const Presence& presence) {
  Coding coding{{}, std::vector<Integer>(presence.flags.size()), presence.extent.least};
  for (Index offset = 0; offset < std::ssize(presence.flags); ++offset) {
    coding.table[offset] = coding.members.size();
    if (presence.flags[offset] != 0) coding.members.ordinals.push_back(coding.origin + offset);
  }
  return coding;
}

/// For ordinals too far apart for a table.
Coding code_by_sorting(keyed::Workspace& workspace, const Facts& facts, const Axis& axis, Index field) {
  const Survey survey(facts, field);
  keyed::Input input{facts.pieces, {}, {{{Facts::ordinals_of(field)}}}};
  if (survey.has_null) input.filter.push_back({.lookup = {{Facts::validity_of(field)}}});
  const keyed::Pieces distinct =
      reduce_by_key(workspace, {{{survey.extent.bits(), survey.extent.least}}, {}}, {&input, 1});
  const Index size = keyed::size_of(distinct);
  workspace.context().budget(host).require(8.0 * static_cast<double>(size),
                                           message("the distinct values of '", axis.name, "'"));
  Coding coding;
  coding.members.ordinals.resize(size);
  Integer* next = coding.members.ordinals.data();
  for (const keyed::Piece& piece : distinct) {
    const keyed::OpenPiece opened = workspace.open(piece, host);
    keyed::serial_vectors().load({opened.columns[0]}, piece.size, std::exchange(next, next + piece.size));
  }
  return coding;
}

std::vector<Coding> code_axes(keyed::Workspace& workspace, const Schema& schema, Facts& facts) {
  const Index affordable = workspace.work_bytes() / 64 / std::ssize(schema.axes);
  const Word longest_table = std::min({4 * keyed::size_of(facts.pieces) + 1024, Index{1} << 22, affordable});
  std::vector<Coding> codings(schema.axes.size());
  std::vector<Presence> narrow;
  for (Index axis = 0; axis < std::ssize(codings); ++axis) {
    const Survey survey(facts, axis);
    if (!survey.has_values()) continue;
    if (schema.axes[axis].type.kind == Kind::text) {
      codings[axis] = code_text(std::exchange(facts.words[axis], {}).interner.texts());
    } else if (survey.extent.spread() < longest_table) {
      narrow.push_back({Facts::ordinals_of(axis), Facts::validity_of(axis), survey.extent});
    } else {
      codings[axis] = code_by_sorting(workspace, facts, schema.axes[axis], axis);
    }
  }
  find_present(workspace, facts.pieces, narrow);
  for (const Presence& presence : narrow) codings[presence.column / 2] = code_present(presence);
  return codings;
}

Term code_term(Index axis, const Coding& coding, const Dictionary& members) {
  Term term = translated(Facts::ordinals_of(axis), coding.table.empty() ? members.ordinals : coding.table);
  term.guard = Facts::validity_of(axis);
  term.values.otherwise = members.null_code();
  term.values.origin = coding.origin;
  if (coding.table.empty()) {
    term.values.map = Map::search;
  } else if (coding.table.size() == members.ordinals.size()) {
    term.values = {.otherwise = members.null_code(), .map = Map::offset, .origin = coding.origin};  // No gaps.
  }
  return term;
}

/// The exponents of the lowest and the highest bit that any finite value has.
struct Bits {
  int lowest = 0;
  int highest = 0;
};

int highest_bit(const Extent& ordinals, keyed::Number number) {
  int highest = -keyed::no_bit;
  for (const Integer ordinal : {ordinals.least, ordinals.most}) {
    const keyed::Binary binary(ordinal, number);
    if (binary.magnitude != 0) highest = std::max(highest, binary.exponent_of(std::bit_floor(binary.magnitude)));
  }
  return highest;
}

bool is_finite(const Extent& reals) {
  return reals.least > -keyed::infinity_ordinal && reals.most < keyed::infinity_ordinal;
}

Bits bits_of_reals(keyed::Workspace& workspace, const Facts& facts, Index field) {
  std::vector<std::vector<Extent>> found(facts.pieces.size());
  const auto examine = [&](Index number, const keyed::OpenPiece& opened, keyed::Vectors& own) {
    const keyed::Column& ordinals = opened.columns[Facts::ordinals_of(field)];
    const std::array<keyed::Values, 2> views{
        {{.column = ordinals, .map = Map::lowest_bit, .number = keyed::Number::real},
         {.column = ordinals, .map = Map::finite}}};
    const Extent& known = facts.pieces[number].extents[Facts::ordinals_of(field)];
    found[number] = own.extents(std::span(views).first(is_finite(known) ? 1 : 2), facts.pieces[number].size);
    if (is_finite(known)) found[number].push_back(known);
  };
  workspace.on_each_device(
      [&](keyed::Workspace& own, keyed::Share share) { own.open_each(facts.pieces, share, examine); });
  Bits bits{keyed::no_bit, -keyed::no_bit};
  for (const std::vector<Extent>& extents : found) {
    bits.lowest = std::min(bits.lowest, static_cast<int>(extents[0].least));
    bits.highest = std::max(bits.highest, highest_bit(extents[1], keyed::Number::real));
  }
  return bits;
}

/// Plans the lanes of the first base, and the columns of the facts that they read.
class LanePlanner {
 public:
  LanePlanner(keyed::Workspace& workspace, const Facts& facts) : workspace_(workspace), facts_(facts) {
    list.add({}, {.term = {.values = {keyed::Column::constant(1)}}});
  }

  void add(int number, const Measure& measure, Index field) {
    const Survey survey(facts_, field);
    const int guard = survey.has_null ? source_of(Facts::validity_of(field)) : absent;
    const int count = survey.has_null ? list.add({number, Part::count}, {.term = {guard}}) : absent;
    if (measure.kept == keeps_count) return;
    Term value{source_of(Facts::ordinals_of(field)), guard, {.number = measure.type.number()}};
    if ((measure.kept & keeps_min) != 0) list.add_extreme({number, Part::min}, value.column, guard, count);
    if ((measure.kept & keeps_max) != 0) list.add_extreme({number, Part::max}, value.column, guard, count);
    if ((measure.kept & keeps_sum) == 0 || !survey.has_values()) return;

    const bool is_real = measure.type.kind == Kind::real;
    const Bits bits =
        is_real ? bits_of_reals(workspace_, facts_, field) : Bits{0, highest_bit(survey.extent, value.values.number)};
    const bool is_own_digit = value.values.number == keyed::Number::integer && bits.highest < keyed::digit_bits;
    add_digits({number, Part::sum}, value, is_own_digit ? Map::none : Map::digit, bits);
    if ((measure.kept & keeps_squares) != 0) {
      add_digits({number, Part::squares}, value, Map::digit_of_square, {2 * bits.lowest, 2 * bits.highest + 1});
    }
    if (!is_real || is_finite(survey.extent)) return;
    for (const Part part : {Part::rises, Part::falls}) {
      value.values.map = part == Part::rises ? Map::rises : Map::falls;
      list.add({number, part}, {.term = value});
    }
  }

  LaneList list;
  std::vector<int> sources;

 private:
  int source_of(int column) {
    sources.push_back(column);
    return static_cast<int>(sources.size()) - 1;
  }

  void add_digits(LaneId id, Term term, Map map, const Bits& bits) {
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

}  // namespace

Segment build_segment(keyed::Workspace& workspace, const Schema& schema, Facts facts) {
  workspace.context().begin_stage("Aggregating", 1);
  Segment segment;
  segment.rows = keyed::size_of(facts.pieces);
  std::vector<Coding> codings = code_axes(workspace, schema, facts);
  for (Index axis = 0; Coding& coding : codings) {
    coding.members.has_null = Survey(facts, axis).has_null;
    Budget& budget = workspace.context().budget(host);
    segment.dictionaries.push_back(share(budget, schema.axes[axis++], std::move(coding.members)));
  }
  require_key_fits(schema, target_in(schema, segment, schema.all_dimensions()).sizes);

  for (Index base = 0; base < base_count(schema); ++base) {
    const Mask axes = base_axes(schema, base);
    keyed::Input input{facts.pieces};
    for (const int axis : members_of(axes))
      input.key.push_back({code_term(axis, codings[axis], *segment.dictionaries[axis])});
    LaneList list;
    if (base == 0) {
      LanePlanner planner(workspace, facts);
      for (int number = 0; number < std::ssize(schema.measures); ++number) {
        planner.add(number, schema.measures[number], std::ssize(schema.axes) + number);
      }
      list = std::move(planner.list);
      input.sources = std::move(planner.sources);
    }
    const keyed::Grouping grouping{target_in(schema, segment, axes).key(), list.lanes};
    segment.cuboids.push_back({axes, list.ids, keyed::reduce_by_key(workspace, grouping, {&input, 1})});
  }
  return segment;
}

}  // namespace orefold::cube
