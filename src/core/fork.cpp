#include "core/fork.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <memory>
#include <shared_mutex>
#include <utility>
#include <vector>

#include "core/machine.hpp"

namespace orefold {
namespace {

/// The process-wide state that the fork handlers use.
struct ForkState {
  std::shared_mutex exclusion;  // The holders of a ForkSafeMutex share it, and fork() takes it alone.
  ForkSafeMutex descriptors_mutex;
  std::vector<int*> descriptors;
};

ForkState& fork_state();

void before_fork() {
  // These read the system's files on their first call, and a child would wait for ever for one that was under way.
  own_limits();
  cache_sizes();
  fork_state().exclusion.lock();
}

void after_fork_in_parent() {
  fork_state().exclusion.unlock();
}

void after_fork_in_child() {
  ForkState& state = fork_state();
  std::construct_at(&state.exclusion);  // The lock knows its owner by a thread id that the child does not have.
  for (int* descriptor : state.descriptors) close(std::exchange(*descriptor, -1));
  state.descriptors.clear();
}

ForkState& fork_state() {
  static ForkState* const state = new ForkState;  // It is never destroyed, as threads may run while the process exits.
  return *state;
}

[[maybe_unused]] const int fork_handlers = pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);

}  // namespace

void ForkSafeMutex::lock() {
  fork_state().exclusion.lock_shared();
  mutex_.lock();
}

void ForkSafeMutex::unlock() {
  mutex_.unlock();
  fork_state().exclusion.unlock_shared();
}

UninheritedDescriptor::UninheritedDescriptor(const char* path, int flags, unsigned mode) {
  const std::scoped_lock lock(fork_state().descriptors_mutex);
  fork_state().descriptors.push_back(&descriptor_);
  descriptor_ = open(path, flags | O_CLOEXEC, mode);
}

UninheritedDescriptor::~UninheritedDescriptor() {
  const std::scoped_lock lock(fork_state().descriptors_mutex);
  std::erase(fork_state().descriptors, &descriptor_);
  if (descriptor_ >= 0) close(descriptor_);
}

}  // namespace orefold
