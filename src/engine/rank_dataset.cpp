#include "engine/rank_dataset.hpp"

#include "engine/shard_set.hpp"

namespace orefold {
namespace {

/// Numbers a rank's rows from zero.
class OwnRowsSink final : public Sink {
 public:
  OwnRowsSink(Sink* sink, Index first_row) : sink_(sink), first_row_(first_row) {}

  void write(Index first_row, Index rows, const std::byte* output, Place from) override {
    sink_->write(first_row - first_row_, rows, output, from);
  }

 private:
  Sink* sink_;
  Index first_row_;
};

class RankDataset final : public ShardSet {
 public:
  RankDataset(Context& context, const Outline& whole, const Part& own, const Workload& workload)
      : ShardSet(context, whole, {own}, workload),
        ranks_(context.ranks()),
        first_row_(own.first_row),
        own_rows_(own.source->count_rows(context)) {}

  Index own_rows() const override { return own_rows_; }
  bool is_spread() const override { return true; }
  Index room() const override { return ranks_.least(ShardSet::room()) / copies_in_transit; }

  Reduction run(const Pass& pass, Sink* sink) override {
    OwnRowsSink shifted(sink, first_row_);
    std::optional<Reduction> total;
    if (!is_empty()) total = ShardSet::run(pass, sink != nullptr ? &shifted : nullptr);
    ranks_.require_same(pass.to_bytes());
    const Bytes merged =
        ranks_.all_reduce([&] { return total ? total->to_bytes() : Bytes(); },
                          [&](const Bytes& later) { absorb(context(), pass, columns(), later, total); });
    if (ranks_.rank() > 0) {
      total.reset();
      absorb(context(), pass, columns(), merged, total);
    }
    return std::move(total).value();
  }

  Gathered gather(std::span<const Index> rows) override {
    Archive wanted;
    wanted.put("rows", rows);
    ranks_.require_same(wanted.to_bytes());
    return assemble(room_to_gather(std::ssize(rows)), ranks_.all_gather(gather_own(rows)));
  }

 private:
  Ranks& ranks_;
  Index first_row_;
  Index own_rows_;
};

}  // namespace

std::unique_ptr<Dataset> open_on_ranks(Context& context, const std::shared_ptr<Source>& own, const Workload& workload) {
  Ranks& ranks = context.ranks();
  std::vector<Outline> parts;
  Index first_row = 0;
  for (const Bytes& outline : ranks.all_gather(Outline::of(context, *own).to_bytes())) {
    parts.push_back(Outline::parse(outline));
    if (std::ssize(parts) <= ranks.rank()) first_row += parts.back().rows;
  }
  const Outline whole = Outline::joining(parts);
  if (whole.rows == 0) return open_shard(context, own, workload, host);
  return std::make_unique<RankDataset>(context, whole, ShardSet::Part{own, first_row}, workload);
}

}  // namespace orefold
