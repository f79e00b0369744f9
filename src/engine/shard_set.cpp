#include "engine/shard_set.hpp"

#include <algorithm>
#include <mutex>

namespace orefold {
namespace {

/// A sink that lets one thread write at a time. A sink may use the call's threads to fetch from a GPU, which only one
/// device's thread can do at once.
class SerialSink final : public Sink {
 public:
  explicit SerialSink(Sink* sink) : sink_(sink) {}

  void write(Index first_row, Index rows, const std::byte* output, Place from) override {
    const std::scoped_lock lock(mutex_);
    sink_->write(first_row, rows, output, from);
  }

  void write_items(Index first_row, const std::byte* items, Index bytes, Place from) override {
    const std::scoped_lock lock(mutex_);
    sink_->write_items(first_row, items, bytes, from);
  }

 private:
  Sink* sink_;
  std::mutex mutex_;
};

void merge_into(Context& context, Reduction part, std::optional<Reduction>& total) {
  if (total) return total->merge(context, part);
  total = std::move(part);
}

/// Splits the budget of a GPU that is named several times. A shard plans by the memory that is free, which it must not
/// lose to another meanwhile.
void divide_shared_gpus(DeviceGroup& devices, std::span<const Place> places) {
  for (int member = 0; const Place place : places) {
    Budget& budget = devices.context(member++).budget(place);
    if (const Index rivals = std::ranges::count(places, place); rivals > 1)
      budget = {place, budget.available() / rivals};
  }
}

/// Rows from several shards, and the position of each among those that were asked for.
struct PlacedRows {
  GatheredRows found{};
  std::vector<Index> positions{};

  void gather_from(Shard& shard, std::span<const Index> rows) {
    std::vector<Index> own;
    for (Index position = 0; position < std::ssize(rows); ++position) {
      if (rows[position] < shard.first_row() || rows[position] >= shard.first_row() + shard.rows()) continue;
      positions.push_back(position);
      own.push_back(rows[position]);
    }
    if (!own.empty()) found.append(shard.gather(own));
  }

  GatheredRows in_order() const {
    std::vector<Index> order(positions.size());
    std::vector<double> weights(positions.size());
    for (Index number = 0; number < std::ssize(positions); ++number) {
      order.at(positions[number]) = number;
      weights.at(positions[number]) = found.weights.at(number);
    }
    return {chosen_from(found.rows, order), std::move(weights),
            found.sparse.count() > 0 ? chosen_from(found.sparse, order) : found.sparse};
  }

  static void fields(auto& self, auto&& visit) {
    visit("found", self.found);
    visit("positions", self.positions);
  }
};

}  // namespace

ShardSet::ShardSet(Context& context, const DatasetMetadata& whole, std::vector<Part> parts, const Workload& workload)
    : Dataset(context, whole.schema), rows_(whole.rows), parts_(std::move(parts)) {
  std::erase_if(parts_, [&](const Part& part) { return part.source->count_rows(context) == 0; });
  if (parts_.empty()) return;
  std::vector<Source*> sources(parts_.size());
  std::ranges::transform(parts_, sources.begin(), [](const Part& part) { return part.source.get(); });
  const std::vector<Place> places = choose_places(context, sources, workload);
  place_ = places.front();
  if (places.size() > 1) divide_shared_gpus(devices_.emplace(context, places), places);
  for (const auto& [source, first_row] : parts_) {
    if (!devices_) {
      shards_.push_back({open_shard(context, source, workload, place_, first_row), 0});
      continue;
    }
    const Index rows = source->count_rows(context);
    for (int member = 0; member < devices_->size(); ++member) {
      const Index first = rows * member / devices_->size();
      const Index count = rows * (member + 1) / devices_->size() - first;
      if (count == 0) continue;
      const std::shared_ptr<Source> slice = source->slice(context, first, count);
      shards_.push_back(
          {open_shard(devices_->context(member), slice, workload, places[member], first_row + first), member});
    }
  }
  encode_shards();
}

void ShardSet::encode_shards() {
  for (const MemberShard& held : shards_) {
    Encoding own = encoding();
    own.widens = own.widens || held.shard->precision() != precision();
    held.shard->encode(std::move(own));
  }
}

Index ShardSet::reduction_memory() const {
  Index least = context().budget(host).available();
  for (const MemberShard& held : shards_) least = std::min(least, held.shard->reduction_memory());
  // Each member may have a shard's result beside its total.
  return shards_.size() > 1 ? least / (2 * Index{members()}) : least;
}

void ShardSet::run_member(int member, const Pass& pass, Sink* sink, std::optional<Reduction>& total) {
  for (const auto& [shard, owner] : shards_) {
    if (owner != member) continue;
    // A shard that is short of memory frees only its own, so the others are asked here.
    for (const auto free : {&Shard::drop_caches, &Shard::spill_row_state}) {
      for (const MemberShard& other : shards_) {
        if (shard->budget().available() >= shard->budget().limit() / 8) break;
        if (other.member == member && other.shard != shard) std::invoke(free, *other.shard);
      }
    }
    merge_into(shard->context(), shard->run(pass, sink), total);
  }
}

Reduction ShardSet::run(const Pass& pass, Sink* sink) {
  std::optional<Reduction> total;
  if (devices_) {
    SerialSink serial(sink);
    std::vector<std::optional<Reduction>> results(members());
    devices_->run([&](int member) { run_member(member, pass, sink != nullptr ? &serial : nullptr, results[member]); });
    for (std::optional<Reduction>& result : results) {
      if (result) merge_into(context(), std::move(*result), total);
    }
  } else {
    run_member(0, pass, sink, total);
  }
  return total ? std::move(*total) : pass.reduction(columns());
}

GatheredRows ShardSet::gather(std::span<const Index> rows) {
  PlacedRows all{zeroed_rows(0)};
  for (const MemberShard& held : shards_) all.gather_from(*held.shard, rows);
  return all.in_order();
}

Bytes ShardSet::gather_own(std::span<const Index> rows) {
  PlacedRows own{zeroed_rows(0)};
  for (const MemberShard& held : shards_) own.gather_from(*held.shard, rows);
  Archive archive;
  archive.put("rows", own);
  return archive.to_bytes();
}

GatheredRows assemble(GatheredRows none, std::span<const Bytes> messages) {
  PlacedRows all{std::move(none)};
  for (const Bytes& message : messages) {
    const auto part = Archive::parse(message).get<PlacedRows>("rows");
    all.found.append(part.found);
    all.positions.insert(all.positions.end(), part.positions.begin(), part.positions.end());
  }
  return all.in_order();
}

void absorb(Context& context, const Pass& pass, Index columns, std::span<const std::byte> message,
            std::optional<Reduction>& total) {
  Reduction received = pass.reduction(columns);
  received.load(context, message);
  merge_into(context, std::move(received), total);
}

}  // namespace orefold
