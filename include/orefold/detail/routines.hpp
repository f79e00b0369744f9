#pragma once

// These routines apply the techniques. They are compiled once for each operation, not for each per-row function.

#include "orefold/detail/engine.hpp"
#include "orefold/detail/lock_free.hpp"
#include "orefold/detail/locking.hpp"

namespace orefold::detail {

/// One queued update: an element's number, and the value to fold into it.
template <class Op>
struct Update {
  Index element;
  [[no_unique_address]] typename Op::Value value;
};

inline void prefetch_to_write(const void* address) {
#ifdef __x86_64__
  asm("prefetchw %0" : : "m"(*static_cast<const char*>(address)));  // Compilers need a flag to emit this.
#else
  __builtin_prefetch(address, 1);
#endif
}

/// The implementation of `Routines` for one operation.
template <class Op>
class TypedRoutines {
 public:
  static constexpr Routines routines() {
    return {sizeof(State), alignof(State), sizeof(Update<Op>), hot_slots * sizeof(HotSlot), LockFree<Op>, clear,
            merge,         apply,          empty_hot_table};
  }

 private:
  using State = typename Op::State;

  /// A slot of a thread's table of frequent elements. Numbers are stored plus one, so that zeros are an empty slot.
  struct HotSlot {
    Index holder;
    Index candidate;
    State state;
  };

  static constexpr int hot_bits =
      std::bit_width(std::max<std::size_t>((std::size_t{96} << 10) / sizeof(HotSlot), 16)) - 1;
  static constexpr std::size_t hot_slots = std::size_t{1} << hot_bits;

  static void clear(const Elements& elements, Index first, Index last) { construct(elements, first, last, State{}); }

  static void merge(const Elements& into, const Elements& from, Index first, Index last) {
    if (Layout::of<State>(into.technique).is_array() && Layout::of<State>(from.technique).is_array()) {
      auto* __restrict ours = reinterpret_cast<State*>(into.memory);
      const auto* __restrict theirs = reinterpret_cast<const State*>(from.memory);
      for (Index element = first; element < last; ++element) Op::merge(ours[element], theirs[element]);
      return;
    }
    for (Index element = first; element < last; ++element) Op::merge(into.at<State>(element), from.at<State>(element));
  }

  template <class Typed>
  static void update_one(const Typed& elements, const Update<Op>& update) {
    if constexpr (Typed::technique == Technique::atomic && LockFree<Op>) {
      update_atomically<Op>(*elements.state(update.element), update.value);
    } else {
      change_exclusively(elements, update.element, [&](State& state) { Op::update(state, update.value); });
    }
  }

  template <class Typed>
  static void prefetch(const Typed& elements, const Update<Op>& update) {
    const State* state = elements.state(update.element);
    if constexpr (UsesAtomics<Op> && requires { Op::touched(*state, update.value); }) {
      prefetch_to_write(Op::touched(*state, update.value));
    } else {
      prefetch_to_write(state);
    }
    constexpr bool lock_is_apart = Typed::layout.is_array() || sizeof(State) >= line_bytes;
    if constexpr (Typed::layout.has_locks() && lock_is_apart) prefetch_to_write(elements.lock(update.element));
  }

  /// An atomic instruction waits for its cache line, and holds up all that follows. So lines are fetched well ahead,
  /// unless there are so few that another core would take them back first.
  static void apply(const Elements& elements, void* batch, Index count, void* hot_table) {
    auto* updates = static_cast<Update<Op>*>(batch);
    if (hot_table != nullptr) count = keep_hot(elements, updates, count, static_cast<HotSlot*>(hot_table));
    with_layout<State>(elements, [=](const auto typed) {
      constexpr Index lead = 16;
      Index done = 0;
      if (typed.size * Index{sizeof(State)} >= 256 * line_bytes) {
        for (Index ahead = 0; ahead < std::min(lead, count); ++ahead) prefetch(typed, updates[ahead]);
        for (; done + lead < count; ++done) {
          prefetch(typed, updates[done + lead]);
          update_one(typed, updates[done]);
        }
      }
      for (; done < count; ++done) update_one(typed, updates[done]);
    });
  }

  /// Folds the updates of frequent elements into the thread's own table, and moves the others to the front. An element
  /// takes a slot by missing it twice running, which a rare one seldom does. Returns the number of updates left.
  static Index keep_hot(const Elements& elements, Update<Op>* updates, Index count, HotSlot* table) {
    Index left = 0;
    for (Index index = 0; index < count; ++index) {
      const Index number = updates[index].element + 1;
      HotSlot& slot = table[(static_cast<std::uint64_t>(number) * 0x9E3779B97F4A7C15U) >> (64 - hot_bits)];
      if (slot.holder != number) {
        if (slot.candidate != number) {
          slot.candidate = number;
          updates[left++] = updates[index];
          continue;
        }
        flush_slot(elements, slot);
        slot = {number, 0, State{}};
      }
      Op::update(slot.state, updates[index].value);
    }
    return left;
  }

  [[gnu::noinline]] static void flush_slot(const Elements& elements, const HotSlot& slot) {
    if (slot.holder == 0) return;
    with_layout<State>(elements, [&]<class Typed>(const Typed typed) {
      if constexpr (Typed::technique == Technique::atomic && LockFree<Op>) {
        merge_atomically<Op>(*typed.state(slot.holder - 1), slot.state);
      } else {
        change_exclusively(typed, slot.holder - 1, [&](State& state) { Op::merge(state, slot.state); });
      }
    });
  }

  static void empty_hot_table(const Elements& elements, void* hot_table) {
    for (const HotSlot& slot : std::span(static_cast<HotSlot*>(hot_table), hot_slots)) flush_slot(elements, slot);
  }
};

template <class Op>
inline constexpr Routines routines_of = TypedRoutines<Op>::routines();

}  // namespace orefold::detail
