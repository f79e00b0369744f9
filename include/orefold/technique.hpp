#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>

namespace orefold {

/// How CPU threads share a group of elements. The first five are those of Jin and Agrawal (2002).
enum class Technique : std::uint8_t {
  automatic,                ///< The planner chooses.
  replication,              ///< Each thread has a copy, and the copies are merged in parallel at the end.
  full_locking,             ///< Each element has a lock, in a separate array.
  optimized_locking,        ///< Each element has a lock beside it.
  fixed_locking,            ///< The elements take 4096 locks in turn.
  cache_sensitive_locking,  ///< Each cache line has a lock for the elements of that line.
  atomic,                   ///< Threads update one copy without locks.
};

/// Returns the enumerator's name, or "auto".
std::string_view name_of(Technique technique);

/// Reverses `name_of`. For an unknown name it throws an InputError that lists the names.
Technique technique_named(std::string_view name);

/// A record of how one group was shared during one pass, and why.
struct Plan {
  std::string group;
  Technique technique = Technique::replication;  ///< On a GPU, replication means copies in shared memory.
  bool on_gpu = false;
  int copies = 1;                   ///< On a GPU, this counts the copies of each thread block.
  bool keeps_hot_elements = false;  ///< If true, threads gather their updates to frequent elements privately.
  std::int64_t bytes = 0;           ///< This covers the elements, their copies and their locks.
  std::string reason;
};

/// Writes one line, such as "bins: replication in 8 copies, 16.4 kB. A copy stays in a core's cache."
std::ostream& operator<<(std::ostream& out, const Plan& plan);

}  // namespace orefold
