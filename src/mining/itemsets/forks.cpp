#include "mining/itemsets/forks.hpp"

namespace orefold::itemsets {

void Forks::offer(std::shared_ptr<Fork> fork) {
  {
    const std::scoped_lock lock(mutex_);
    open_.push_back(std::move(fork));
    wanted_ = false;
  }
  changed_.notify_all();
}

void Forks::serve(const std::function<void(Fork&)>& explore, const std::function<void()>& check) {
  std::unique_lock lock(mutex_);
  while (true) {
    std::erase_if(open_, [](const auto& fork) { return fork->left <= 0; });
    if (!open_.empty()) {
      const std::shared_ptr<Fork> fork = open_.front();
      ++busy_;
      lock.unlock();
      explore(*fork);
      lock.lock();
      --busy_;
    } else if (busy_ == 0) {
      return changed_.notify_all();
    } else {
      wanted_ = true;
      if (changed_.wait_for(lock, std::chrono::milliseconds(20)) == std::cv_status::no_timeout) continue;
      lock.unlock();
      check();
      lock.lock();
    }
  }
}

}  // namespace orefold::itemsets
