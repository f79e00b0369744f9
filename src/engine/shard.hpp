#pragma once

#include <map>
#include <memory>
#include <typeindex>

#include "engine/dataset.hpp"
#include "engine/placement.hpp"
#include "engine/row_state.hpp"

namespace orefold {

/// Consecutive rows on one device of this process, and what passes remember about them.
///
/// A *cache* only makes the next pass faster, and may vanish between passes. A step that changes one takes it first and
/// puts it back when it finishes, so a failed or cancelled pass leaves none half-written.
///
/// *Row state* is too costly to compute again in each pass, so it spills in place of vanishing. It is still lost with
/// the process that holds it, so a step must be able to bring it from any version, or from none, to that of its pass.
class Shard : public Dataset {
 public:
  Index rows() const override { return source_->count_rows(context()); }
  std::optional<Index> known_rows() const override { return source_->known_rows(); }
  Index first_row() const { return first_row_; }

  Shard* resident_shard() final { return this; }

  /// Returns the most rows that the memory limit allows each thread to work on at once.
  Index longest_block() const;

  /// Returns the encoded rows, if they already lie in that form in host memory and the CPU works on them.
  std::optional<Matrix> plain_rows_in_memory() const;

  /// Returns the number of entries in sparse or ragged rows.
  Index entry_count() const { return source_->entries()->entries_of(0, rows()); }

  /// Returns the arrays of sparse or ragged rows, which read them as they are encoded.
  std::optional<EntryArrays> entry_arrays() const;

  Place place() const override { return place_; }
  Budget& budget() const { return context().budget(place_); }

  template <class Cache>
  std::shared_ptr<const Cache> peek_cache() const {
    const auto found = caches_.find(typeid(Cache));
    return found == caches_.end() ? nullptr : std::static_pointer_cast<const Cache>(found->second);
  }

  template <class Cache>
  std::shared_ptr<Cache> take_cache() {
    auto node = caches_.extract(typeid(Cache));
    return node ? std::static_pointer_cast<Cache>(node.mapped()) : nullptr;
  }

  template <class Cache>
  void keep_cache(std::shared_ptr<Cache> cache) {
    caches_[typeid(Cache)] = std::move(cache);
  }

  /// Frees everything that can be rebuilt.
  virtual void drop_caches() { caches_.clear(); }

  /// Returns the version that a row state has now, if any. A step asks this when it is made.
  std::optional<Index> row_state_version(const RowStateUse& use) const;

  /// Moves all row state out of the device's memory.
  void spill_row_state();

  /// Loses all row state, as the death of a worker would.
  void forget_row_state() { row_states_.clear(); }

 protected:
  Shard(Context& context, std::shared_ptr<Source> source, Index first_row, Place place)
      : Dataset(context, source->schema()), source_(std::move(source)), first_row_(first_row), place_(place) {}

  void encoding_changed() override {
    forget_row_state();
    drop_caches();
    positions_ =
        positions_of(encoding().kept_columns, encoding().kept_columns.empty() ? 0 : source_->schema().sparse_width);
  }

  Source& source() const { return *source_; }
  Index row_bytes() const { return columns() * size_of(type()); }

  /// Returns the row state that a pass uses, or null. A new one gets its memory now, before any cache can take that.
  RowState* row_state_for(const Pass& pass);

  /// Encodes a row that `gather` has fetched into its place in the result.
  void store_gathered(const Matrix& row, double weight, Index position, GatheredRows& result) const;

  /// Gathers rows from the source, which must be on the host.
  GatheredRows gather_on_host(std::span<const Index> rows);

 private:
  std::shared_ptr<Source> source_;
  Index first_row_;
  Place place_;
  std::vector<std::int32_t> positions_;  // These are of the sparse columns among those that are kept.
  std::map<std::type_index, std::shared_ptr<void>> caches_;
  std::map<std::string, RowState, std::less<>> row_states_;
};

/// `first_row` is the number of the shard's first row in the whole dataset.
std::unique_ptr<Shard> open_shard(Context& context, std::shared_ptr<Source> source, const Workload& workload,
                                  Place place, Index first_row = 0);

namespace detail {
// `reread` says that there will be enough passes to repay a copy of the encoded rows.
std::unique_ptr<Shard> open_cpu_shard(Context& context, std::shared_ptr<Source> source, Index first_row, bool reread);
std::unique_ptr<Shard> open_cuda_shard(Context& context, std::shared_ptr<Source> source, Index first_row, Place gpu,
                                       bool reread);
}  // namespace detail

}  // namespace orefold
