#include "cube/cuboid.hpp"

#include <set>

#include "cube/calendar.hpp"
#include "cube/dictionary.hpp"

namespace orefold::cube {
namespace {

using keyed::absent;

int flag_of(AggregatePart part) {
  switch (part) {
    case AggregatePart::min: return keeps_min;
    case AggregatePart::max: return keeps_max;
    case AggregatePart::squares: return keeps_squares;
    case AggregatePart::products: return keeps_products;
    case AggregatePart::count: return keeps_count;
    default: return keeps_sum;
  }
}

bool is_all_zeros(const Cuboid& cuboid, int column) {
  return std::ranges::all_of(cuboid.pieces, [&](const keyed::Piece& piece) {
    return piece.ranges[column].least == 0 && piece.ranges[column].most == 0;
  });
}

/// Returns the wanted lanes that any of the cuboids has, except sums of nothing but zeros.
std::set<LaneId> lanes_to_read(std::span<const int> kept, std::span<const CuboidView> views) {
  std::set<LaneId> found;
  for (const CuboidView& view : views) {
    for (const LaneId& id : view.cuboid->lanes) {
      if (id.part == AggregatePart::rows || (kept[id.measure] & flag_of(id.part)) == 0) continue;
      if (id.part < AggregatePart::sum || !is_all_zeros(*view.cuboid, view.cuboid->column_of(id))) found.insert(id);
    }
  }
  return found;
}

/// Plans the lanes of a regrouping, and fills `sources` with the id of each lane that they read.
LaneList plan_lanes(const std::set<LaneId>& found, std::vector<LaneId>& sources) {
  const auto source_of = [&](const LaneId& id) {
    sources.push_back(id);
    return static_cast<int>(sources.size()) - 1;
  };
  LaneList list;
  list.add({}, {.term = {source_of({})}});
  int count_lane = absent;
  for (auto next = found.begin(); next != found.end();) {
    const LaneId id = *next++;
    if (id.measure != list.ids.back().measure) count_lane = absent;
    if (id.part == AggregatePart::min || id.part == AggregatePart::max) {
      list.add_extreme(id, source_of(id), count_lane != absent ? list.lanes[count_lane].term.column : absent,
                       count_lane);
    } else if (has_digits(id.part)) {
      next = found.upper_bound({id.measure, id.part, INT32_MAX});
      std::vector<keyed::Term> digits;
      for (LaneId digit = id; digit <= *std::prev(next); ++digit.position) {
        digits.push_back({found.contains(digit) ? source_of(digit) : absent});
      }
      list.add_digits(id, digits);
    } else {
      const int lane = list.add(id, {.term = {source_of(id)}});
      if (id.part == AggregatePart::count) count_lane = lane;
    }
  }
  return list;
}

}  // namespace

Index Cuboid::bytes() const {
  Index bytes = 0;
  for (const keyed::Piece& piece : pieces) bytes += piece.blob->bytes();
  return bytes;
}

int Cuboid::column_of(const LaneId& lane) const {
  const auto found = std::ranges::find(lanes, lane);
  if (found != lanes.end()) return std::popcount(axes) + static_cast<int>(found - lanes.begin());
  return lane.part == AggregatePart::count ? column_of({}) : absent;
}

std::vector<std::string> declarations_of(const Schema& schema, Mask axes, const Coarsening& coarsening) {
  std::vector<std::string> names = schema.declarations_of(axes);
  for (std::string& name : names) {
    if (coarsening.grain != Grain::none && name == schema.axes[coarsening.axis].name)
      name.append(":").append(name_of(coarsening.grain));
  }
  return names;
}

int LaneList::add(const LaneId& id, const keyed::Lane& lane) {
  ids.push_back(id);
  lanes.push_back(lane);
  return static_cast<int>(lanes.size()) - 1;
}

void LaneList::add_extreme(const LaneId& id, int source, int guard, int counted_by) {
  const keyed::Combine combine = id.part == AggregatePart::min ? keyed::Combine::min : keyed::Combine::max;
  add(id, {combine, {source, guard, {.otherwise = keyed::identity_of(combine)}}, counted_by});
}

void LaneList::add_digits(const LaneId& lowest, std::span<const keyed::Term> digits) {
  LaneId id = lowest;
  for (const keyed::Term& digit : digits) {
    add(id, {.term = digit, .carries = true});
    ++id.position;
  }
  add(id, {});
}

std::vector<keyed::KeyField> CuboidSpec::key() const {
  std::vector<keyed::KeyField> fields;
  fields.reserve(sizes.size());
  for (const Index size : sizes) fields.push_back({code_bits(size)});
  return fields;
}

Cuboid regroup(keyed::Workspace& workspace, const CuboidSpec& target, std::span<const CuboidView> views) {
  std::vector<LaneId> sources;
  const LaneList list = target.kept ? plan_lanes(lanes_to_read(*target.kept, views), sources) : LaneList{};
  std::vector<keyed::ReduceInput> inputs;
  for (const auto& [cuboid, filter, key] : views) {
    inputs.push_back({cuboid->pieces, filter, key});
    for (const LaneId& source : sources) inputs.back().sources.push_back(cuboid->column_of(source));
  }
  return {target.axes, list.ids, keyed::reduce_by_key(workspace, {target.key(), list.lanes}, inputs)};
}

CuboidView projection(const Cuboid& cuboid, Mask axes) {
  CuboidView view{&cuboid};
  for (const int axis : members_of(axes)) view.key.push_back(cuboid.codes_of(axis));
  return view;
}

}  // namespace orefold::cube
