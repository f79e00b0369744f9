#pragma once

#include <atomic>
#include <deque>

#include "mining/tree/judge.hpp"
#include "reduce/any_group.hpp"

namespace orefold::tree {

struct PileShape {
  Scalar type;
  Index columns;
  bool is_weighted;

  Index row_bytes() const {
    return columns * size_of(type) + Index{sizeof(Label)} + (is_weighted ? Index{sizeof(Weight)} : 0);
  }
};

/// A node's rows, in no order, with one column after another.
struct PileView {
  PileShape shape;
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

/// On the host or a GPU.
class Pile {
 public:
  Pile(Budget& budget, const PileShape& shape, Index capacity);

  PileView view() const { return {shape_, capacity_, memory_.data()}; }
  Place place() const { return memory_.place(); }
  Index rows() const { return rows_; }

  void move_to(Context& context, Place place);

  /// For a new pile on the host.
  void touch_pages(Context& context);

  /// The first of so many places, for the caller to fill. Any thread may ask.
  Index claim(Index count);

  /// Calls `use(array, bytes of an item)` for each of its arrays.
  void for_each_array(const std::function<void(std::byte*, Index)>& use) const;

  void release() { memory_ = {}; }

 private:
  PileShape shape_;
  Index capacity_;
  Buffer memory_;
  std::atomic<Index> rows_{0};
};

/// Piles as a group of a reduction. Their sizes are known beforehand.
class Piles final : public AnyGroup {
 public:
  Piles(const PileShape& shape, std::vector<Index> sizes) : shape_(shape), sizes_(std::move(sizes)) {}

  Index size() const { return std::ssize(sizes_); }
  Pile& operator[](Index number) { return (*piles_)[number]; }

  /// A GPU's step calls this in place of `open`.
  void allocate(Budget& budget);

  Demand demand(Technique usual) const override;
  void open(Context& context, const Plan& plan, int workers, Leftovers& leftovers) override;
  void close(Context& /*context*/, Leftovers& /*leftovers*/) override {}
  void merge(Context& context, AnyGroup& other) override;
  void save(Archive& archive, const std::string& name) const override;
  void load(Context& context, const Archive& archive, const std::string& name) override;

 private:
  PileShape shape_;
  std::vector<Index> sizes_;
  std::unique_ptr<std::deque<Pile>> piles_;
};

/// Throws an InputError unless a later pass has found what an earlier one counted.
void require_unchanged(bool is_unchanged);

}  // namespace orefold::tree
