#include "core/thread_pool.hpp"

#include <algorithm>
#include <chrono>
#include <exception>

namespace orefold {
namespace {

using namespace std::chrono_literals;

/// Spins for up to 2 ms, and returns whether `done()` came true. Passes follow each other within microseconds, and
/// waking a sleeping thread takes longer than that.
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

/// The tasks of one `run`, with their shared counter and first exception.
struct ThreadPool::Job {
  Index count;
  int workers;
  int first_thread;  // This thread is worker 0. The caller is thread 0.
  const Task& task;
  std::atomic<bool>& failed;
  std::atomic<Index> next{0};
  std::exception_ptr failure{};

  template <class Work>
  void attempt(const Work& work) noexcept {
    try {
      work();
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  }

  void drain(int thread) noexcept {
    const int worker = thread - first_thread;
    attempt([&] {
      while (worker < workers && !failed) {
        const Index index = next++;
        if (index >= count) return;
        task(index, worker);
      }
    });
  }
};

void ThreadPool::stop_threads() {
  stopping_ = true;
  wake_helpers();
  for (std::thread& helper : helpers_) helper.join();
  helpers_.clear();
  stopping_ = false;
}

void ThreadPool::run(Index count, int workers, const Task& task) {
  Job job = job_of(count, workers, 0, task);
  if (count > 1 && workers > 1) {
    start_helpers(std::min<Index>(count, workers) - 1);
    caller_is_busy_ = false;
    job_ = &job;
    wake_helpers();
  }
  job.drain(0);
  wait_for_job(job);
}

void ThreadPool::run_beside(Index count, int workers, const Task& task, const std::function<void()>& meanwhile,
                            const std::function<void()>& while_waiting) {
  Job job = job_of(count, workers, 1, task);
  start_helpers(std::min<Index>(count, workers));
  caller_is_busy_ = true;
  job_ = &job;
  wake_helpers();
  job.attempt([&] {
    meanwhile();
    while (job.next < count && !job.failed) {
      while_waiting();
      std::this_thread::sleep_for(50us);
    }
  });
  caller_is_busy_ = false;
  wait_for_job(job);
}

ThreadPool::Job ThreadPool::job_of(Index count, int workers, int first_thread, const Task& task) {
  caller_ = std::this_thread::get_id();
  return {count, workers, first_thread, task, has_failed_};
}

void ThreadPool::wait_for_job(const Job& job) {
  job_ = nullptr;
  if (!spin_until([&] { return active_helpers_ == 0; })) {
    while (active_helpers_ != 0) std::this_thread::sleep_for(50us);
  }
  has_failed_ = false;
  if (job.failure) std::rethrow_exception(job.failure);
}

void ThreadPool::start_helpers(Index wanted) {
  while (std::ssize(helpers_) < wanted) {
    helpers_.emplace_back(&ThreadPool::helper_loop, this, static_cast<int>(helpers_.size()) + 1, generation_.load());
  }
}

void ThreadPool::wake_helpers() {
  {
    const std::scoped_lock lock(sleep_mutex_);
    ++generation_;
  }
  wake_.notify_all();
}

void ThreadPool::helper_loop(int thread, std::uint64_t seen) {
  const auto has_new_job = [&] { return generation_ != seen; };
  while (true) {
    if (caller_is_busy_ || !spin_until(has_new_job)) {
      std::unique_lock lock(sleep_mutex_);
      wake_.wait(lock, has_new_job);
    }
    seen = generation_;
    if (stopping_) return;
    ++active_helpers_;
    if (Job* job = job_; job != nullptr) job->drain(thread);
    --active_helpers_;
  }
}

}  // namespace orefold
