#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>

namespace orefold {

/// How CPU threads share a group of elements. The first five are those of Jin and Agrawal (2002).
enum class Technique : std::uint8_t {
  automatic,                ///< The planner chooses.
  replication,              ///< A copy for each thread, merged in parallel at the end.
  full_locking,             ///< A lock for each element, in an array of their own.
  optimized_locking,        ///< A lock for each element, beside it.
  fixed_locking,            ///< 4096 locks, which the elements take in turn.
  cache_sensitive_locking,  ///< A lock in each cache line, for the elements of that line.
  atomic,                   ///< One copy, and no lock.
};

/// The enumerator's name, or "auto".
std::string_view name_of(Technique technique);

/// The reverse of `name_of`. Throws an InputError that lists the names.
Technique technique_named(std::string_view name);

/// How one group was shared during one pass, and why.
struct Plan {
  std::string group;
  Technique technique = Technique::replication;  ///< On a GPU, replication means copies in shared memory.
  bool on_gpu = false;
  int copies = 1;                   ///< On a GPU, those of each thread block.
  bool keeps_hot_elements = false;  ///< Whether threads gather their updates to frequent elements privately.
  std::int64_t bytes = 0;           ///< Of the elements, their copies and their locks.
  std::string reason;
};

/// One line, such as "bins: replication in 8 copies, 16.4 kB. A copy stays in a core's cache."
std::ostream& operator<<(std::ostream& out, const Plan& plan);

}  // namespace orefold
