#pragma once

// Defines the types that a per-row function receives.

#include <cstdint>
#include <type_traits>

#include "orefold/detail/routines.hpp"
#include "orefold/operations.hpp"

#ifdef __CUDACC__
#include "orefold/detail/cuda_sharing.cuh"
#endif

namespace orefold {

/// A read-only array on the device where the function runs. As with std::span, indices are not checked.
template <class T>
class Span {
 public:
  OREFOLD_SHARED Span(const T* values, Index size) : values_(values), size_(size) {}

  OREFOLD_SHARED const T& operator[](Index index) const { return values_[index]; }
  OREFOLD_SHARED Index size() const { return size_; }
  OREFOLD_SHARED const T* begin() const { return values_; }
  OREFOLD_SHARED const T* end() const { return values_ + size_; }

 private:
  const T* values_;
  Index size_;
};

/// One row of the data. `Row<double>` reads any data, and rounds only integers beyond 2^53. `Row<float>` reads float32
/// data in place.
template <class T>
class Row : public Span<T> {
 public:
  OREFOLD_SHARED Row(const T* values, Index columns, Index number) : Span<T>(values, columns), number_(number) {}

  /// Returns the row's position in the data, from 0.
  OREFOLD_SHARED Index number() const { return number_; }

 private:
  Index number_;
};

namespace detail {

template <class Op, template <class> class Family>
inline constexpr bool is_a = false;

template <class T, template <class> class Family>
inline constexpr bool is_a<Family<T>, Family> = true;

template <class From, class To>
concept WouldRound =
    std::is_floating_point_v<From> && std::is_arithmetic_v<To> && (std::is_integral_v<To> || sizeof(To) < sizeof(From));

/// Hides `element` from the optimiser. To check `first + column`, GCC would count the loop's turns in elements and
/// address `row[column]` from those, so that its load waits for `first`. No address can be had from a count that runs
/// backwards.
inline Index kept_apart(Index element) {
  if (__builtin_constant_p(element)) return element;
  Index reversed = ~element;
  asm("" : "+r"(reversed));
  return ~reversed;
}

}  // namespace detail

/// A group during a pass. Elements can be updated and never read, which is what lets the engine share them as it likes.
/// An element that is out of range ends the pass with an InputError.
template <Operation Op>
class Updates {
  using State = typename Op::State;
  using Value = typename Op::Value;

 public:
  /// A reference to one element, which can only be updated.
  class Element {
   public:
    OREFOLD_SHARED void update(const Value& value) const { group_.update(index_, value); }

    OREFOLD_SHARED void operator++() const
      requires std::is_same_v<Op, Count>
    {
      update({});
    }

    OREFOLD_SHARED void operator++(int) const
      requires std::is_same_v<Op, Count>
    {
      update({});
    }

    OREFOLD_SHARED void operator+=(const Value& term) const
      requires detail::is_a<Op, Sum>
    {
      update(term);
    }

    OREFOLD_SHARED void operator*=(const Value& factor) const
      requires detail::is_a<Op, Product>
    {
      update(factor);
    }

    // A value that would be rounded on its way in needs a cast.
    void update(detail::WouldRound<Value> auto value) const = delete;
    void operator+=(detail::WouldRound<Value> auto term) const = delete;
    void operator*=(detail::WouldRound<Value> auto factor) const = delete;

   private:
    friend Updates;

    OREFOLD_SHARED Element(Updates& group, Index index) : group_(group), index_(index) {}

    Updates& group_;
    Index index_;
  };

  Updates(const Updates&) = delete;
  Updates& operator=(const Updates&) = delete;

  OREFOLD_SHARED Element operator[](Index element) { return {*this, element}; }
  OREFOLD_SHARED Index size() const { return size_; }

 protected:
  OREFOLD_SHARED Updates(State* states, Index size) : states_(states), size_(size) {}
  ~Updates() = default;

  State* states_;
  Index size_;

  // The CPU uses these for a group that threads share.
  detail::UpdateBatch* batch_ = nullptr;
  detail::Update<Op>* queue_ = nullptr;
  Index queued_ = 0;

  // A GPU uses these.
  int* locks_ = nullptr;
  Index* fault_ = nullptr;

 private:
  OREFOLD_SHARED bool is_outside(Index element) const {
    return static_cast<std::uint64_t>(element) >= static_cast<std::uint64_t>(size_);
  }

  OREFOLD_SHARED void update(Index element, const Value& value) {
#ifdef __CUDA_ARCH__
    if (is_outside(element)) {
      atomicExch(reinterpret_cast<unsigned long long*>(fault_), element);
    } else {
      detail::update_on_gpu<Op>(states_, locks_, element, value);
    }
#else
    // A long state takes long to update, so the value should not have to wait for the element.
    if constexpr (sizeof(State) > 16) element = detail::kept_apart(element);
    if (__builtin_expect(is_outside(element), 0)) detail::reject_element(element, size_);
    if (batch_ == nullptr) return Op::update(states_[element], value);
    queue_[queued_] = {element, value};
    if (++queued_ < detail::batch_updates) return;
    batch_->submit(queued_);
    queued_ = 0;
#endif
  }
};

namespace detail {

/// One thread's updates during one block. It must end with `flush`.
template <class Op>
class ThreadUpdates : public Updates<Op> {
 public:
  /// If `maybe_shared` is a constant false, no update has to ask where it goes.
  explicit ThreadUpdates(const Binding& binding, bool maybe_shared = true)
      : Updates<Op>(static_cast<typename Op::State*>(binding.memory), binding.size) {
    if (!maybe_shared || binding.batch == nullptr) return;
    this->batch_ = binding.batch;
    this->queue_ = static_cast<Update<Op>*>(binding.batch->updates);
  }

  void flush() {
    if (this->queued_ > 0) this->batch_->submit(this->queued_);
    this->queued_ = 0;
  }
};

}  // namespace detail
}  // namespace orefold
