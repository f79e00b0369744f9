#pragma once

#include <cstddef>

namespace orefold {

/// A guard for a mapped file that may be cut short. Reading past its new end raises SIGBUS, which ends the process.
/// While the guard lives, such a read within its range gives zeros, so the reader must check afterwards that the file
/// has not changed. Up to 256 ranges are guarded at a time.
class MappingGuard {
 public:
  MappingGuard(const void* start, std::size_t bytes);
  MappingGuard(const MappingGuard&) = delete;
  MappingGuard& operator=(const MappingGuard&) = delete;
  ~MappingGuard();

 private:
  std::size_t slot_ = 0;
};

}  // namespace orefold
