#include "cube/segment.hpp"

#include <map>
#include <mutex>
#include <numeric>
#include <random>

#include "cube/calendar.hpp"
#include "cube/member_runs.hpp"

namespace orefold::cube {
namespace {

/// A row is rewritten once for each tier that it climbs, and a query reads up to this many segments in each.
constexpr int tier_bits = 3;
constexpr int lowest_tier = 4;

/// Lists the roll-ups that a segment is to have. Larger ones come first, so that the others can be made from them.
std::vector<RollupChoice> rollups_of(const Schema& schema, const Segment& segment) {
  std::vector<RollupChoice> rollups;
  rollups.reserve(schema.cuboids.size());
  for (const Mask axes : schema.cuboids) rollups.push_back({axes});
  for (const Cuboid& base : segment.cuboids) {
    const Mask other = base.axes & ~schema.all_dimensions();
    for (const Mask dimensions : schema.rollups) rollups.push_back({schema.with_coarser_grains(dimensions) | other});
    if (!schema.chooses_rollups || !covers(base.axes, schema.all_dimensions())) continue;
    for (const auto& [dimensions, coarsening] : choose_rollups(schema, segment, base))
      rollups.push_back({schema.with_coarser_grains(dimensions) | other, coarsening});
  }
  std::ranges::sort(rollups, std::greater{}, [](const RollupChoice& each) {
    return std::tuple(std::popcount(each.axes), each.axes, -static_cast<int>(each.coarsening.grain));
  });
  return rollups;
}

Cuboid rolled_up(keyed::Workspace& workspace, const Schema& schema, const Segment& segment,
                 const RollupChoice& wanted) {
  const int time = wanted.coarsening.axis;
  const Grain grain = wanted.coarsening.grain;
  const Cuboid& parent = segment.covering(
      schema, wanted.axes, [&](const Coarsening& own) { return own.axis == time && nests_in(own.grain, grain); });
  CuboidView view = projection(parent, wanted.axes);
  const CuboidSpec target = cuboid_spec_in(schema, segment, wanted.axes);
  if (grain == Grain::none) return regroup(workspace, target, {&view, 1});

  // Periods are numbered while the cells are aggregated, since a narrow key is much faster.
  const int column = rank_in(wanted.axes, time);
  const Runs runs = runs_by_period(schema.axes[time], *segment.dictionaries[time], grain);
  std::vector<Integer> numbers(runs.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  numbers = repeated_over(runs, numbers, target.sizes[column]);
  view.key[column] = {table_term(rank_in(parent.axes, time), numbers)};
  CuboidSpec by_number = target;
  by_number.sizes[column] = std::ssize(runs);
  const Cuboid numbered = regroup(workspace, by_number, {&view, 1});
  view = projection(numbered, wanted.axes);
  view.key[column] = {table_term(column, runs)};
  Cuboid cuboid = regroup(workspace, target, {&view, 1});
  cuboid.coarsening = wanted.coarsening;
  return cuboid;
}

/// Returns a dictionary of the flagged members. `codes` gets the new code of each old one.
Dictionary pruned(const Dictionary& whole, std::span<const std::uint8_t> flags, std::vector<Integer>& codes) {
  Dictionary kept;
  for (Index code = 0; code < whole.size(); ++code) {
    codes.push_back(kept.size());
    if (flags[code] == 0) continue;
    if (code == whole.null_code()) {
      kept.has_null = true;
    } else if (whole.ordinals.empty()) {
      kept.texts.push_back(whole.texts[code]);
    } else {
      kept.ordinals.push_back(whole.ordinals[code]);
    }
  }
  return kept;
}

/// Returns flags for each column, on the workspace's device, of the values that occur in a share of the pieces.
std::vector<Buffer> mark_present(keyed::Workspace& workspace, std::span<const keyed::Piece> pieces,
                                 keyed::DeviceShare share, std::span<Presence* const> columns) {
  std::vector<Buffer> flags;
  for (const Presence* presence : columns) {
    flags.push_back(workspace.budget().allocate(std::ssize(presence->flags), "a dictionary"));
    workspace.vectors().clear(flags.back().data(), std::ssize(presence->flags));
  }
  workspace.open_each(pieces, share, [&](Index number, const keyed::OpenPiece& opened, keyed::Vectors& own) {
    const keyed::Piece& piece = pieces[number];
    for (std::size_t position = 0; const Presence* presence : columns) {
      auto* marks = flags[position++].data<std::uint8_t>();
      if (presence->guard != keyed::absent && piece.ranges[presence->guard].most == 0) continue;
      own.mark(opened.columns[presence->column], piece.size, presence->range.least, marks);
    }
  });
  return flags;
}

void add_present(keyed::Workspace& workspace, std::span<const keyed::Piece> pieces,
                 std::span<Presence* const> columns) {
  if (pieces.empty() || columns.empty()) return;
  std::mutex mutex;
  workspace.on_each_device([&](keyed::Workspace& own, keyed::DeviceShare share) {
    const std::vector<Buffer> marks = mark_present(own, pieces, share, columns);
    const std::scoped_lock lock(mutex);
    for (std::size_t position = 0; Presence* presence : columns) {
      std::vector<std::uint8_t> flags(presence->flags.size());
      if (!flags.empty()) own.vectors().copy(flags.data(), marks[position].data(), std::ssize(flags));
      std::ranges::transform(flags, presence->flags, presence->flags.begin(), std::bit_or{});
      ++position;
    }
  });
}

}  // namespace

bool Segment::has_batch(std::string_view id) const {
  Index low = 0;
  for (Index high = batch_ids.size(); low < high;) {
    const Index middle = (low + high) / 2;
    (batch_ids[middle] < id ? low : high) = batch_ids[middle] < id ? middle + 1 : middle;
  }
  return low < batch_ids.size() && batch_ids[low] == id;
}

const Cuboid& Segment::covering(const Schema& schema, Mask axes,
                                const std::function<bool(const Coarsening&)>& suffices) const {
  const auto is_fine_enough = [&](const Coarsening& own) {
    return own.grain == Grain::none || !covers(axes, bit(own.axis)) || (suffices && suffices(own));
  };
  const auto cost = [&](const Cuboid& cuboid) {
    const bool serves = schema.can_roll_up(cuboid.axes, axes) && is_fine_enough(cuboid.coarsening);
    return std::pair(serves ? cuboid.cells() : INT64_MAX, std::popcount(cuboid.axes));
  };
  return *std::ranges::min_element(cuboids, {}, cost);
}

CuboidSpec cuboid_spec_in(const Schema& schema, const Segment& segment, Mask axes) {
  CuboidSpec target{axes};
  for (const int axis : members_of(axes)) target.sizes.push_back(segment.dictionaries[axis]->size());
  const Mask other = axes & ~schema.all_dimensions();
  if (other != 0 && schema.axes[std::countr_zero(other)].values == KeptValues::distinct) return target;
  target.kept.emplace();
  for (const Measure& measure : schema.measures) target.kept->push_back(other == 0 ? measure.kept : 0);
  return target;
}

Segment table_segment(const Schema& schema, std::string table) {
  Segment segment{.dictionaries = {schema.axes.size(), std::make_shared<Dictionary>()}, .table = std::move(table)};
  for (const Mask base : schema.bases)
    segment.cuboids.push_back({base, std::vector<LaneId>(cuboid_spec_in(schema, segment, base).kept ? 1 : 0), {}});
  return segment;
}

SharedSegment finish_segment(keyed::Workspace& workspace, const Schema& schema, Segment segment) {
  workspace.context().begin_stage("Rolling up", 1);
  for (const RollupChoice& wanted : rollups_of(schema, segment)) {
    const auto is_it = [&](const Cuboid& made) {
      return made.axes == wanted.axes && made.coarsening == wanted.coarsening;
    };
    if (std::ranges::none_of(segment.cuboids, is_it))
      segment.cuboids.push_back(rolled_up(workspace, schema, segment, wanted));
  }
  std::random_device entropy;
  segment.id = Word{entropy()} << 32 | entropy();
  return std::make_shared<Segment>(std::move(segment));
}

Segment merge_bases(keyed::Workspace& workspace, const Schema& schema, std::span<const SharedSegment> segments) {
  workspace.context().begin_stage("Merging", 1);
  Segment merged;
  std::vector<std::string_view> batch_ids;
  for (const SharedSegment& segment : segments) {
    merged.rows += segment->rows;
    for (Index number = 0; number < segment->batch_ids.size(); ++number)
      batch_ids.push_back(segment->batch_ids[number]);
  }
  std::ranges::sort(batch_ids);
  for (const std::string_view id : batch_ids) merged.batch_ids.push_back(id);

  std::vector<MergedDictionary> unions;
  for (std::size_t axis = 0; axis < schema.axes.size(); ++axis) {
    std::vector<SharedDictionary> dictionaries;
    for (const SharedSegment& segment : segments) dictionaries.push_back(segment->dictionaries[axis]);
    unions.push_back(merge_dictionaries(workspace.context().budget(host), schema.axes[axis], dictionaries));
    merged.dictionaries.push_back(unions.back().all);
  }
  for (const Mask base : schema.bases) {
    std::vector<CuboidView> views;
    for (std::size_t number = 0; number < segments.size(); ++number) {
      const auto codes_of = [&](int axis) { return std::span<const Integer>(unions[axis].codes[number]); };
      views.push_back(recoded(segments[number]->covering(schema, base), base, codes_of));
    }
    merged.cuboids.push_back(regroup(workspace, cuboid_spec_in(schema, merged, base), views));
  }
  return merged;
}

SharedSegment merge_segments(keyed::Workspace& workspace, const Schema& schema,
                             std::span<const SharedSegment> segments) {
  return finish_segment(workspace, schema, merge_bases(workspace, schema, segments));
}

SharedSegment filter_segment(keyed::Workspace& workspace, const Schema& schema, const Segment& segment, Index rows,
                             const std::function<std::vector<keyed::Condition>(const Cuboid&)>& filter_for) {
  std::vector<Cuboid> kept;
  for (const Cuboid& base : std::span(segment.cuboids).first(schema.bases.size())) {
    CuboidView view = projection(base, base.axes);
    view.filter = filter_for(base);
    kept.push_back(regroup(workspace, cuboid_spec_in(schema, segment, base.axes), {&view, 1}));
  }
  Segment result{.rows = rows, .batch_ids = segment.batch_ids};
  std::vector<std::vector<Integer>> codes(schema.axes.size());
  for (int axis = 0; axis < std::ssize(schema.axes); ++axis) {
    const Cuboid& base = *std::ranges::find_if(kept, [&](const Cuboid& one) { return covers(one.axes, bit(axis)); });
    Presence present{rank_in(base.axes, axis), keyed::absent, {0, segment.dictionaries[axis]->size() - 1}};
    find_present(workspace, base.pieces, {&present, 1});
    Dictionary members = pruned(*segment.dictionaries[axis], present.flags, codes[axis]);
    result.dictionaries.push_back(
        share_dictionary(workspace.context().budget(host), schema.axes[axis], std::move(members)));
  }
  for (Cuboid& base : kept) {
    const CuboidView again = recoded(base, base.axes, [&](int axis) { return std::span<const Integer>(codes[axis]); });
    result.cuboids.push_back(regroup(workspace, cuboid_spec_in(schema, result, base.axes), {&again, 1}));
    base = {};
  }
  return finish_segment(workspace, schema, std::move(result));
}

std::vector<SharedSegment> full_tier(std::span<const SharedSegment> segments) {
  std::map<int, std::vector<SharedSegment>> tiers;
  for (const SharedSegment& segment : segments) {
    Index cells = 0;
    for (const Cuboid& cuboid : segment->cuboids) cells = std::max(cells, cuboid.cells());
    const int tier = code_bits(cells + segment->batch_ids.size()) / tier_bits;
    tiers[std::max(tier, lowest_tier)].push_back(segment);
  }
  for (const auto& [tier, members] : tiers) {
    if (members.size() >= 1U << tier_bits) return members;
  }
  return {};
}

void find_present(keyed::Workspace& workspace, std::span<const keyed::Piece> pieces, std::span<Presence> columns) {
  std::vector<Presence*> open;
  for (Presence& presence : columns) {
    presence.flags.resize(presence.range.spread() + 1);
    open.push_back(&presence);
  }
  // A column that shows every value early needs no more reading. The split is at a multiple of the number of devices,
  // so that each piece keeps its device.
  const Index early = std::ssize(pieces) / 16 / workspace.devices() * workspace.devices();
  add_present(workspace, pieces.first(early), open);
  std::erase_if(open, [](const Presence* presence) { return std::ranges::count(presence->flags, 0) == 0; });
  add_present(workspace, pieces.subspan(early), open);
}

}  // namespace orefold::cube
