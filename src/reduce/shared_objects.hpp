#pragma once

#include <memory>
#include <type_traits>

#include "orefold/detail/locking.hpp"
#include "reduce/copies.hpp"

namespace orefold {

/// A group's elements that own memory, under replication or any of the locking techniques.
template <class State>
class SharedObjects {
  static_assert(std::is_nothrow_move_constructible_v<State>);

 public:
  /// Copying `start` must not throw, so it must own nothing yet.
  SharedObjects(Context& context, const GroupSpec& spec, const Plan& plan, State start)
      : copies_(context, spec, plan, [start = std::move(start)](const Elements& elements, Index first, Index last) {
          detail::construct(elements, first, last, start);
        }) {}
  SharedObjects(const SharedObjects&) = delete;
  SharedObjects& operator=(const SharedObjects&) = delete;

  ~SharedObjects() {
    for (const Elements& elements : copies_.all()) {
      for (Index element = 0; element < elements.size; ++element) std::destroy_at(&elements.at<State>(element));
    }
  }

  /// Calls `work(change)`, in which `change(element, use)` calls `use(state)` with exclusive access to the element.
  template <class Work>
  void update(int worker, const Work& work) {
    detail::with_layout<State>(copies_.of(worker), [&](const auto elements) {
      work([elements](Index element, const auto& use) { detail::change_exclusively(elements, element, use); });
    });
  }

  /// Returns the worker's own array of the elements, or null if it shares them.
  State* own_copy(int worker) {
    const Elements elements = copies_.of(worker);
    return elements.technique == Technique::replication ? &elements.at<State>(0) : nullptr;
  }

  /// Calls `take(element, state)` for every copy of every element. Different elements are taken in parallel.
  template <class Take>
  void drain(Context& context, Index work_per_state, const Take& take) {
    const std::vector<Elements> all = copies_.all();
    if (all.empty()) return;
    context.for_ranges(all.front().size, std::ssize(all) * work_per_state, [&](Index first, Index last) {
      for (const Elements& elements : all) {
        for (Index element = first; element < last; ++element) take(element, elements.at<State>(element));
      }
    });
  }

 private:
  Copies copies_;
};

}  // namespace orefold
