#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "core/allotment.hpp"
#include "core/archive.hpp"
#include "orefold/detail/communicator.hpp"

namespace orefold::detail {

/// The processes that make one call together. A lone process is a group of one, whose exchanges return at once.
///
/// Every exchange starts with a handshake in which each rank says what it is about to do. A rank that fails says so
/// from `leave`, at whichever handshake the others reach next, and they throw Halted. So no rank waits for one that has
/// failed.
class Ranks {
 public:
  /// The exception that unwinds a rank to its `leave`, which returns the cause.
  struct Halted : std::exception {
    const char* what() const noexcept override { return "Another rank has failed."; }
  };

  /// The error that ended a call on one or more ranks.
  struct Failure {
    int rank;  ///< This is the lowest rank that failed.
    Bytes report;
    bool is_everywhere;  ///< This is true if all ranks gave the same report.
  };

  /// Makes the group of a lone process. With an allotment, that process shares its host with others.
  explicit Ranks(std::optional<Allotment> allotment = {}) : allotment_(allotment) {}

  /// Joins a group, and every rank must call it. Messages longer than `piece_bytes` go in pieces, since MPI counts
  /// bytes in an int.
  explicit Ranks(std::unique_ptr<Communicator> communicator, Index piece_bytes = Index{1} << 30);

  int rank() const { return rank_; }
  int size() const { return size_; }
  const std::optional<Allotment>& allotment() const { return allotment_; }

  /// Each public call lies between `enter` and `leave`. Only the outermost pair does anything.
  void enter();

  /// `report` describes this rank's error, if it has one. All ranks get the same answer.
  std::optional<Failure> leave(const std::optional<Bytes>& report);

  std::vector<Index> all_gather(Index own);
  Index least(Index own);
  Index most(Index own);
  void wait_for_all() { least(0); }

  /// Replaces each value with `combine` of those that all the ranks have in its place.
  void combine_each(std::span<Index> values, const std::function<Index(Index, Index)>& combine);

  /// Throws an InputError unless all ranks have the same archive.
  void require_same(const Bytes& archive);

  Bytes broadcast(int root, Bytes bytes);
  std::vector<Bytes> all_gather(Bytes own);

  /// Copies `part_of(r)` on rank r into `part_of(r)` on every other rank, where it must have the same size.
  void all_gather_in_place(const std::function<std::span<std::byte>(int)>& part_of);

  /// Sends `messages[r]` to rank r, and returns those that were sent to this rank.
  std::vector<Bytes> all_to_all(std::vector<Bytes> messages);

  /// Merges in a binary tree: a rank `absorb`s what later ranks `save`, and then saves for an earlier one. Every rank
  /// gets what rank 0 saves last.
  Bytes all_reduce(const std::function<Bytes()>& save, const std::function<void(Bytes)>& absorb);

 private:
  enum class Collective : std::uint8_t { gather, compare, broadcast, shuffle, reduce, finish, fail };

  /// What a rank sends in a handshake: the exchange that it is about to make, and one value.
  struct Header {
    Index collective;
    Index value;
  };

  std::vector<Header> gather_headers(Collective collective, Index value);
  std::vector<Index> handshake(Collective collective, Index value = 0);

  std::vector<Bytes> gather_messages(Bytes own, std::span<const Index> sizes);
  void broadcast_pieces(int root, Bytes& bytes, Index size);
  void send(int to, const Bytes& bytes);
  Bytes receive(int from);

  std::unique_ptr<Communicator> communicator_;
  Index piece_bytes_ = 0;
  int rank_ = 0;
  int size_ = 1;
  std::optional<Allotment> allotment_;
  int depth_ = 0;
  bool is_halted_ = false;
};

}  // namespace orefold::detail
