#pragma once

// The compiled engine uses MPI only through this interface.

#include <cstddef>
#include <memory>
#include <span>

namespace orefold::detail {

/// The MPI operations that the engine needs. Each call blocks as MPI's does, and moves at most 1 GiB.
class Communicator {
 public:
  virtual ~Communicator() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  virtual void send(int to, std::span<const std::byte> bytes) = 0;
  virtual void receive(int from, std::span<std::byte> bytes) = 0;
  virtual void broadcast(int root, std::span<std::byte> bytes) = 0;
  virtual void all_gather(std::span<const std::byte> own, std::span<std::byte> all) = 0;
};

class Ranks;

/// Makes the group of the communicator's processes. Every rank must call it.
std::shared_ptr<Ranks> join(std::unique_ptr<Communicator> communicator);

}  // namespace orefold::detail
