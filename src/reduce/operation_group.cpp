#include "reduce/operation_group.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/message.hpp"
#include "orefold/error.hpp"

namespace orefold {
namespace {

constexpr Index max_group_bytes = Index{1} << 46;
constexpr Index full_sample = 8192;
constexpr Index most_recorded_bytes = Index{1} << 20;

}  // namespace

/// One thread's batch. Until the group is open, it keeps the updates that are submitted.
class OperationGroup::Worker final : public detail::UpdateBatch {
 public:
  Worker(OperationGroup& group, int number, Budget& budget)
      : group_(group),
        number_(number),
        routines_(group.routines_),
        buffer_(budget.allocate(detail::batch_updates * routines_.update_bytes, "a batch")) {
    updates = buffer_.data();
  }

  void submit(Index count) override {
    if (elements_.memory != nullptr) return routines_.apply(elements_, updates, count, hot_table_.data());
    recorded_.insert(recorded_.end(), buffer_.data(), buffer_.data() + count * routines_.update_bytes);
    if (!group_.copies_ && std::ssize(recorded_) >= most_recorded_bytes) group_.open_now_();
    connect();
  }

  Index recorded() const { return std::ssize(recorded_) / routines_.update_bytes; }

  Index recorded_element(Index number) const {
    Index element = 0;
    std::memcpy(&element, &recorded_[number * routines_.update_bytes], sizeof element);
    return element;
  }

  /// Attaches the worker to its copy, and applies the recorded updates. It does nothing before the group is open, or a
  /// second time.
  void connect() {
    if (!group_.copies_ || elements_.memory != nullptr) return;
    elements_ = group_.copies_->of(number_);
    for (Index first = 0; first < recorded(); first += detail::batch_updates) {
      const Index count = std::min(detail::batch_updates, recorded() - first);
      std::memcpy(updates, &recorded_[first * routines_.update_bytes], count * routines_.update_bytes);
      submit(count);
    }
    recorded_ = {};
  }

  void keep_hot_elements(Budget& budget) {
    hot_table_ = budget.allocate_if_spare(routines_.hot_table_bytes);
    if (hot_table_) std::memset(hot_table_.data(), 0, routines_.hot_table_bytes);
  }

  void flush_hot_elements() {
    if (hot_table_) routines_.empty_hot_table(elements_, hot_table_.data());
  }

