#include "mining/tree/entries/row_records.hpp"

#include "mining/tree/node_rows.hpp"
#include "orefold/error.hpp"

namespace orefold::tree {

void RowRecordGroup::allocate(Context& context) {
  if (words_.size() == 0) words_ = HostArray<Index>(context.budget(host), capacity_, "the entries of a node");
}

Index* RowRecordGroup::claim(Index count) {
  const Index first = size_->fetch_add(count, std::memory_order_relaxed);
  require_unchanged(first + count <= capacity_);
  return words_.data() + first;
}

GroupSpec RowRecordGroup::spec(Technique /*usual*/) const {
  // Each worker claims places of its own, whatever the technique.
  return {.name = "the entries of a node",
          .size = capacity_,
          .state_bytes = sizeof(Index),
          .alignment = alignof(Index),
          .lock_free = true,
          .asked = Technique::atomic};
}

void RowRecordGroup::merge(Context& /*context*/, AnyGroup& other) {
  auto& theirs = dynamic_cast<RowRecordGroup&>(other);
  if (words_.size() == 0) {
    std::swap(words_, theirs.words_);
    std::swap(size_, theirs.size_);
  }
  std::ranges::copy(theirs.words(), claim(std::ssize(theirs.words())));
  theirs.words_ = {};
  *theirs.size_ = 0;
}

void RowRecordGroup::save(Archive& archive, const std::string& name) const {
  archive.put(name, std::vector<Index>(words().begin(), words().end()));
}

void RowRecordGroup::load(Context& context, const Archive& archive, const std::string& name) {
  const auto saved = archive.get<std::vector<Index>>(name);
  if (std::ssize(saved) > capacity_) throw FormatError("The archive is damaged: its nodes have too many entries.");
  allocate(context);
  std::ranges::copy(saved, claim(std::ssize(saved)));
}

}  // namespace orefold::tree
