#pragma once

#include <atomic>
#include <deque>

#include "data/block.hpp"
#include "mining/tree/split_evaluator.hpp"
#include "reduce/any_group.hpp"

namespace orefold::tree {

/// Describes what is stored for each of a node's rows.
struct NodeRowsShape {
  Scalar type;
  Index columns;
  bool is_weighted;
  bool has_targets;  ///< Rows that have targets are always weighted.
  /// If it is set, the values lie row after row, and each row has its number. Otherwise they lie column after column.
  bool is_by_rows;

  /// Returns the number of arrays with eight bytes for each row. They come before the values and the labels.
  OREFOLD_SHARED Index wide_arrays() const { return Index{is_weighted} + Index{has_targets} + Index{is_by_rows}; }

  Index row_bytes() const { return 8 * wide_arrays() + columns * size_of(type) + Index{sizeof(Label)}; }
};

/// Views a node's rows, which are in no order. An array that the shape lacks is null.
struct NodeRowsView {
  NodeRowsShape shape;
  Index capacity;
  std::byte* memory;

  OREFOLD_SHARED Weight* weights() const { return shape.is_weighted ? wide<Weight>(0) : nullptr; }
  OREFOLD_SHARED double* targets() const { return shape.has_targets ? wide<double>(1) : nullptr; }
  OREFOLD_SHARED Index* numbers() const { return shape.is_by_rows ? wide<Index>(shape.wide_arrays() - 1) : nullptr; }
  OREFOLD_SHARED Label* labels() const { return reinterpret_cast<Label*>(values(shape.columns)); }

  /// Returns the start of a column. Values that lie row after row start at that of column 0.
  template <class T = std::byte>
  OREFOLD_SHARED T* values(Index column) const {
    const Index value_bytes = shape.type == Scalar::float32 ? 4 : 8;
    return reinterpret_cast<T*>(memory + (8 * shape.wide_arrays() + column * value_bytes) * capacity);
  }

  template <class T>
  OREFOLD_SHARED T& at(Index column, Index row) const {
    return shape.is_by_rows ? values<T>(0)[row * shape.columns + column] : values<T>(column)[row];
  }

  OREFOLD_SHARED double value(Index column, Index row) const {
    return shape.type == Scalar::float32 ? at<float>(column, row) : at<double>(column, row);
  }

  /// Stores all that a block's row has, except for its values.
  OREFOLD_SHARED void describe(Index place, const Block& block, Index row, Weight weight) const {
    if (shape.is_weighted) weights()[place] = weight;
    if (shape.has_targets) targets()[place] = block.targets[row];
    if (shape.is_by_rows) numbers()[place] = block.first_row + row;
    labels()[place] = shape.has_targets ? 0 : block.labels[row];
  }

  template <class T>
  OREFOLD_SHARED T* wide(Index array) const {
    return reinterpret_cast<T*>(memory) + array * capacity;
  }
};

/// Owns a copy of one node's rows, on the host or a GPU, from which the node's whole subtree is grown.
class NodeRows {
 public:
  NodeRows(Budget& budget, const NodeRowsShape& shape, Index capacity);

  NodeRowsView view() const { return {shape_, capacity_, memory_.data()}; }
  Place place() const { return memory_.place(); }
  Index rows() const { return rows_; }

  void move_to(Context& context, Place place);

  /// Faults in the pages of a new NodeRows on the host.
  void touch_pages(Context& context);

  /// Claims `count` places for the caller to fill, and returns the first. Any thread may call it.
  Index claim(Index count);

  /// Calls `use(array, bytes of an item)` for each of its arrays.
  void for_each_array(const std::function<void(std::byte*, Index)>& use) const;

  void release() { memory_ = {}; }

 private:
  NodeRowsShape shape_;
  Index capacity_;
  Buffer memory_;
  std::atomic<Index> rows_{0};
};

/// Gathers the rows of several nodes as a group of a reduction. Their sizes are known beforehand.
class NodeRowsGroup final : public AnyGroup {
 public:
  NodeRowsGroup(const NodeRowsShape& shape, std::vector<Index> sizes) : shape_(shape), sizes_(std::move(sizes)) {}

  Index size() const { return std::ssize(sizes_); }
  NodeRows& operator[](Index number) { return (*nodes_)[number]; }

  /// A GPU's step calls this in place of `open`.
  void allocate(Budget& budget);

  GroupSpec spec(Technique usual) const override;
  void open(Context& context, const Plan& plan, int workers, ReusableMemory& reusable) override;
  void close(Context& /*context*/, ReusableMemory& /*reusable*/) override {}
  void merge(Context& context, AnyGroup& other) override;
  void save(Archive& archive, const std::string& name) const override;
  void load(Context& context, const Archive& archive, const std::string& name) override;

 private:
  NodeRowsShape shape_;
  std::vector<Index> sizes_;
  std::unique_ptr<std::deque<NodeRows>> nodes_;
};

/// Throws an InputError unless a later pass has found what an earlier one counted.
void require_unchanged(bool is_unchanged);

}  // namespace orefold::tree
