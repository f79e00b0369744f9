#include "cube/widening.hpp"

#include <numeric>

#include "core/message.hpp"
#include "cube/column_reader.hpp"

namespace orefold::cube {
namespace {

/// Returns the type that holds both, if there is one. It follows the steps by which the reader of text widens its
/// guesses.
std::optional<Type> wider_type(const Type& held, const Type& given) {
  const bool is_whole = held.kind == Kind::integer || held.kind == Kind::unsigned_integer;
  if (is_whole && (given.kind == Kind::real || given.kind == Kind::decimal)) return Type{Kind::real};
  if (is_whole && given.kind == Kind::text) return Type{Kind::text};
  if (held.kind == Kind::integer && given.kind == Kind::unsigned_integer) return given;
  if (held.kind == Kind::unsigned_integer && given.kind == Kind::integer) return given;
  const Type time = held.as_timestamp(std::max(given.scale, 6));
  const bool is_finer = held.is_time() && given.kind == Kind::timestamp && time.scale > held.scale;
  return is_finer && held.is_utc == given.is_utc ? std::optional(time) : std::nullopt;
}

void convert_ordinals(const std::string& column, const Type& from, const Type& to, std::span<Integer> ordinals) try {
  const std::vector<std::uint8_t> valid(ordinals.size(), 1);
  ColumnReader({column, to}, {from}).convert(0, ordinals, valid.data());
} catch (const TypeMismatch&) {
  throw InputError(message("The type ", name_of(to), " would change values that the cube holds."));
}

/// Converts a dictionary to the wider type. If that is text, `codes` gets the new code of each member.
Dictionary widened_members(const Axis& from, const Axis& to, const Dictionary& members, std::vector<Integer>& codes) {
  Dictionary wider;
  wider.has_null = members.has_null;
  if (to.type.kind != Kind::text) {
    wider.ordinals = members.ordinals;
    if (from.grain == Grain::none && from.values != KeptValues::buckets)
      convert_ordinals(from.name, from.type, to.type, wider.ordinals);
    return wider;
  }
  std::vector<std::pair<std::string, Index>> texts;
  texts.reserve(members.null_code());
  for (Index code = 0; code < members.null_code(); ++code) {
    texts.emplace_back(to_text(from.type, members.member(from, code)), code);
  }
  std::ranges::sort(texts);
  for (const auto& [text, code] : texts) {
    codes[code] = wider.texts.size();
    wider.texts.push_back(text);
  }
  return wider;
}

/// Only minima and maxima are ordinals. The digits of a sum mean the same in every type of number.
keyed::Piece with_widened_extremes(keyed::Workspace& workspace, const Schema& schema, const Schema& wider,
                                   const Cuboid& cuboid, const keyed::Piece& piece) {
  workspace.context().poll();
  const keyed::OpenPiece opened = workspace.open(piece, host);
  std::vector<keyed::Values> columns;
  columns.reserve(opened.columns.size());
  for (const keyed::Column& column : opened.columns) columns.push_back({column});
  std::vector<Buffer> buffers;
  for (const LaneId& lane : cuboid.lanes) {
    if (lane.part != AggregatePart::min && lane.part != AggregatePart::max) continue;
    const Measure& measure = schema.measures[lane.measure];
    if (measure.type == wider.measures[lane.measure].type) continue;
    auto* ordinals = buffers.emplace_back(workspace.budget().allocate(8 * piece.size, "cells")).data<Integer>();
    keyed::Values& values = columns[cuboid.column_of(lane)];
    keyed::serial_vectors().load(values, piece.size, ordinals);
    convert_ordinals(measure.name, measure.type, wider.measures[lane.measure].type,
                     {ordinals, static_cast<std::size_t>(piece.size)});
    values = {keyed::Column::of(ordinals)};
  }
  return buffers.empty() ? piece : workspace.make_piece(keyed::serial_vectors(), columns, piece.size);
}

}  // namespace

bool is_untyped(const Schema& schema, std::span<const SharedSegment> segments, const std::string& column) {
  for (std::size_t axis = 0; axis < schema.axes.size(); ++axis) {
    const auto has_members = [&](const SharedSegment& one) { return one->dictionaries[axis]->null_code() > 0; };
    if (schema.axes[axis].name == column && std::ranges::any_of(segments, has_members)) return false;
  }
  return std::ranges::count(schema.measures, column, &Measure::name) == 0;
}

Schema widened_schema(const Schema& schema, std::span<const SharedSegment> segments, const std::string& column,
                      const Type& given) {
  const bool takes_any = is_untyped(schema, segments, column);
  Schema wider = schema;
  const auto widen = [&](Type& type, bool is_allowed) {
    const std::optional<Type> result = takes_any ? stored_type(given, Kind::text) : wider_type(type, given);
    if (!is_allowed || !result || result == type) throw InputError("No wider type holds the cube's values too.");
    type = *result;
  };
  for (Axis& axis : wider.axes) {
    const bool fits = axis.values == KeptValues::distinct || given.is_number() || given.is_time();
    const bool fits_buckets = axis.values != KeptValues::buckets || given.is_number();
    if (axis.name == column)
      widen(axis.type, axis.grain != Grain::none ? given.kind == Kind::timestamp : fits && fits_buckets);
  }
  for (Measure& measure : wider.measures) {
    if (measure.name == column) widen(measure.type, given.kind != Kind::text || measure.kept == keeps_count);
  }
  return wider;
}

SharedSegment widened_segment(keyed::Workspace& workspace, const Schema& schema, const Schema& wider,
                              const Segment& segment) {
  workspace.context().begin_stage("Widening a column", 1);
  Segment result{0, segment.rows, segment.dictionaries, segment.batch_ids, segment.table};
  std::vector<std::vector<Integer>> codes;
  for (std::size_t axis = 0; axis < schema.axes.size(); ++axis) {
    const Dictionary& members = *segment.dictionaries[axis];
    std::vector<Integer>& own = codes.emplace_back(members.size());
    std::iota(own.begin(), own.end(), 0);
    if (schema.axes[axis].type == wider.axes[axis].type) continue;
    result.dictionaries[axis] = share_dictionary(workspace.context().budget(host), wider.axes[axis],
                                                 widened_members(schema.axes[axis], wider.axes[axis], members, own));
  }
  for (Cuboid cuboid : std::span(segment.cuboids).first(schema.bases.size())) {
    for (keyed::Piece& piece : cuboid.pieces) piece = with_widened_extremes(workspace, schema, wider, cuboid, piece);
    const CuboidView view =
        recoded(cuboid, cuboid.axes, [&](int axis) { return std::span<const Integer>(codes[axis]); });
    result.cuboids.push_back(regroup(workspace, cuboid_spec_in(wider, result, cuboid.axes), {&view, 1}));
  }
  return finish_segment(workspace, wider, std::move(result));
}

}  // namespace orefold::cube
