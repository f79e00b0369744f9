#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core/context.hpp"
#include "data/encoding.hpp"
#include "data/source.hpp"
#include "engine/divided_sums.hpp"
#include "engine/pass.hpp"
#include "engine/queries.hpp"
#include "engine/sink.hpp"
#include "kernels/sparse_rows.hpp"

namespace orefold {

/// The encoded rows that `Dataset::gather` returns, with their weights. Ragged rows give only the weights.
struct GatheredRows {
  Points rows;
  std::vector<double> weights;
  SparseRows sparse{};  ///< Sparse rows are here, and not in `rows`.

  void append(const GatheredRows& others);

  static void fields(auto& self, auto&& visit) {
    visit("rows", self.rows);
    visit("weights", self.weights);
    visit("sparse", self.sparse);
  }
};

/// A driver's view of its rows: their shape, and the operations `fold`, `map` and `gather`. It hides where the rows
/// lie.
class Dataset {
 public:
  Dataset(const Dataset&) = delete;
  Dataset& operator=(const Dataset&) = delete;
  virtual ~Dataset() = default;

  Context& context() const { return context_; }

  /// Returns the number of rows, and reads a stream to its end if no pass has yet. A pass that never asks works while
  /// the stream is being read.
  virtual Index rows() const = 0;
  virtual std::optional<Index> known_rows() const = 0;

  /// Returns the number of rows whose outputs a map gives to this process.
  virtual Index own_rows() const { return rows(); }

  /// Returns whether other processes hold some of the rows.
  virtual bool is_distributed() const { return false; }

  /// Returns whether other processes hold all the rows, so that each pass waits for a scheduler.
  virtual bool is_remote() const { return false; }

  /// Returns the memory that a driver may plan a pass's reduction for. It is the same on every rank.
  virtual Index reduction_memory() const {
    return std::min(context_.budget(host).available(), context_.budget(place()).available());
  }

  /// These return the least and the greatest of a value that each copy of the driver has found for itself, such as its
  /// number of threads. Under MPI there is a copy on every rank, and all must decide alike.
  Index global_min(Index own) const { return context_.ranks().least(own); }
  Index global_max(Index own) const { return context_.ranks().most(own); }

  /// Returns the device of this process, for work on rows that a pass has gathered.
  virtual Place place() const = 0;

  /// Returns a block's number of dense or binned columns. `raw_columns` counts those before encoding, which the names
  /// are for.
  Index columns() const { return encoding_.output_columns(schema_.columns); }
  Index raw_columns() const { return schema_.columns; }
  const std::vector<std::string>& column_names() const { return schema_.names; }

  bool is_weighted() const { return schema_.weighted; }
  bool is_labelled() const { return schema_.labelled; }
  Index target_count() const { return schema_.target_count; }

  FeatureLayout layout() const { return encoding_.bins.empty() ? schema_.layout : FeatureLayout::binned; }
  bool is_sparse() const { return layout() == FeatureLayout::sparse; }

  /// These return the number of features of dense, binned or sparse rows, after and before encoding. Neither
  /// counts the sparse columns that are not kept.
  Index width() const { return is_sparse() ? raw_width() : columns(); }
  Index raw_width() const {
    if (!encoding_.kept_columns.empty()) return std::ssize(encoding_.kept_columns);
    return is_sparse() ? schema_.sparse_width : raw_columns();
  }

  /// Returns the type that results are rounded to: float32 for float32 data, otherwise float64.
  Scalar precision() const { return Encoding{}.output_type(schema_.type); }
  /// Returns the type of the values in a block.
  Scalar type() const { return encoding_.output_type(schema_.type); }
  const Encoding& encoding() const { return encoding_; }

  /// Sets the encoding through which later operations see the rows. Any row state is lost.
  void encode(Encoding encoding);

  Reduction fold(const Pass& pass) { return counted(pass, nullptr); }

  /// Folds for a driver that finishes each key of its sums separately, which spares ranks from exchanging the totals.
  virtual DividedSums fold_divided(const Pass& pass) { return DividedSums(fold(pass)); }

  /// Folds, and also gives `sink` one output for each row. Under MPI, a rank gets that of its own rows.
  Reduction map(const Pass& pass, Sink& sink) {
    sink.expect(own_rows());
    return counted(pass, &sink);
  }

  /// Returns the encoded rows with these numbers, in this order.
  virtual GatheredRows gather(std::span<const Index> rows) = 0;

  /// Calls `visit` for each batch of `own`, with the number of the batch's first query, as one stage of progress. Under
  /// MPI, all ranks visit the batches of all ranks in the same order, and the number is empty for another rank's.
  void for_each_query_batch(const Queries& own, Index longest_batch, const std::string& stage,
                            const std::function<void(const Queries&, std::optional<Index>)>& visit);

  /// Returns the shard that holds all the rows, or null if they are spread over several shards or processes. A resident
  /// path works on that shard directly, and must give the same bits as the passes that it replaces.
  virtual Shard* resident_shard() { return nullptr; }

  /// Returns the shard that holds all of this rank's rows, or null. It is for a resident path that exchanges its own
  /// sums among the ranks.
  virtual Shard* rank_shard() { return resident_shard(); }

  /// Runs a pass without counting it, for a dataset that is made of others. `sink` is null for a fold.
  virtual Reduction run(const Pass& pass, Sink* sink) = 0;

 protected:
  Dataset(Context& context, Schema schema) : context_(context), schema_(std::move(schema)) {}

  virtual void encoding_changed() = 0;

  /// Returns rows of zeros, for `gather` to fill.
  GatheredRows zeroed_rows(Index rows) const {
    return {{columns(), std::vector<double>(rows * columns())}, std::vector<double>(rows), {width()}};
  }

 private:
  Reduction counted(const Pass& pass, Sink* sink) {
    Reduction result = run(pass, sink);
    context_.count_pass();
    return result;
  }

  Context& context_;
  Schema schema_;
  Encoding encoding_;
};

}  // namespace orefold
