#include "engine/device_group.hpp"

#include <algorithm>
#include <chrono>
#include <exception>
#include <future>

namespace orefold {
namespace {

/// The exception that stops a member after another has failed, or the caller has cancelled.
struct Stopped : std::exception {};

}  // namespace

DeviceGroup::DeviceGroup(Context& call, std::span<const Place> places)
    : call_(call), places_(places.begin(), places.end()) {
  Config config = call.config();
  config.threads = std::max(call.threads() / size(), 1);
  config.ranks = {};
  config.on_plan = {};  // The caller's callbacks belong to the calling thread.
  config.on_progress = [this](const Progress& /*progress*/) {
    if (stopping_) throw Stopped();
  };
  for (const Place place : places) call.budget(place);
  for (int member = 0; member < size(); ++member) contexts_.emplace_back(config, call);
}

void DeviceGroup::run(const std::function<void(int)>& task) {
  stopping_ = false;
  std::exception_ptr failure;
  const auto attempt = [&](const auto& action) {
    try {
      action();
    } catch (...) {
      if (!stopping_.exchange(true)) failure = std::current_exception();
    }
  };
  std::vector<std::future<void>> members;
  members.reserve(size());
  attempt([&] {
    for (int member = 0; member < size(); ++member) {
      members.push_back(std::async(std::launch::async, [&, member] { attempt([&] { task(member); }); }));
    }
    for (const std::future<void>& member : members) {
      while (member.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) call_.poll();
    }
  });
  for (const std::future<void>& member : members) member.wait();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace orefold
