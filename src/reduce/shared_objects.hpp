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
  SharedObjects(Context& context, const Demand& demand, const Plan& plan, State start)
      : copies_(context, demand, plan, [start = std::move(start)](const Cells& cells, Index first, Index last) {
          detail::construct(cells, first, last, start);
        }) {}
  SharedObjects(const SharedObjects&) = delete;
  SharedObjects& operator=(const SharedObjects&) = delete;

  ~SharedObjects() {
    for (const Cells& cells : copies_.all()) {
      for (Index element = 0; element < cells.size; ++element) std::destroy_at(&cells.at<State>(element));
    }
  }

  /// Calls `work(change)`, in which `change(element, use)` calls `use(state)` with exclusive access to the element.
  template <class Work>
  void update(int worker, const Work& work) {
    detail::with_layout<State>(copies_.of(worker), [&](const auto cells) {
      work([cells](Index element, const auto& use) { detail::change_exclusively(cells, element, use); });
    });
  }

  /// Returns the worker's own array of the elements, or null if it shares them.
  State* own_copy(int worker) {
    const Cells cells = copies_.of(worker);
    return cells.technique == Technique::replication ? &cells.at<State>(0) : nullptr;
  }

  /// Calls `take(element, state)` for every copy of every element. Different elements are taken in parallel.
  template <class Take>
  void drain(Context& context, Index work_per_state, const Take& take) {
    const std::vector<Cells> all = copies_.all();
    if (all.empty()) return;
    context.for_ranges(all.front().size, std::ssize(all) * work_per_state, [&](Index first, Index last) {
      for (const Cells& cells : all) {
        for (Index element = first; element < last; ++element) take(element, cells.at<State>(element));
      }
    });
  }

 private:
  Copies copies_;
};

}  // namespace orefold
