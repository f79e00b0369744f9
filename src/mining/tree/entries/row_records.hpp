#pragma once

// This folder grows trees from the entries of rows, which are their values other than zero. It serves sparse rows, and
// the trees that are not basic. The rows reach the driver as records.

#include <atomic>

#include "core/host_array.hpp"
#include "data/block.hpp"
#include "mining/tree/costs.hpp"
#include "reduce/any_group.hpp"

namespace orefold::tree {

/// Begins the record of a row. Its targets or its label follow as doubles, then its values, and then their columns.
struct RowRecord {
  Index number;
  Weight weight;
  std::int32_t slot;  ///< This is the position of its node among those that are gathered.
  std::int32_t size;

  /// Returns the number of eight-byte words in a record.
  OREFOLD_SHARED static Index words(Index outputs, Index size) { return 3 + outputs + size + (size + 1) / 2; }

  /// Returns a number of words that suffices for these rows, however the entries are divided among them.
  static Index most_words(Index outputs, Index rows, Index entries) {
    return rows * words(outputs, 1) + words(0, entries);
  }

  OREFOLD_SHARED double* targets() { return reinterpret_cast<double*>(this + 1); }
  OREFOLD_SHARED double* values(Index outputs) { return targets() + outputs; }
  OREFOLD_SHARED std::int32_t* columns(Index outputs) {
    return reinterpret_cast<std::int32_t*>(values(outputs) + size);
  }
};

/// Gathers records, in no order, as a group of a reduction.
class RowRecordGroup final : public AnyGroup {
 public:
  explicit RowRecordGroup(Index capacity) : capacity_(capacity), size_(std::make_unique<std::atomic<Index>>()) {}

  std::span<Index> words() const { return {words_.data(), static_cast<std::size_t>(size_->load())}; }

  /// A GPU's step calls this in place of `open`.
  void allocate(Context& context);

  /// Returns room for so many words, which the caller fills. Any thread may call it.
  Index* claim(Index count);

  GroupSpec spec(Technique usual) const override;
  void open(Context& context, const Plan& /*plan*/, int /*workers*/, ReusableMemory& /*reusable*/) override {
    allocate(context);
  }
  void close(Context& /*context*/, ReusableMemory& /*reusable*/) override {}
  void merge(Context& context, AnyGroup& other) override;
  void save(Archive& archive, const std::string& name) const override;
  void load(Context& context, const Archive& archive, const std::string& name) override;

 private:
  Index capacity_;
  HostArray<Index> words_;
  std::unique_ptr<std::atomic<Index>> size_;
};

}  // namespace orefold::tree
