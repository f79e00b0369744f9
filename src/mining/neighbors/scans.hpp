#pragma once

#include "kernels/query_scan.hpp"
#include "mining/neighbors/passes.hpp"

namespace orefold::neighbors {

/// Compares a batch of queries with blocks of rows, on one device.
class PairScan {
 public:
  virtual ~PairScan() = default;

  virtual Needs needs() const { return {}; }

  /// Offers every pair whose key is under its query's ceiling, and maybe some others. The handler is on the host.
  virtual void scan(const Block& block, ResultHandler& handler) = 0;
};

/// The comparison must outlive the scan.
std::unique_ptr<PairScan> cpu_scan(const Comparison& comparison, Shard& shard);
std::unique_ptr<PairScan> cpu_sparse_scan(const Comparison& comparison, Shard& shard);

/// Passes one worker's pairs within a fixed ceiling to some lists.
class RadiusHandler final : public ResultHandler {
 public:
  RadiusHandler(const RadiusPass& pass, RowLists& lists, int worker)
      : ceiling_(pass.ceiling), lists_(lists), worker_(worker) {}

  double ceiling(Index /*query*/) const override { return ceiling_; }
  void offer(Index query, std::span<const KeyedRow> entries) override { lists_.offer(worker_, query, entries); }

 private:
  double ceiling_;
  RowLists& lists_;
  int worker_;
};

/// Collects the lists of the queries from `first` to `last` inclusive, which one worker has to itself.
class LocalResultHandler final : public ResultHandler {
 public:
  LocalResultHandler(const NearestPass& pass, Index first, Index last)
      : pass_(pass), first_(first), lists_(last + 1 - first, TopRows(pass.length)) {}

  double ceiling(Index query) const override {
    return std::min(lists_[query - first_].cutoff().key, pass_.ceiling(query));
  }

  void offer(Index query, std::span<const KeyedRow> entries) override {
    for (const KeyedRow& entry : entries) (*this)[query].add(entry);
  }

  TopRows& operator[](Index query) { return lists_[query - first_]; }

 private:
  const NearestPass& pass_;
  Index first_;
  std::vector<TopRows> lists_;
};

/// Returns the step of a NearestPass that the tensor cores cannot take.
std::unique_ptr<Step> cuda_step_by_pairs(const NearestPass& pass, Shard& shard);

}  // namespace orefold::neighbors
