#pragma once

#include "engine/dataset_metadata.hpp"
#include "engine/device_group.hpp"
#include "engine/shard.hpp"

namespace orefold {

/// The rows of a dataset that this process holds. Each part is split evenly over the devices, which work at once.
class ShardSet : public Dataset {
 public:
  /// A source, with the number of its first row in the whole dataset.
  struct Part {
    std::shared_ptr<Source> source;
    Index first_row;
  };

  /// The parts are in the order of their rows. Those without rows are left out.
  ShardSet(Context& context, const DatasetMetadata& whole, std::vector<Part> parts, const Workload& workload);

  Index rows() const override { return rows_; }
  std::optional<Index> known_rows() const override { return rows_; }
  Index reduction_memory() const override;
  Place place() const override { return place_; }

  /// Runs the pass over this process's rows alone.
  Reduction run(const Pass& pass, Sink* sink) override;

  /// Gathers this process's rows. Those of other processes stay zeros.
  GatheredRows gather(std::span<const Index> rows) override;

  bool is_empty() const { return shards_.empty(); }

  /// Gathers those of the rows that this process holds, as a message for `assemble`.
  Bytes gather_own(std::span<const Index> rows);

 protected:
  Shard* only_shard() const { return shards_.size() == 1 && !devices_ ? shards_.front().shard.get() : nullptr; }

  void encoding_changed() override { encode_shards(); }

 private:
  void encode_shards();
  void run_member(int member, const Pass& pass, Sink* sink, std::optional<Reduction>& total);
  int members() const { return devices_ ? devices_->size() : 1; }

  /// A shard, with the member of the device group that runs it.
  struct MemberShard {
    std::unique_ptr<Shard> shard;
    int member;
  };

  Index rows_;
  Place place_ = host;
  std::vector<Part> parts_;  // The shards may point into these.
  std::optional<DeviceGroup> devices_;
  std::vector<MemberShard> shards_;
};

/// A reduction that is sent is in memory several times over: as itself, as arrays and as bytes, on both sides.
inline constexpr Index copies_in_transit = 5;

/// Fills `all` from what every process's `gather_own` gave.
GatheredRows assemble(GatheredRows none, std::span<const Bytes> messages);

/// Merges a serialised reduction into `total`, which may be empty.
void absorb(Context& context, const Pass& pass, Index columns, std::span<const std::byte> message,
            std::optional<Reduction>& total);

}  // namespace orefold