 private:
  OperationGroup& group_;
  int number_;
  const detail::Routines& routines_;
  Buffer buffer_;
  Buffer hot_table_;
  Elements elements_;
  Bytes recorded_;
};

OperationGroup::OperationGroup(const detail::Routines& routines, Index size, std::string name, Technique own)
    : routines_(routines),
      spec_{std::move(name), size, routines.state_bytes, routines.alignment, routines.lock_free, 0, own} {
  if (size < 0) throw InputError(message("The size of ", spec_.name, " is negative: ", size, "."));
  if (size > max_group_bytes / routines.state_bytes) {
    throw LimitError(message("The ", size, " elements of ", spec_.name, " exceed the limit of ",
                             readable_bytes(max_group_bytes), " for a group. Use fewer."));
  }
}

OperationGroup::OperationGroup(OperationGroup&& other) noexcept = default;
OperationGroup::~OperationGroup() = default;

GroupSpec OperationGroup::spec(Technique usual) const {
  GroupSpec spec = spec_;
  if (spec.asked == Technique::automatic) spec.asked = usual;
  return spec;
}

void OperationGroup::start_sample(Context& context, std::function<void()> open_now) {
  open_now_ = std::move(open_now);
  workers_.push_back(std::make_unique<Worker>(*this, 0, context.budget(host)));
}

bool OperationGroup::sample_is_full() const {
  return workers_.front()->recorded() >= full_sample;
}

std::vector<Index> OperationGroup::sampled_elements() const {
  const Worker& worker = *workers_.front();
  std::vector<Index> elements(worker.recorded());
  for (Index number = 0; number < std::ssize(elements); ++number) elements[number] = worker.recorded_element(number);
  return elements;
}

void OperationGroup::open(Context& context, const Plan& plan, int workers, ReusableMemory& /*reusable*/) {
  plan_ = plan;
  copies_ = std::make_shared<Copies>(context, spec_, plan, routines_.clear);
  is_batched_ = plan.technique != Technique::replication || outgrows_core(spec_, cache_sizes());
  Budget& budget = context.budget(host);
  for (auto number = static_cast<int>(workers_.size()); is_batched_ && number < workers; ++number) {
    workers_.push_back(std::make_unique<Worker>(*this, number, budget));
  }
  for (const auto& worker : workers_) {
    if (plan.keeps_hot_elements) worker->keep_hot_elements(budget);
  }
}

detail::Binding OperationGroup::binding(int worker) {
  if (worker < std::ssize(workers_)) workers_[worker]->connect();
  if (is_batched_) return {nullptr, spec_.size, workers_[worker].get()};
  return {copies_->of(worker).memory, spec_.size, nullptr};
}

void OperationGroup::close(Context& context, ReusableMemory& /*reusable*/) {
  if (!workers_.empty() && workers_.front()->recorded() > 0) workers_.front()->connect();
  context.for_ranges(std::ssize(workers_), plan_.keeps_hot_elements ? 1 << 19 : 0, [&](Index first, Index last) {
    for (Index number = first; number < last; ++number) workers_[number]->flush_hot_elements();
  });
  workers_.clear();
  const std::vector<Elements> all = copies_->all();
  if (all.size() > 1) {
    context.for_ranges(spec_.size, std::ssize(all) * routines_.state_bytes / 2, [&](Index first, Index last) {
      for (const Elements& copy : std::span(all).subspan(1)) routines_.merge(all.front(), copy, first, last);
    });
  }
  elements_ = copies_->keep_first(context);
}

std::byte* OperationGroup::overwrite(Context& context, const Plan& plan) {
  const Plan plain = plan_on_cpu({spec_.name, spec_.size, spec_.state_bytes, spec_.alignment}, {});
  plan_ = plan;
  copies_ = std::make_shared<Copies>(context, spec_, plain, [](const Elements&, Index, Index) {});
  elements_ = copies_->of(0);
  return elements_.memory;
}

void OperationGroup::merge(Context& context, AnyGroup& other) {
  auto& theirs = dynamic_cast<OperationGroup&>(other);
  if (!copies_) {
    copies_ = std::move(theirs.copies_);
    elements_ = theirs.elements_;
    plan_ = theirs.plan_;
    return;
  }
  context.for_ranges(spec_.size, routines_.state_bytes,
                     [&](Index first, Index last) { routines_.merge(elements_, theirs.elements_, first, last); });
}

void OperationGroup::save(Archive& archive, const std::string& name) const {
  const Index bytes = routines_.state_bytes;
  const detail::Layout layout = spec_.layout(elements_.technique);
  std::vector<std::uint8_t> states(spec_.size * bytes);
  for (Index element = 0; element < spec_.size; ++element) {
    std::memcpy(&states[element * bytes], elements_.memory + layout.state_offset(element), bytes);
  }
  archive.put(name, states);
}

void OperationGroup::load(Context& context, const Archive& archive, const std::string& name) {
  const auto states = archive.get<std::vector<std::uint8_t>>(name);
  if (std::ssize(states) != spec_.size * routines_.state_bytes) {
    throw FormatError("The archive is damaged: a group has the wrong size.");
  }
  std::ranges::copy(std::as_bytes(std::span(states)), overwrite(context));
}

void detail::reject_element(Index element, Index size) {
  throw InputError(message("Element ", element, " is outside its group, whose ", size,
                           " elements are numbered from 0. Check the number first, or make the group larger."));
}

}  // namespace orefold
