#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <span>
#include <vector>

#include "core/context.hpp"

namespace orefold {

/// A group of devices that work on one call at once. Each member has a context of its own, with a share of the call's
/// threads, and all draw on the call's memory budgets. A device may be named more than once.
class DeviceGroup {
 public:
  DeviceGroup(Context& call, std::span<const Place> places);

  int size() const { return static_cast<int>(places_.size()); }
  Place place(int member) const { return places_[member]; }
  Context& context(int member) { return contexts_[member]; }

  /// Runs `task(member)` for every member, each on a thread of its own. After a task throws or the caller cancels,
  /// the others stop at their next poll, and the first exception is rethrown here.
  void run(const std::function<void(int)>& task);

 private:
  Context& call_;
  std::vector<Place> places_;
  std::deque<Context> contexts_;
  std::atomic<bool> stopping_{false};
};

}  // namespace orefold
