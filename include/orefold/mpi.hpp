#pragma once

// Run any algorithm over MPI. The library itself does not link MPI: this header does. docs/clusters.md is the guide.

#include <mpi.h>

#include <utility>

#include "orefold/config.hpp"
#include "orefold/detail/communicator.hpp"
#include "orefold/error.hpp"

namespace orefold {
namespace detail {

/// A copy of the caller's communicator, so that no message of theirs can be taken for one of ours.
class MpiCommunicator final : public Communicator {
 public:
  explicit MpiCommunicator(MPI_Comm comm) {
    int is_running = 0;
    int is_between_groups = 0;
    MPI_Initialized(&is_running);
    if (is_running != 0 && comm != MPI_COMM_NULL) MPI_Comm_test_inter(comm, &is_between_groups);
    if (is_running == 0 || comm == MPI_COMM_NULL || is_between_groups != 0) {
      throw InputError("Call MPI_Init first, and give an intracommunicator that this process belongs to.");
    }
    MPI_Comm_dup(comm, &comm_);
    MPI_Comm_set_errhandler(comm_, MPI_ERRORS_ARE_FATAL);  // Ranks cannot agree on the loss of a message.
    MPI_Comm_rank(comm_, &rank_);
    MPI_Comm_size(comm_, &size_);
  }

  MpiCommunicator(const MpiCommunicator&) = delete;
  MpiCommunicator& operator=(const MpiCommunicator&) = delete;

  ~MpiCommunicator() override {
    int has_ended = 0;
    MPI_Finalized(&has_ended);
    if (has_ended == 0) MPI_Comm_free(&comm_);
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void send(int to, std::span<const std::byte> bytes) override {
    MPI_Send(bytes.data(), count(bytes), MPI_BYTE, to, 0, comm_);
  }

  void receive(int from, std::span<std::byte> bytes) override {
    MPI_Recv(bytes.data(), count(bytes), MPI_BYTE, from, 0, comm_, MPI_STATUS_IGNORE);
  }

  void broadcast(int root, std::span<std::byte> bytes) override {
    MPI_Bcast(bytes.data(), count(bytes), MPI_BYTE, root, comm_);
  }

  void all_gather(std::span<const std::byte> own, std::span<std::byte> all) override {
    MPI_Allgather(own.data(), count(own), MPI_BYTE, all.data(), count(own), MPI_BYTE, comm_);
  }

 private:
  static int count(std::span<const std::byte> bytes) { return static_cast<int>(bytes.size()); }

  MPI_Comm comm_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
};

}  // namespace detail

/// Returns a Config under which each rank gives its own rows, and gets the result for all rows in the order of the
/// ranks.
///
/// Every rank must call this, and then make the same calls with it in the same order, one at a time. If a call fails on
/// one rank, it throws on all.
inline Config on_ranks(MPI_Comm comm, Config config = {}) {
  config.ranks = detail::join(std::make_unique<detail::MpiCommunicator>(comm));
  return config;
}

}  // namespace orefold
