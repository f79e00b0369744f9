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
      allotment_(allot(gathered_by(*communicator_, own_seat()), rank_)) {}

void Ranks::enter() {
  if (size_ > 1) ++depth_;
}

std::optional<Ranks::Failure> Ranks::leave(const std::optional<Bytes>& report) {
  if (size_ == 1 || --depth_ > 0) return std::nullopt;
  const bool was_halted = std::exchange(is_halted_, false);
  if (!was_halted) {
    const auto has_finished = [](const Word& word) { return word.purpose == static_cast<Index>(Purpose::finish); };
    if (std::ranges::all_of(words_of_all(report ? Purpose::fail : Purpose::finish, 0), has_finished)) return {};
  }
  const bool has_failed = report && !was_halted;
  const std::vector<Index> sizes = gathered_by(*communicator_, has_failed ? std::ssize(*report) : Index{-1});
  const auto first = std::ranges::find_if(sizes, [](Index size) { return size >= 0; }) - sizes.begin();
  if (first == size_) reject_disagreement();
  const std::vector<Bytes> reports = collect(has_failed ? *report : Bytes(), sizes);
  return Failure{static_cast<int>(first), reports[first], std::ranges::count(reports, reports[first]) == size_};
}

std::vector<Ranks::Word> Ranks::words_of_all(Purpose purpose, Index value) {
  return gathered_by(*communicator_, Word{static_cast<Index>(purpose), value});
}

std::vector<Index> Ranks::meet(Purpose purpose, Index value) {
  if (size_ == 1) return {value};
  if (is_halted_) throw Halted();
  std::vector<Index> values;
  for (const Word& word : words_of_all(purpose, value)) {
    is_halted_ = is_halted_ || word.purpose != static_cast<Index>(purpose);
    values.push_back(word.value);
  }
  if (is_halted_) throw Halted();
  return values;
}

std::vector<Index> Ranks::all_gather(Index own) {
  return meet(Purpose::gather, own);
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
  if (std::ranges::count(meet(Purpose::compare, checksum), checksum) < size_) reject_disagreement();
}

void Ranks::spread(int root, Bytes& bytes, Index size) {
  if (size_ == 1) return;
  bytes.resize(size);
  in_pieces(std::span(bytes), piece_bytes_, [&](auto piece) { communicator_->broadcast(root, piece); });
}

Bytes Ranks::broadcast(int root, Bytes bytes) {
  spread(root, bytes, meet(Purpose::broadcast, std::ssize(bytes))[root]);
  return bytes;
}

std::vector<Bytes> Ranks::collect(Bytes own, std::span<const Index> sizes) {
  std::vector<Bytes> all(size_);
  all[rank_] = std::move(own);
  for (int root = 0; root < size_; ++root) spread(root, all[root], std::max<Index>(sizes[root], 0));
  return all;
}

std::vector<Bytes> Ranks::all_gather(Bytes own) {
  const std::vector<Index> sizes = meet(Purpose::broadcast, std::ssize(own));
  return collect(std::move(own), sizes);
}

void Ranks::share_out(const std::function<std::span<std::byte>(int)>& part_of) {
  if (size_ == 1) return;
  meet(Purpose::broadcast);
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

std::vector<Bytes> Ranks::all_to_all(std::vector<Bytes> parcels) {
  meet(Purpose::shuffle);
  // In each round the ranks pair off, and the lower of a pair sends first.
  for (int round = 0; round < size_; ++round) {
    const int partner = (round - rank_ + size_) % size_;
    if (partner == rank_) continue;
    if (rank_ < partner) send(partner, parcels[partner]);
    Bytes received = receive(partner);
    if (rank_ > partner) send(partner, parcels[partner]);
    parcels[partner] = std::move(received);
  }
  return parcels;
}

Bytes Ranks::all_reduce(const std::function<Bytes()>& save, const std::function<void(Bytes)>& absorb) {
  meet(Purpose::reduce);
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
