#include "cube/segment.hpp"

#include <map>
#include <mutex>
#include <random>

namespace orefold::cube {
namespace {

/// A row is rewritten once for each tier that it climbs, and a query reads up to this many segments in each.
constexpr int tier_bits = 3;
constexpr int lowest_tier = 4;

void add_rollups(keyed::Workspace& workspace, const Schema& schema, Segment& segment, Index base) {
  const Mask other = base_axes(schema, base) & ~schema.all_dimensions();
  std::vector<Mask> rollups = schema.rollups;
  if (schema.chooses_rollups) {
    const std::vector<Index> members = cuboid_spec_in(schema, segment, schema.all_dimensions()).sizes;
    const Index values = other != 0 ? segment.dictionaries[std::countr_zero(other)]->size() : 1;
    rollups = choose_rollups(members, values, segment.cuboids[base].cells());
  }
  // Larger roll-ups come first, so that the others can be made from them.
  std::ranges::sort(rollups, std::greater{}, [](Mask axes) { return std::pair(std::popcount(axes), axes); });
  for (const Mask dimensions : rollups) {
    const Mask axes = dimensions | other;
    if (std::ranges::count(segment.cuboids, axes, &Cuboid::axes) > 0) continue;
    const CuboidView parent = projection(segment.covering(axes, other == 0), axes);
    segment.cuboids.push_back(regroup(workspace, cuboid_spec_in(schema, segment, axes), {&parent, 1}));
  }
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

const Cuboid& Segment::covering(Mask axes, bool needs_lanes) const {
  const auto cost = [&](const Cuboid& cuboid) {
    const bool serves = covers(cuboid.axes, axes) && !(needs_lanes && cuboid.lanes.empty());
    return std::pair(serves ? cuboid.cells() : INT64_MAX, std::popcount(cuboid.axes));
  };
  return *std::ranges::min_element(cuboids, {}, cost);
}

CuboidSpec cuboid_spec_in(const Schema& schema, const Segment& segment, Mask axes) {
  CuboidSpec target{axes};
  for (const int axis : members_of(axes)) target.sizes.push_back(segment.dictionaries[axis]->size());
  if (!covers(schema.all_dimensions(), axes)) return target;
  target.kept.emplace();
  for (const Measure& measure : schema.measures) target.kept->push_back(measure.kept);
  return target;
}

SharedSegment finish_segment(keyed::Workspace& workspace, const Schema& schema, Segment segment) {
  workspace.context().begin_stage("Rolling up", 1);
  for (Index base = 0; base < base_count(schema); ++base) add_rollups(workspace, schema, segment, base);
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
  for (Index base = 0; base < base_count(schema); ++base) {
    std::vector<CuboidView> views;
    for (std::size_t number = 0; number < segments.size(); ++number) {
      const auto codes_of = [&](int axis) { return std::span<const Integer>(unions[axis].codes[number]); };
      views.push_back(recoded(segments[number]->cuboids[base], codes_of));
    }
    merged.cuboids.push_back(regroup(workspace, cuboid_spec_in(schema, merged, base_axes(schema, base)), views));
  }
  return merged;
}

SharedSegment merge_segments(keyed::Workspace& workspace, const Schema& schema,
                             std::span<const SharedSegment> segments) {
  return finish_segment(workspace, schema, merge_bases(workspace, schema, segments));
}

SharedSegment filter_segment(keyed::Workspace& workspace, const Schema& schema, const Segment& segment, Index rows,
                             const std::function<std::vector<keyed::Condition>(const Cuboid&)>& filter_for) {
  Segment result{0, rows, {}, segment.batch_ids, {}};
  std::vector<std::vector<Integer>> codes(schema.axes.size());
  for (Index base = 0; base < base_count(schema); ++base) {
    const Mask axes = base_axes(schema, base);
    CuboidView view = projection(segment.cuboids[base], axes);
    view.filter = filter_for(segment.cuboids[base]);
    const Cuboid kept = regroup(workspace, cuboid_spec_in(schema, segment, axes), {&view, 1});

    const std::vector<int> new_axes = members_of(base == 0 ? axes : axes & ~schema.all_dimensions());
    std::vector<Presence> present;
    present.reserve(new_axes.size());
    for (const int axis : new_axes) {
      present.push_back({rank_in(axes, axis), keyed::absent, {0, segment.dictionaries[axis]->size() - 1}});
    }
    find_present(workspace, kept.pieces, present);
    for (std::size_t number = 0; const int axis : new_axes) {
      Dictionary members = pruned(*segment.dictionaries[axis], present[number++].flags, codes[axis]);
      result.dictionaries.push_back(
          share_dictionary(workspace.context().budget(host), schema.axes[axis], std::move(members)));
    }
    const CuboidView again = recoded(kept, [&](int axis) { return std::span<const Integer>(codes[axis]); });
    result.cuboids.push_back(regroup(workspace, cuboid_spec_in(schema, result, axes), {&again, 1}));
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
