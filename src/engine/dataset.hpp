#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/context.hpp"
#include "data/encoding.hpp"
#include "data/table.hpp"
#include "engine/pass.hpp"
#include "engine/sink.hpp"
#include "kernels/points.hpp"

namespace orefold {

struct Gathered {
  Points rows;
  std::vector<double> weights;
};

/// All that a driver knows of its rows: their shape, and three verbs. It cannot tell where they are.
class Dataset {
 public:
  Dataset(const Dataset&) = delete;
  Dataset& operator=(const Dataset&) = delete;
  virtual ~Dataset() = default;

  Context& context() const { return context_; }
  Index rows() const { return rows_; }
  Index columns() const { return columns_; }
  const std::vector<std::string>& column_names() const { return names_; }

  /// The type that results are rounded to: float32 for float32 data, otherwise float64.
  Scalar precision() const { return Encoding{}.output_type(source_type_); }
  /// The type of the values in a block.
  Scalar type() const { return encoding_.output_type(source_type_); }
  const Encoding& encoding() const { return encoding_; }

  /// Changes how later verbs see the rows.
  void encode(Encoding encoding) {
    encoding_ = std::move(encoding);
    encoding_changed();
  }

  Reduction fold(const Pass& pass) { return counted(pass, nullptr); }

  /// A fold that also gives `sink` one output for each row.
  Reduction map(const Pass& pass, Sink& sink) { return counted(pass, &sink); }

  /// The encoded rows with these numbers, in this order.
  virtual Gathered gather(std::span<const Index> rows) = 0;

  /// `fold` or `map`, for a dataset that is made of others.
  virtual Reduction run(const Pass& pass, Sink* sink) = 0;

 protected:
  Dataset(Context& context, const Table& table)
      : context_(context),
        rows_(table.values.rows),
        columns_(table.values.columns),
        source_type_(table.values.type),
        names_(table.names) {}

  virtual void encoding_changed() = 0;

 private:
  Reduction counted(const Pass& pass, Sink* sink) {
    Reduction result = run(pass, sink);
    context_.count_pass();
    return result;
  }

  Context& context_;
  Index rows_;
  Index columns_;
  Scalar source_type_;
  std::vector<std::string> names_;
  Encoding encoding_;
};

}  // namespace orefold
