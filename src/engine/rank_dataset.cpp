#include "engine/rank_dataset.hpp"

#include "engine/shard_set.hpp"
#include "reduce/sum_group.hpp"

namespace orefold {
namespace {

/// A sink that numbers a rank's rows from zero.
class OwnRowsSink final : public Sink {
 public:
  OwnRowsSink(Sink* sink, Index first_row) : sink_(sink), first_row_(first_row) {}

  void write(Index first_row, Index rows, const std::byte* output, Place from) override {
    sink_->write(first_row - first_row_, rows, output, from);
  }

  void write_items(Index first_row, const std::byte* items, Index bytes, Place from) override {
    sink_->write_items(first_row - first_row_, items, bytes, from);
  }

 private:
  Sink* sink_;
  Index first_row_;
};

/// Below this, the many messages of `merge_by_keys` cost more than the few of a tree.
constexpr Index least_divided_sums = 1 << 13;

Bytes share_of(int rank, const Ranks& ranks, const ExactSums& sums) {
  const std::vector<std::int64_t> words =
      sums.words_of(first_key_of(rank, ranks, sums), first_key_of(rank + 1, ranks, sums));
  const auto bytes = std::as_bytes(std::span(words));
  return {bytes.begin(), bytes.end()};
}

std::span<const std::int64_t> words_in(const Bytes& bytes) {
  return {reinterpret_cast<const std::int64_t*>(bytes.data()), bytes.size() / sizeof(std::int64_t)};
}

/// Each rank adds up its share of the keys. Unlike a tree, that takes no longer with more ranks.
void merge_by_keys(Ranks& ranks, ExactSums& sums) {
  const int own = ranks.rank();
  std::vector<Bytes> messages(ranks.size());
  for (int rank = 0; rank < ranks.size(); ++rank) {
    if (rank != own) messages[rank] = share_of(rank, ranks, sums);
  }
  for (const Bytes& received : ranks.all_to_all(std::move(messages))) {
    if (received.empty()) continue;
    sums.add_from(words_in(received), first_key_of(own, ranks, sums), first_key_of(own + 1, ranks, sums));
  }
}

/// Gives every rank the totals that the others have merged.
void exchange_shares(Ranks& ranks, ExactSums& sums) {
  const std::vector<Bytes> shares = ranks.all_gather(share_of(ranks.rank(), ranks, sums));
  for (int rank = 0; rank < ranks.size(); ++rank) {
    if (rank == ranks.rank()) continue;
    sums.set_from(words_in(shares[rank]), first_key_of(rank, ranks, sums), first_key_of(rank + 1, ranks, sums));
  }
}

/// Returns the reduction's sums if it has nothing else and they are many, and otherwise null.
ExactSums* divisible_sums(Reduction& reduction, int ranks) {
  auto* group = reduction.groups().size() == 1 ? dynamic_cast<SumGroup*>(reduction.groups()[0].get()) : nullptr;
  if (group == nullptr) return nullptr;
  ExactSums& sums = group->totals();
  return sums.keys() >= ranks && sums.keys() * sums.width() >= least_divided_sums ? &sums : nullptr;
}

/// The dataset of one MPI rank, whose folds are merged with those of all other ranks.
class RankDataset final : public ShardSet {
 public:
  RankDataset(Context& context, const DatasetMetadata& whole, const Part& own, const Workload& workload)
      : ShardSet(context, whole, {own}, workload),
        ranks_(context.ranks()),
        first_row_(own.first_row),
        own_rows_(own.source->count_rows(context)) {}

  Index own_rows() const override { return own_rows_; }
  bool is_distributed() const override { return true; }
  Shard* rank_shard() override { return only_shard(); }
  Index reduction_memory() const override { return ranks_.least(ShardSet::reduction_memory()) / copies_in_transit; }

  Reduction run(const Pass& pass, Sink* sink) override {
    auto [result, is_divided] = run_and_merge(pass, sink);
    if (is_divided) exchange_shares(ranks_, result.get<SumGroup>().totals());
    return std::move(result);
  }

  DividedSums fold_divided(const Pass& pass) override {
    auto [result, is_divided] = run_and_merge(pass, nullptr);
    context().count_pass();
    return DividedSums(std::move(result), is_divided ? &ranks_ : nullptr);
  }

  GatheredRows gather(std::span<const Index> rows) override {
    Archive wanted;
    wanted.put("rows", rows);
    ranks_.require_same(wanted.to_bytes());
    return assemble(zeroed_rows(0), ranks_.all_gather(gather_own(rows)));
  }

 private:
  struct Merged {
    Reduction result;
    bool is_divided;  ///< If true, only this rank's share of the keys has been merged.
  };

  Merged run_and_merge(const Pass& pass, Sink* sink) {
    OwnRowsSink shifted(sink, first_row_);
    std::optional<Reduction> total;
    if (!is_empty()) total = ShardSet::run(pass, sink != nullptr ? &shifted : nullptr);
    ranks_.require_same(pass.to_bytes());
    std::optional<Reduction> blank;
    Reduction& own = total ? *total : blank.emplace(pass.reduction(columns()));
    if (ExactSums* sums = divisible_sums(own, ranks_.size())) {
      merge_by_keys(ranks_, *sums);
      return {std::move(own), true};
    }
    const Bytes merged =
        ranks_.all_reduce([&] { return total ? total->to_bytes() : Bytes(); },
                          [&](const Bytes& later) { absorb(context(), pass, columns(), later, total); });
    if (ranks_.rank() > 0) {
      total.reset();
      absorb(context(), pass, columns(), merged, total);
    }
    return {std::move(total).value(), false};
  }

  Ranks& ranks_;
  Index first_row_;
  Index own_rows_;
};

}  // namespace

std::unique_ptr<Dataset> open_on_ranks(Context& context, const std::shared_ptr<Source>& own, const Workload& workload) {
  Ranks& ranks = context.ranks();
  std::vector<DatasetMetadata> parts;
  Index first_row = 0;
  for (const Bytes& metadata : ranks.all_gather(DatasetMetadata::of(context, *own).to_bytes())) {
    parts.push_back(DatasetMetadata::parse(metadata));
    if (std::ssize(parts) <= ranks.rank()) first_row += parts.back().rows;
  }
  const DatasetMetadata whole = DatasetMetadata::concatenate(parts);
  if (whole.rows == 0) return open_shard(context, own, workload, host);
  return std::make_unique<RankDataset>(context, whole, ShardSet::Part{own, first_row}, workload);
}

}  // namespace orefold
