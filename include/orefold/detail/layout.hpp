#pragma once

// Each technique places elements (E) and locks (L) as in figure 2 of Jin and Agrawal.
//
//   replication, atomic       E E E E E E
//   full locking              E E E E E E ... L L L L L L
//   fixed locking             E E E E E E ... L L
//   optimised locking         L E L E L E
//   cache-sensitive locking   L E E E E E E E | L E E E E E E E

#include <algorithm>
#include <bit>
#include <cstddef>
#include <type_traits>

#include "orefold/detail/portable.hpp"
#include "orefold/technique.hpp"

namespace orefold::detail {

inline constexpr Index line_bytes = 64;
inline constexpr Index fixed_locks = 4096;

/// The offsets of a group's elements and locks under one technique. Elements lie in blocks of equal size, each of which
/// starts with its lock if locks lie among them.
class Layout {
 public:
  constexpr Layout(Technique technique, Index state_bytes, Index alignment)
      : technique_(technique),
        state_bytes_(state_bytes),
        lock_bytes_(std::min<Index>(state_bytes, 8)),
        block_bytes_(state_bytes) {
    if (technique != Technique::optimized_locking && technique != Technique::cache_sensitive_locking) return;
    header_bytes_ = round_up(lock_bytes_, alignment);
    const Index pair = header_bytes_ + state_bytes;
    if (technique == Technique::optimized_locking) {
      // A power of two never straddles a line.
      block_bytes_ = pair <= line_bytes ? static_cast<Index>(std::bit_ceil(static_cast<std::size_t>(pair))) : pair;
    } else {
      block_bytes_ = round_up(pair, line_bytes);
      per_block_ = (block_bytes_ - header_bytes_) / state_bytes;
    }
  }

  template <class State>
  static constexpr Layout of(Technique technique) {
    return {technique, sizeof(State), alignof(State)};
  }

  constexpr bool has_locks() const { return technique_ != Technique::replication && technique_ != Technique::atomic; }

  /// Returns whether the elements are an ordinary array.
  constexpr bool is_array() const { return header_bytes_ == 0; }

  constexpr Index state_offset(Index element) const {
    const Index block = block_of(element);
    return block * block_bytes_ + header_bytes_ + (element - block * per_block_) * state_bytes_;
  }

  constexpr Index lock_offset(Index element, Index size) const {
    if (!is_array()) return block_of(element) * block_bytes_;
    const Index lock = technique_ == Technique::fixed_locking ? element & (fixed_locks - 1) : element;
    return round_up(size * state_bytes_, line_bytes) + lock * lock_bytes_;
  }

  /// Returns whether `element` is the first that uses its lock.
  constexpr bool owns_lock(Index element) const {
    return technique_ == Technique::fixed_locking ? element < fixed_locks : has_locks() && element % per_block_ == 0;
  }

  /// Returns the size of one copy with its locks.
  constexpr Index bytes(Index size) const {
    if (!is_array() || !has_locks()) return divide_up(size, per_block_) * block_bytes_;
    const Index locks = technique_ == Technique::fixed_locking ? std::min(size, fixed_locks) : size;
    return lock_offset(0, size) + locks * lock_bytes_;
  }

 private:
  constexpr Index block_of(Index element) const {
    return static_cast<Index>(static_cast<std::size_t>(element) / static_cast<std::size_t>(per_block_));
  }

  Technique technique_;
  Index state_bytes_;
  Index lock_bytes_;
  Index block_bytes_;
  Index header_bytes_ = 0;
  Index per_block_ = 1;
};

/// A view of one copy of a group's elements.
struct Elements {
  std::byte* memory = nullptr;
  Index size = 0;
  Technique technique = Technique::replication;

  /// Returns an element, for reading results. Loops use `with_layout`, which fixes the arithmetic at compile time.
  template <class State>
  State& at(Index element) const {
    return *reinterpret_cast<State*>(memory + Layout::of<State>(technique).state_offset(element));
  }
};

/// A view of one copy of a group's elements, whose state type and technique are known at compile time.
template <class State, Technique chosen>
struct TypedElements {
  static constexpr Technique technique = chosen;
  static constexpr Layout layout = Layout::of<State>(chosen);

  State* state(Index element) const { return reinterpret_cast<State*>(memory + layout.state_offset(element)); }
  unsigned char* lock(Index element) const {
    return reinterpret_cast<unsigned char*>(memory + layout.lock_offset(element, size));
  }

  std::byte* memory;
  Index size;
};

/// Calls `use` with the typed view of `elements`.
template <class State, class Use>
void with_layout(const Elements& elements, const Use& use) {
  using enum Technique;
  switch (elements.technique) {
    case full_locking: return use(TypedElements<State, full_locking>{elements.memory, elements.size});
    case optimized_locking: return use(TypedElements<State, optimized_locking>{elements.memory, elements.size});
    case fixed_locking: return use(TypedElements<State, fixed_locking>{elements.memory, elements.size});
    case cache_sensitive_locking:
      return use(TypedElements<State, cache_sensitive_locking>{elements.memory, elements.size});
    case atomic: return use(TypedElements<State, atomic>{elements.memory, elements.size});
    case automatic:
    case replication: return use(TypedElements<State, replication>{elements.memory, elements.size});
  }
}

}  // namespace orefold::detail
