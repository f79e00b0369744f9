#include "mining/itemsets/task_queue.hpp"

namespace orefold::itemsets {

void TaskQueue::offer(std::shared_ptr<SearchTask> task) {
  {
    const std::scoped_lock lock(mutex_);
    open_.push_back(std::move(task));
    wanted_ = false;
  }
  changed_.notify_all();
}

void TaskQueue::serve(const std::function<void(SearchTask&)>& explore, const std::function<void()>& check) {
  std::unique_lock lock(mutex_);
  while (true) {
    std::erase_if(open_, [](const auto& task) { return task->left <= 0; });
    if (!open_.empty()) {
      const std::shared_ptr<SearchTask> task = open_.front();
      ++busy_;
      lock.unlock();
      explore(*task);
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
