#pragma once

#include <map>
#include <memory>
#include <typeindex>

#include "engine/dataset.hpp"

namespace orefold {

/// What is about to be done with the rows. It decides the device and what is worth keeping, never a result.
struct Workload {
  Index passes = 1;
  Index work_per_value = 1;  ///< Multiply-adds in each pass.
};

/// Consecutive rows on one device of this process, and what passes remember about them.
///
/// A cache only makes the next pass faster, and may vanish between passes. A step that changes one takes it first and
/// puts it back when it finishes, so a failed or cancelled pass leaves none half-written.
class Shard : public Dataset {
 public:
  Place place() const { return place_; }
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

 protected:
  Shard(Context& context, const Table& table, Index first_row, Place place)
      : Dataset(context, table), table_(table), first_row_(first_row), place_(place) {}

  void encoding_changed() override { drop_caches(); }

  const Table& table() const { return table_; }
  Index first_row() const { return first_row_; }
  Index row_bytes() const { return columns() * size_of(type()); }

  /// The rest of `gather`, given the encoded rows one after another.
  Gathered gathered(std::span<const Index> rows, const void* values) const;

 private:
  Table table_;
  Index first_row_;
  Place place_;
  std::map<std::type_index, std::shared_ptr<void>> caches_;
};

/// The device that the context's configuration names, or for "auto" the one that suits the work.
Place choose_place(Context& context, const Table& table, const Workload& workload);

/// The table must outlive the shard. `first_row` is the number of its first row in the whole dataset.
std::unique_ptr<Shard> open_shard(Context& context, const Table& table, const Workload& workload, Place place,
                                  Index first_row = 0);

/// The whole table, on the device that `choose_place` gives.
std::unique_ptr<Dataset> open_dataset(Context& context, const Table& table, const Workload& workload);

namespace detail {
std::unique_ptr<Shard> open_cpu_shard(Context& context, const Table& table, Index first_row, bool reread);
std::unique_ptr<Shard> open_cuda_shard(Context& context, const Table& table, Index first_row, Place gpu);
}  // namespace detail

}  // namespace orefold
