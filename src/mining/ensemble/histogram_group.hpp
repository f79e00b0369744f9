#pragma once

#include <deque>
#include <mutex>

#include "mining/ensemble/histograms.hpp"
#include "reduce/any_group.hpp"

namespace orefold::ensemble {

/// A group of wide histograms, one for each slot. A worker adds rows to packed histograms of its own, and moves each
/// into the shared one before it could overflow.
class HistogramGroup final : public AnyGroup {
 public:
  HistogramGroup(HistogramLayout layout, Index slots) : layout_(std::move(layout)), slots_(slots) {}

  Index bytes() const { return slots_ * Cells::planes * layout_.cells() * Index{sizeof(Index)}; }

  /// Returns the histograms, which are zeros at first. They lie one after the other.
  Index* words(Context& context);
  Cells operator[](Index slot) const {
    return {totals_.data<Index>() + slot * Cells::planes * layout_.cells(), layout_.cells()};
  }

  /// Adds some of a block's rows to a slot's histogram.
  void add(int worker, Index slot, const Block& block, std::span<const QuantisedRow> rows);

  GroupSpec spec(Technique usual) const override;
  void open(Context& context, const Plan& plan, int workers, ReusableMemory& reusable) override;
  void close(Context& context, ReusableMemory& reusable) override;
  void merge(Context& context, AnyGroup& other) override;
  void save(Archive& archive, const std::string& name) const override;
  void load(Context& context, const Archive& archive, const std::string& name) override;

 private:
  struct Worker {
    Buffer packed;
    std::vector<Index> rows;  ///< It counts the rows in each packed histogram. One without rows has not been cleared.
  };

  Cells packed_cells(const Worker& worker, Index slot) const {
    return {worker.packed.data<Index>() + slot * layout_.cells(), 0};
  }
  void flush(Worker& worker, Index slot);

  HistogramLayout layout_;
  Index slots_;
  Buffer totals_;
  InstructionSet set_ = InstructionSet::baseline;
  std::vector<Worker> workers_;
  std::deque<std::mutex> locks_;
};

}  // namespace orefold::ensemble
