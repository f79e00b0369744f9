#pragma once

// Lets threads stand in for MPI's ranks, so that the sanitizers see everything.

#include <gtest/gtest.h>

#include <condition_variable>
#include <deque>
#include <future>
#include <map>
#include <mutex>

#include "core/ranks.hpp"

namespace orefold::testing {

/// Pieces are so short that most messages need several.
inline constexpr Index longest_piece = 1000;

/// The queues of messages between the threads that stand in for ranks.
class Mailboxes {
 public:
  void put(int from, int to, std::span<const std::byte> bytes) {
    EXPECT_LE(std::ssize(bytes), longest_piece);
    const std::scoped_lock lock(mutex_);
    boxes_[{from, to}].emplace_back(bytes.begin(), bytes.end());
    arrived_.notify_all();
  }

  void take(int from, int to, std::span<std::byte> bytes) {
    std::unique_lock lock(mutex_);
    std::deque<Bytes>& box = boxes_[{from, to}];
    arrived_.wait(lock, [&] { return !box.empty(); });
    ASSERT_EQ(box.front().size(), bytes.size());
    std::ranges::copy(box.front(), bytes.begin());
    box.pop_front();
  }

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::map<std::pair<int, int>, std::deque<Bytes>> boxes_;
};

class ThreadCommunicator final : public detail::Communicator {
 public:
  ThreadCommunicator(Mailboxes& mailboxes, int rank, int size) : mailboxes_(mailboxes), rank_(rank), size_(size) {}

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  void send(int to, std::span<const std::byte> bytes) override { mailboxes_.put(rank_, to, bytes); }
  void receive(int from, std::span<std::byte> bytes) override { mailboxes_.take(from, rank_, bytes); }

  void broadcast(int root, std::span<std::byte> bytes) override {
    for (int to = 0; rank_ == root && to < size_; ++to) send(to, bytes);
    receive(root, bytes);
  }

  void all_gather(std::span<const std::byte> own, std::span<std::byte> all) override {
    for (int to = 0; to < size_; ++to) send(to, own);
    for (int from = 0; from < size_; ++from) receive(from, all.subspan(from * own.size(), own.size()));
  }

 private:
  Mailboxes& mailboxes_;
  int rank_;
  int size_;
};

/// Calls `work(rank, ranks)` on a thread for each of `size` ranks.
inline void on_ranks(int size, const std::function<void(int, std::shared_ptr<Ranks>)>& work) {
  Mailboxes mailboxes;
  std::vector<std::future<void>> running;
  running.reserve(size);
  for (int rank = 0; rank < size; ++rank) {
    running.push_back(std::async(std::launch::async, [&, rank] {
      work(rank, std::make_shared<Ranks>(std::make_unique<ThreadCommunicator>(mailboxes, rank, size), longest_piece));
    }));
  }
  for (std::future<void>& rank : running) rank.get();
}

}  // namespace orefold::testing
