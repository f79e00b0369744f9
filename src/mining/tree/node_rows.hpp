#pragma once

#include <atomic>
#include <deque>

#include "mining/tree/split_evaluator.hpp"
#include "reduce/any_group.hpp"

namespace orefold::tree {

/// Describes what is stored for each of a node's rows.
struct NodeRowsShape {
  Scalar type;
  Index columns;
  bool is_weighted;

  Index row_bytes() const {
    return columns * size_of(type) + Index{sizeof(Label)} + (is_weighted ? Index{sizeof(Weight)} : 0);
  }
};

/// Views a node's rows, which are in no order and are stored one column after another.
struct NodeRowsView {
  NodeRowsShape shape;
  Index capacity;
  std::byte* memory;

  OREFOLD_SHARED Weight* weights() const { return shape.is_weighted ? reinterpret_cast<Weight*>(memory) : nullptr; }
  OREFOLD_SHARED Label* labels() const { return reinterpret_cast<Label*>(values(shape.columns)); }

  template <class T = std::byte>
  OREFOLD_SHARED T* values(Index column) const {
    const Index value_bytes = shape.type == Scalar::float32 ? 4 : 8;
    const Index before = (shape.is_weighted ? Index{sizeof(Weight)} : 0) + column * value_bytes;
    return reinterpret_cast<T*>(memory + before * capacity);
  }

  OREFOLD_SHARED double value(Index column, Index row) const {
    return shape.type == Scalar::float32 ? values<float>(column)[row] : values<double>(column)[row];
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
