#include "mining/itemsets/searcher.hpp"

#include "kernels/cpu/kernels.hpp"

namespace orefold::itemsets {

EclatSearcher::EclatSearcher(const MiningJob& job, TaskQueue& tasks, int worker)
    : job_(job),
      constraints_(job.constraints),
      budget_(job.budget()),
      kernels_(*cpu_kernels(job.context().instruction_set()).bitmaps),
      tasks_(tasks),
      worker_(worker) {}

void EclatSearcher::explore(SearchTask& task) {
  path_ = task.path;
  for (Index branch = --task.left; branch >= 0; branch = --task.left) {
    std::visit([&](const auto& node) { explore_branch(node, branch); }, task.node);
  }
}

EclatSearcher::Frame& EclatSearcher::frame() {
  if (frames_.size() < path_.chosen.size()) frames_.resize(path_.chosen.size());
  return frames_[path_.chosen.size() - 1];
}

void EclatSearcher::count_work(Index work) {
  constexpr Index between_checkpoints = 1 << 18;
  work_ += work + 64;
  if (work_ < between_checkpoints) return;
  work_ = 0;
  job_.collector.checkpoint(worker_);
}

/// Returns the length of the shortest itemset that the path stands for.
Index EclatSearcher::length() const {
  return std::ssize(path_.chosen) + (has_guards() ? std::ssize(path_.implied) : 0);
}

void EclatSearcher::report(Index count) {
  if (!has_guards()) return job_.collector.add(worker_, path_.chosen, path_.implied, count);
  if (length() > constraints_.max_length) return;
  const std::size_t chosen = path_.chosen.size();
  path_.chosen.insert(path_.chosen.end(), path_.implied.begin(), path_.implied.end());
  job_.collector.add(worker_, path_.chosen, {}, count);
  path_.chosen.resize(chosen);
}

/// Reports a path that no guard covers, if it is of the wanted kind. Returns whether longer itemsets may be wanted.
bool EclatSearcher::report_if_wanted(Index count, bool is_extensible) {
  if (constraints_.kind != Kind::maximal || !is_extensible) report(count);
  return length() < constraints_.max_length;
}

}  // namespace orefold::itemsets
