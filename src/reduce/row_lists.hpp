#pragma once

#include <optional>
#include <span>

#include "core/host_array.hpp"
#include "kernels/keyed_row.hpp"
#include "reduce/any_group.hpp"

namespace orefold {

/// A group of lists, each of which keeps every row that it is offered. Each worker appends to memory of its own.
class RowLists final : public AnyGroup {
 public:
  /// A row with the number of its list.
  struct Entry {
    Index list;
    KeyedRow row;
  };

  /// The lists one after another. List i starts at `starts[i]`.
  struct Sorted {
    std::vector<Index> starts;
    HostArray<KeyedRow> rows;
  };

  RowLists(Index count, std::string name) : count_(count), name_(std::move(name)) {}

  /// Makes room for some workers, as `open` does.
  void start(Context& context, int workers);
  void offer(int worker, Index list, std::span<const KeyedRow> entries);

  /// Empties the lists into the result, in the order of the keys or else of the rows' numbers.
  Sorted take_sorted(Context& context, bool by_key);

  GroupSpec spec(Technique /*usual*/) const override { return {.name = name_, .asked = Technique::replication}; }
  void open(Context& context, const Plan& /*plan*/, int workers, ReusableMemory& /*reusable*/) override {
    start(context, workers);
  }
  void close(Context& /*context*/, ReusableMemory& /*reusable*/) override {}
  void merge(Context& context, AnyGroup& other) override;
  void save(Archive& archive, const std::string& name) const override;
  void load(Context& context, const Archive& archive, const std::string& name) override;

 private:
  /// One worker's entries. Every chunk but the last is full.
  struct alignas(64) Part {
    std::vector<HostArray<Entry>> chunks;
    Index used = 0;  ///< The last chunk has this many.
  };

  template <class Use>
  void for_entries(const Use& use) const;

  Index count_;
  std::string name_;
  std::optional<Budget> budget_;
  std::vector<Part> parts_;
};

}  // namespace orefold
