#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "core/context.hpp"
#include "data/encoding.hpp"
#include "data/source.hpp"
#include "engine/divided_sums.hpp"
#include "engine/pass.hpp"
#include "engine/sink.hpp"
#include "kernels/points.hpp"

namespace orefold {

struct Gathered {
  Points rows;
  std::vector<double> weights;
};

/// All that a driver knows of its rows: their shape, and three verbs. It cannot tell where they lie.
class Dataset {
 public:
  Dataset(const Dataset&) = delete;
  Dataset& operator=(const Dataset&) = delete;
  virtual ~Dataset() = default;

  Context& context() const { return context_; }

  /// Reads a stream to its end, if no pass has yet. A pass that never asks works while the stream is being read.
  virtual Index rows() const = 0;
  virtual std::optional<Index> known_rows() const = 0;

  /// The rows whose outputs a map gives to this process.
  virtual Index own_rows() const { return rows(); }

  /// Whether other processes hold some of the rows.
  virtual bool is_spread() const { return false; }

  /// The memory that a driver may plan a pass's reduction for. It is the same on every rank.
  virtual Index room() const {
    return std::min(context_.budget(host).available(), context_.budget(place()).available());
  }

  /// The device of this process, for work on rows that a pass has gathered.
  virtual Place place() const = 0;

  /// Of a block. `raw_columns` are those before encoding, which the names are for.
  Index columns() const { return encoding_.output_columns(schema_.columns); }
  Index raw_columns() const { return schema_.columns; }
  const std::vector<std::string>& column_names() const { return schema_.names; }

  bool is_weighted() const { return schema_.weighted; }

  /// If so, only passes that read a shard's attached entries apply. Those have `width` columns.
  bool is_sparse() const { return schema_.sparse_width > 0; }
  Index width() const { return is_sparse() ? schema_.sparse_width : columns(); }

  /// The type that results are rounded to: float32 for float32 data, otherwise float64.
  Scalar precision() const { return Encoding{}.output_type(schema_.type); }
  /// The type of the values in a block.
  Scalar type() const { return encoding_.output_type(schema_.type); }
  const Encoding& encoding() const { return encoding_; }

  /// Changes how later verbs see the rows.
  void encode(Encoding encoding) {
    encoding_ = std::move(encoding);
    encoding_changed();
  }

  Reduction fold(const Pass& pass) { return counted(pass, nullptr); }

  /// A fold for a driver that finishes each key of its sums apart, which spares ranks from exchanging the totals.
  virtual DividedSums fold_divided(const Pass& pass) { return DividedSums(fold(pass)); }

  /// A fold that also gives `sink` one output for each row.
  Reduction map(const Pass& pass, Sink& sink) {
    sink.expect(own_rows());
    return counted(pass, &sink);
  }

  /// The encoded rows with these numbers, in this order.
  virtual Gathered gather(std::span<const Index> rows) = 0;

  /// `fold` or `map`, for a dataset that is made of others.
  virtual Reduction run(const Pass& pass, Sink* sink) = 0;

 protected:
  Dataset(Context& context, Schema schema) : context_(context), schema_(std::move(schema)) {}

  virtual void encoding_changed() = 0;

  /// Zeros, for `gather` to fill.
  Gathered room_to_gather(Index rows) const {
    return {{columns(), std::vector<double>(rows * columns())}, std::vector<double>(rows)};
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
