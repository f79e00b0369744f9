#include "mining/itemsets/searcher.hpp"

#include "kernels/cpu/kernels.hpp"

namespace orefold::itemsets {

Searcher::Searcher(const Job& job, Forks& forks, int worker)
    : job_(job),
      goal_(job.goal),
      budget_(job.budget()),
      kernels_(*cpu_kernels(job.context().instruction_set()).bitmaps),
      forks_(forks),
      worker_(worker) {}

void Searcher::explore(Fork& fork) {
  path_ = fork.path;
  for (Index branch = --fork.left; branch >= 0; branch = --fork.left) {
    std::visit([&](const auto& node) { take(node, branch); }, fork.node);
  }
}

Searcher::Frame& Searcher::frame() {
  if (frames_.size() < path_.chosen.size()) frames_.resize(path_.chosen.size());
  return frames_[path_.chosen.size() - 1];
}

void Searcher::spend(Index work) {
  constexpr Index between_checkpoints = 1 << 18;
  work_ += work + 64;
  if (work_ < between_checkpoints) return;
  work_ = 0;
  job_.harvest.checkpoint(worker_);
}

/// Of the shortest itemset that the path stands for.
Index Searcher::length() const {
  return std::ssize(path_.chosen) + (has_guards() ? std::ssize(path_.implied) : 0);
}

void Searcher::report(Index count) {
  if (!has_guards()) return job_.harvest.add(worker_, path_.chosen, path_.implied, count);
  if (length() > goal_.max_length) return;
  const std::size_t chosen = path_.chosen.size();
  path_.chosen.insert(path_.chosen.end(), path_.implied.begin(), path_.implied.end());
  job_.harvest.add(worker_, path_.chosen, {}, count);
  path_.chosen.resize(chosen);
}

/// Reports a path that no guard covers, if it is of the kind that is wanted. Returns whether longer ones may be.
bool Searcher::settle(Index count, bool is_extensible) {
  if (goal_.kind != Kind::maximal || !is_extensible) report(count);
  return length() < goal_.max_length;
}

}  // namespace orefold::itemsets
