#include "core/thread_pool.hpp"

#include <algorithm>
#include <chrono>
#include <exception>

namespace orefold {
namespace {

using namespace std::chrono_literals;

/// Passes follow each other within microseconds, and waking a sleeping thread takes longer than that.
template <class Condition>
bool spin_until(Condition done) {
  const auto deadline = std::chrono::steady_clock::now() + 2ms;
  while (!done()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

}  // namespace

struct ThreadPool::Job {
  Index count;
  int workers;
  const Task& task;
  std::atomic<Index> next{0};
  std::atomic<bool> failed{false};
  std::exception_ptr failure{};

  void drain(int worker) noexcept {
    try {
      for (Index index = next++; index < count && !failed; index = next++) task(index, worker);
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  }
};

ThreadPool::~ThreadPool() {
  stopping_ = true;
  announce();
  for (std::thread& helper : helpers_) helper.join();
}

void ThreadPool::run(Index count, int workers, const Task& task) {
  Job job{count, workers, task};
  if (count > 1 && workers > 1) {
    start_helpers(std::min<Index>(count, workers) - 1);
    job_ = &job;
    announce();
  }
  job.drain(0);
  job_ = nullptr;
  if (!spin_until([&] { return visitors_ == 0; })) {
    while (visitors_ != 0) std::this_thread::sleep_for(50us);
  }
  if (job.failure) std::rethrow_exception(job.failure);
}

void ThreadPool::start_helpers(Index wanted) {
  while (std::ssize(helpers_) < wanted) {
    helpers_.emplace_back(&ThreadPool::serve, this, static_cast<int>(helpers_.size()) + 1, announcements_.load());
  }
}

void ThreadPool::announce() {
  {
    const std::scoped_lock lock(sleep_mutex_);
    ++announcements_;
  }
  wake_.notify_all();
}

void ThreadPool::serve(int worker, std::uint64_t seen) {
  const auto has_news = [&] { return announcements_ != seen; };
  while (true) {
    if (!spin_until(has_news)) {
      std::unique_lock lock(sleep_mutex_);
      wake_.wait(lock, has_news);
    }
    seen = announcements_;
    if (stopping_) return;
    ++visitors_;
    if (Job* job = job_; job != nullptr && worker < job->workers) job->drain(worker);
    --visitors_;
  }
}

}  // namespace orefold
