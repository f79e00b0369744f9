#include "reduce/sum_group.hpp"

#include <cmath>

#include "kernels/limbs.hpp"

namespace orefold {

void SumGroup::add_product(Updates<Sum<double>>& sums, Index element, double value, double weight) {
  sums[element] += weight * value;
  if (std::abs(weight) != 1) sums[element] += product_error(weight, value);
}

template <class T>
void SumGroup::add_rows(int worker, const CpuKernels& kernels, std::span<const RowUpdate<T>> updates) {
  const Index columns = totals_.width() - 1;
  if (lock_free_) {
    return lock_free_->update(worker, [&](auto& sums) {
      for (const auto& [key, values, weight] : updates) {
        const Index first = key * (columns + 1);
        for (Index column = 0; column < columns; ++column) add_product(sums, first + column, values[column], weight);
        sums[first + columns] += weight;
      }
    });
  }
  if (ExactVector* own = vectors_.shared->own_copy(worker)) {
    if constexpr (std::is_same_v<T, float>) {
      if (!plain_.empty()) {
        if (!plain_[worker])
          plain_[worker] = std::make_unique<PlainSums>(kernels, own, totals_.keys(), totals_.width());
        return plain_[worker]->add_rows(updates);
      }
    }
    return ExactVector::add_rows(kernels, own, updates);
  }
  std::vector<double> scratch;
  vectors_.shared->update(worker, [&](const auto& change) {
    for (const RowUpdate<T>& update : updates) {
      change(update.key,
             [&](ExactVector& sums) { sums.add_weighted_row(kernels, update.values, update.weight, scratch); });
    }
  });
}

template void SumGroup::add_rows(int, const CpuKernels&, std::span<const RowUpdate<float>>);
template void SumGroup::add_rows(int, const CpuKernels&, std::span<const RowUpdate<double>>);

void SumGroup::add_sparse_row(int worker, Index key, const std::int32_t* columns, std::span<const double> values,
                              double weight) {
  const Index last = totals_.width() - 1;
  if (lock_free_) {
    return update(worker, [&](const auto& add) {
      for (const double value : values) add(key, *columns++, value, weight);
      add(key, last, weight, 1);
    });
  }
  vectors_.shared->update(worker, [&](const auto& change) {
    change(key, [&](ExactVector& sums) {
      sums.add_scattered(columns, values, weight);
      sums.add(last, weight);
    });
  });
}

void SumGroup::add_terms(int worker, std::span<const Label> keys, const double* values, const double* weights) {
  update(worker, [&](const auto& add) {
    for (std::size_t row = 0; row < keys.size(); ++row) {
      add(keys[row], 0, values != nullptr ? values[row] : 1, weights != nullptr ? weights[row] : 1);
    }
  });
}

GroupSpec SumGroup::spec(Technique usual) const {
  if (usual == Technique::atomic) return GroupOf<Sum<double>>(totals_.keys() * totals_.width(), name_).spec(usual);
  return {.name = name_,
          .size = totals_.keys(),
          .state_bytes = sizeof(ExactVector),
          .alignment = alignof(ExactVector),
          .heap_bytes = ExactVector::usual_heap_bytes(totals_.width()) + plain_bytes(),
          .asked = usual};
}

void SumGroup::open(Context& context, const Plan& plan, int workers, ReusableMemory& reusable) {
  if (const auto* left = std::any_cast<Vectors>(&reusable)) vectors_ = *left;
  reusable.reset();
  plain_.resize(plain_bytes() > 0 ? workers : 0);
  if (vectors_.keys == totals_.keys() && vectors_.width == totals_.width() && vectors_.copies == plan.copies &&
      plan.technique == Technique::replication) {
    return;
  }
  vectors_ = {nullptr, totals_.keys(), totals_.width(), plan.technique == Technique::replication ? plan.copies : 0};
  if (plan.technique == Technique::atomic) {
    lock_free_.emplace(totals_.keys() * totals_.width(), name_).open(context, plan, workers, reusable);
  } else {
    vectors_.shared =
        std::make_shared<SharedObjects<ExactVector>>(context, spec(plan.technique), plan, ExactVector(totals_.width()));
  }
}

void SumGroup::close(Context& context, ReusableMemory& reusable) {
  const Index width = totals_.width();
  if (lock_free_) {
    lock_free_->close(context, reusable);
    context.for_ranges(totals_.keys(), 200 * width, [&](Index first, Index last) {
      for (Index element = first * width; element < last * width; ++element) {
        totals_[element / width].add_digits(element % width, lock_free_->state(element).total.digits, lowest_exponent);
      }
    });
    return lock_free_.reset();
  }
  std::erase(plain_, nullptr);
  context.for_ranges(std::ssize(plain_), totals_.keys() * (300 + 30 * width), [&](Index first, Index last) {
    for (Index worker = first; worker < last; ++worker) plain_[worker]->flush();
  });
  plain_.clear();
  vectors_.shared->drain(context, 300 + 30 * width,
                         [&](Index key, ExactVector& sums) { totals_[key].take_from(sums); });
  if (vectors_.copies > 0) reusable = vectors_;
  vectors_ = {};
}

void SumGroup::merge(Context& context, AnyGroup& other) {
  totals_.take_from(context, dynamic_cast<SumGroup&>(other).totals_);
}

void SumGroup::save(Archive& archive, const std::string& name) const {
  totals_.save(archive, name);
}

void SumGroup::load(Context& /*context*/, const Archive& archive, const std::string& name) {
  totals_.load(archive, name);
}

}  // namespace orefold
