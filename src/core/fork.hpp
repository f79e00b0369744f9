#pragma once

// These types guard state that outlives a call. A forked child inherits that state, but not the threads that were using
// it.

#include <mutex>

namespace orefold {

/// A mutex that no child inherits locked, because fork() waits until every one of them is free.
///
/// Its holder must not fork, or wait for anything that a forking thread may hold, such as Python's interpreter lock.
class ForkSafeMutex {
 public:
  void lock();
  void unlock();

 private:
  std::mutex mutex_;
};

/// A file descriptor that a forked child does not keep, so that the child cannot prolong a lock on the file.
class UninheritedDescriptor {
 public:
  /// The arguments are those of open(). On failure the descriptor is -1, and errno has the cause.
  UninheritedDescriptor(const char* path, int flags, unsigned mode);
  UninheritedDescriptor(const UninheritedDescriptor&) = delete;
  UninheritedDescriptor& operator=(const UninheritedDescriptor&) = delete;
  ~UninheritedDescriptor();

  /// Returns the descriptor, which is -1 in a forked child.
  int get() const { return descriptor_; }

 private:
  int descriptor_ = -1;
};

}  // namespace orefold
