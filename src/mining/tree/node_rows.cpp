#include "mining/tree/node_rows.hpp"

#include <cstring>
#include <numeric>

#include "core/device_copy.hpp"
#include "core/gpu.hpp"
#include "orefold/error.hpp"

namespace orefold::tree {
namespace {

void append_bytes(const NodeRows& node_rows, std::vector<std::uint8_t>& bytes) {
  node_rows.for_each_array([&](const std::byte* array, Index item_bytes) {
    const Index size = node_rows.rows() * item_bytes;
    if (size == 0) return;
    bytes.resize(bytes.size() + size);
    if (node_rows.place() == host) {
      std::memcpy(&bytes[bytes.size() - size], array, size);
    } else {
      const gpu::DeviceGuard selection(node_rows.place());
      gpu::copy(&bytes[bytes.size() - size], array, size);
    }
  });
}

/// Appends serialised rows to a NodeRows on the host, and returns where their bytes end.
const std::uint8_t* add_rows(NodeRows& node_rows, const std::uint8_t* bytes, Index rows) {
  const Index first = node_rows.claim(rows);
  node_rows.for_each_array([&](std::byte* array, Index item_bytes) {
    if (rows > 0) std::memcpy(array + first * item_bytes, bytes, rows * item_bytes);
    bytes += rows * item_bytes;
  });
  return bytes;
}

}  // namespace

void require_unchanged(bool is_unchanged) {
  if (!is_unchanged) throw InputError("The data changed while the tree was being grown.");
}

NodeRows::NodeRows(Budget& budget, const NodeRowsShape& shape, Index capacity)
    : shape_(shape),
      capacity_(capacity),
      memory_(budget.allocate(capacity * shape.row_bytes(), "the rows of a node")) {}

void NodeRows::touch_pages(Context& context) {
  context.touch_pages(memory_.data(), capacity_ * shape_.row_bytes());
}

Index NodeRows::claim(Index count) {
  const Index first = rows_.fetch_add(count, std::memory_order_relaxed);
  require_unchanged(first + count <= capacity_);
  return first;
}

void NodeRows::move_to(Context& context, Place place) {
  if (place == memory_.place()) return;
  memory_ =
      copy_to(context, place, memory_.data(), memory_.place(), capacity_ * shape_.row_bytes(), "the rows of a node");
}

void NodeRows::for_each_array(const std::function<void(std::byte*, Index)>& use) const {
  for (Index array = 0; array < shape_.wide_arrays(); ++array) use(memory_.data() + array * 8 * capacity_, 8);
  const Index together = shape_.is_by_rows ? shape_.columns : 1;
  for (Index column = 0; column < shape_.columns; column += together)
    use(view().values(column), together * size_of(shape_.type));
  use(view().values(shape_.columns), sizeof(Label));
}

void NodeRowsGroup::allocate(Budget& budget) {
  if (nodes_) return;
  nodes_ = std::make_unique<std::deque<NodeRows>>();
  for (const Index size : sizes_) nodes_->emplace_back(budget, shape_, size);
}

GroupSpec NodeRowsGroup::spec(Technique /*usual*/) const {
  // Each worker claims places of its own, whatever the technique.
  return {.name = "the rows of nodes",
          .size = std::reduce(sizes_.begin(), sizes_.end()),
          .state_bytes = shape_.row_bytes(),
          .alignment = 4,
          .lock_free = true,
          .asked = Technique::atomic};
}

void NodeRowsGroup::open(Context& context, const Plan& /*plan*/, int /*workers*/, ReusableMemory& /*reusable*/) {
  if (nodes_) return;
  allocate(context.budget(host));
  for (NodeRows& node_rows : *nodes_) node_rows.touch_pages(context);
}

void NodeRowsGroup::merge(Context& context, AnyGroup& other) {
  auto& theirs = dynamic_cast<NodeRowsGroup&>(other);
  if (!nodes_) std::swap(nodes_, theirs.nodes_);
  for (Index number = 0; theirs.nodes_ && number < size(); ++number) {
    std::vector<std::uint8_t> bytes;
    append_bytes(theirs[number], bytes);
    (*this)[number].move_to(context, host);
    add_rows((*this)[number], bytes.data(), theirs[number].rows());
  }
  theirs.nodes_.reset();
}

void NodeRowsGroup::save(Archive& archive, const std::string& name) const {
  std::vector<Index> rows(size());
  std::vector<std::uint8_t> bytes;
  for (Index number = 0; nodes_ && number < size(); ++number) {
    rows[number] = (*nodes_)[number].rows();
    append_bytes((*nodes_)[number], bytes);
  }
  archive.put(name + ".rows", rows);
  archive.put(name + ".bytes", bytes);
}

void NodeRowsGroup::load(Context& context, const Archive& archive, const std::string& name) {
  const auto rows = archive.get<std::vector<Index>>(name + ".rows");
  const auto bytes = archive.get<std::vector<std::uint8_t>>(name + ".bytes");
  const auto fits = [](Index count, Index size) { return count >= 0 && count <= size; };
  if (!std::ranges::equal(rows, sizes_, fits) ||
      std::reduce(rows.begin(), rows.end()) * shape_.row_bytes() != std::ssize(bytes)) {
    throw FormatError("The archive is damaged: the rows of its nodes have the wrong size.");
  }
  allocate(context.budget(host));
  const std::uint8_t* next = bytes.data();
  for (Index number = 0; number < size(); ++number) next = add_rows((*this)[number], next, rows[number]);
}

}  // namespace orefold::tree
