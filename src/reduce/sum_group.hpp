#pragma once

#include <memory>
#include <optional>
#include <span>

#include "reduce/exact_sums.hpp"
#include "reduce/operation_group.hpp"
#include "reduce/plain_sums.hpp"
#include "reduce/shared_objects.hpp"

namespace orefold {

/// A group of ExactSums. A key's sums are one element, so a whole row takes one lock and vector instructions. Those
/// sums widen as they go, which needs the lock; under `atomic` each is a `Sum<double>` instead.
class SumGroup final : public AnyGroup {
 public:
  SumGroup(Index keys, Index width, std::string name) : name_(std::move(name)), totals_(keys, width) {}

  ExactSums& totals() { return totals_; }

  template <class T>
  void add_rows(int worker, const CpuKernels& kernels, std::span<const RowUpdate<T>> updates);

  /// Calls `work(add)`, in which `add(key, position, value, weight)` adds the product to one sum.
  template <class Work>
  void update(int worker, const Work& work) {
    if (lock_free_) {
      return lock_free_->update(worker, [&](auto& sums) {
        work([&](Index key, Index position, double value, double weight) {
          add_product(sums, key * totals_.width() + position, value, weight);
        });
      });
    }
    vectors_.shared->update(worker, [&](const auto& change) {
      work([&](Index key, Index position, double value, double weight) {
        change(key, [&](ExactVector& sums) { sums.add_weighted(position, value, weight); });
      });
    });
  }

  /// Adds one row that is zero except in these columns, as `add_rows` would.
  void add_sparse_row(int worker, Index key, const std::int32_t* columns, std::span<const double> values,
                      double weight);

  /// Adds values[i] * weights[i] to the only sum of keys[i]. A null array stands for ones.
  void add_terms(int worker, std::span<const Label> keys, const double* values, const double* weights);

  GroupSpec spec(Technique usual) const override;
  void open(Context& context, const Plan& plan, int workers, ReusableMemory& reusable) override;
  void close(Context& context, ReusableMemory& reusable) override;
  void merge(Context& context, AnyGroup& other) override;
  void save(Archive& archive, const std::string& name) const override;
  void load(Context& context, const Archive& archive, const std::string& name) override;

 private:
  /// The workers' copies. Allocating every thread's limbs anew would cost as much as a short pass, so emptied copies
  /// are kept for the next.
  struct Vectors {
    std::shared_ptr<SharedObjects<ExactVector>> shared;
    Index keys = 0;
    Index width = 0;
    int copies = 0;
  };

  static void add_product(Updates<Sum<double>>& sums, Index element, double value, double weight);
  Index plain_bytes() const { return PlainSums::key_bytes(totals_.keys(), totals_.width()); }

  std::string name_;
  ExactSums totals_;
  Vectors vectors_;
  std::vector<std::unique_ptr<PlainSums>> plain_;  // A worker has one once it has added floats to a copy of its own.
  std::optional<GroupOf<Sum<double>>> lock_free_;
};

}  // namespace orefold
