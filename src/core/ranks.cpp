#include "core/ranks.hpp"

#include <algorithm>
#include <exception>
#include <utility>

#include "orefold/error.hpp"

namespace orefold::detail {
namespace {

template <class Byte, class Move>
void in_pieces(std::span<Byte> bytes, Index piece_bytes, const Move& move) {
  for (Index first = 0; first < std::ssize(bytes); first += piece_bytes) {
    move(bytes.subspan(first, std::min(piece_bytes, std::ssize(bytes) - first)));
  }
}

template <class T>
std::vector<T> gathered_by(Communicator& communicator, const T& own) {
  std::vector<T> all(communicator.size());
  communicator.all_gather(std::as_bytes(std::span(&own, 1)), std::as_writable_bytes(std::span(all)));
  return all;
}

[[noreturn]] void reject_disagreement() {
  throw InputError("The ranks disagree. Each must make the same calls in the same order, with the same parameters.");
}

}  // namespace

std::shared_ptr<Ranks> join(std::unique_ptr<Communicator> communicator) {
  return std::make_shared<Ranks>(std::move(communicator));
}

Ranks::Ranks(std::unique_ptr<Communicator> communicator, Index piece_bytes)
    : communicator_(std::move(communicator)),
      piece_bytes_(piece_bytes),
      rank_(communicator_->rank()),
      size_(communicator_->size()),
      allotment_(allot(gathered_by(*communicator_, own_resources()), rank_)) {}

void Ranks::enter() {
  if (size_ > 1) ++depth_;
}

std::optional<Ranks::Failure> Ranks::leave(const std::optional<Bytes>& report) {
  if (size_ == 1 || --depth_ > 0) return std::nullopt;
  const bool was_halted = std::exchange(is_halted_, false);
  if (!was_halted) {
    const auto has_finished = [](const Header& header) {
      return header.collective == static_cast<Index>(Collective::finish);
    };
    if (std::ranges::all_of(gather_headers(report ? Collective::fail : Collective::finish, 0), has_finished)) return {};
  }
  const bool has_failed = report && !was_halted;
  const std::vector<Index> sizes = gathered_by(*communicator_, has_failed ? std::ssize(*report) : Index{-1});
  const auto first = std::ranges::find_if(sizes, [](Index size) { return size >= 0; }) - sizes.begin();
  if (first == size_) reject_disagreement();
  const std::vector<Bytes> reports = gather_messages(has_failed ? *report : Bytes(), sizes);
  return Failure{static_cast<int>(first), reports[first], std::ranges::count(reports, reports[first]) == size_};
}

std::vector<Ranks::Header> Ranks::gather_headers(Collective collective, Index value) {
  return gathered_by(*communicator_, Header{static_cast<Index>(collective), value});
}

std::vector<Index> Ranks::handshake(Collective collective, Index value) {
  if (size_ == 1) return {value};
  if (is_halted_) throw Halted();
  std::vector<Index> values;
  for (const Header& header : gather_headers(collective, value)) {
    is_halted_ = is_halted_ || header.collective != static_cast<Index>(collective);
    values.push_back(header.value);
  }
  if (is_halted_) throw Halted();
  return values;
}

std::vector<Index> Ranks::all_gather(Index own) {
  return handshake(Collective::gather, own);
}

Index Ranks::least(Index own) {
  return std::ranges::min(all_gather(own));
}

Index Ranks::most(Index own) {
  return std::ranges::max(all_gather(own));
}

void Ranks::require_same(const Bytes& archive) {
  std::uint32_t checksum = 0;
  std::memcpy(&checksum, &archive[archive.size() - sizeof checksum], sizeof checksum);
  if (std::ranges::count(handshake(Collective::compare, checksum), checksum) < size_) reject_disagreement();
}

void Ranks::broadcast_pieces(int root, Bytes& bytes, Index size) {
  if (size_ == 1) return;
  bytes.resize(size);
  in_pieces(std::span(bytes), piece_bytes_, [&](auto piece) { communicator_->broadcast(root, piece); });
}

Bytes Ranks::broadcast(int root, Bytes bytes) {
  broadcast_pieces(root, bytes, handshake(Collective::broadcast, std::ssize(bytes))[root]);
  return bytes;
}

std::vector<Bytes> Ranks::gather_messages(Bytes own, std::span<const Index> sizes) {
  std::vector<Bytes> all(size_);
  all[rank_] = std::move(own);
  for (int root = 0; root < size_; ++root) broadcast_pieces(root, all[root], std::max<Index>(sizes[root], 0));
  return all;
}

std::vector<Bytes> Ranks::all_gather(Bytes own) {
  const std::vector<Index> sizes = handshake(Collective::broadcast, std::ssize(own));
  return gather_messages(std::move(own), sizes);
}

void Ranks::combine_each(std::span<Index> values, const std::function<Index(Index, Index)>& combine) {
  if (size_ == 1) return;
  const auto own = std::as_bytes(values);
  for (int rank = 0; const Bytes& theirs : all_gather(Bytes(own.begin(), own.end()))) {
    if (theirs.size() != own.size()) reject_disagreement();
    if (rank++ != rank_)
      std::ranges::transform(values, std::span(reinterpret_cast<const Index*>(theirs.data()), values.size()),
                             values.begin(), combine);
  }
}

void Ranks::all_gather_in_place(const std::function<std::span<std::byte>(int)>& part_of) {
  if (size_ == 1) return;
  handshake(Collective::broadcast);
  for (int root = 0; root < size_; ++root) {
    in_pieces(part_of(root), piece_bytes_, [&](auto piece) { communicator_->broadcast(root, piece); });
  }
}

void Ranks::send(int to, const Bytes& bytes) {
  const Index size = std::ssize(bytes);
  communicator_->send(to, std::as_bytes(std::span(&size, 1)));
  in_pieces(std::span(bytes), piece_bytes_, [&](auto piece) { communicator_->send(to, piece); });
}

Bytes Ranks::receive(int from) {
  Index size = 0;
  communicator_->receive(from, std::as_writable_bytes(std::span(&size, 1)));
  Bytes bytes(size);
  in_pieces(std::span(bytes), piece_bytes_, [&](auto piece) { communicator_->receive(from, piece); });
  return bytes;
}

std::vector<Bytes> Ranks::all_to_all(std::vector<Bytes> messages) {
  handshake(Collective::shuffle);
  // In each round the ranks pair off, and the lower of a pair sends first.
  for (int round = 0; round < size_; ++round) {
    const int partner = (round - rank_ + size_) % size_;
    if (partner == rank_) continue;
    if (rank_ < partner) send(partner, messages[partner]);
    Bytes received = receive(partner);
    if (rank_ > partner) send(partner, messages[partner]);
    messages[partner] = std::move(received);
  }
  return messages;
}

Bytes Ranks::all_reduce(const std::function<Bytes()>& save, const std::function<void(Bytes)>& absorb) {
  handshake(Collective::reduce);
  // A rank that fails on the way still takes its part in the tree, with empty messages.
  std::exception_ptr failure;
  const auto attempt = [&](const auto& action) {
    try {
      if (!failure) action();
    } catch (...) {
      failure = std::current_exception();
    }
  };
  int gap = 1;
  for (; gap < size_ && (rank_ & gap) == 0; gap *= 2) {
    Bytes later = rank_ + gap < size_ ? receive(rank_ + gap) : Bytes();
    if (!later.empty()) attempt([&] { absorb(std::move(later)); });
  }
  Bytes merged;
  attempt([&] { merged = save(); });
  if (rank_ > 0) send(rank_ - gap, std::exchange(merged, {}));
  if (failure) std::rethrow_exception(failure);
  return broadcast(0, std::move(merged));
}

}  // namespace orefold::detail
