#include "engine/queries.hpp"

#include <numeric>

#include "core/host_copy.hpp"
#include "orefold/error.hpp"

namespace orefold {
namespace {

Queries owning(Matrix shape, std::vector<std::uint8_t> bytes) {
  auto owner = std::make_shared<const std::vector<std::uint8_t>>(std::move(bytes));
  shape.data = owner->data();
  shape.place = host;
  return {shape, std::move(owner)};
}

}  // namespace

Queries Queries::of(SparseRows rows) {
  const Matrix shape{.rows = rows.count(), .columns = rows.columns};
  return {shape, {}, std::make_shared<const SparseRows>(std::move(rows))};
}

Queries Queries::slice(Index first, Index count) const {
  if (!sparse) return {orefold::slice(rows, first, count), owner};
  std::vector<Index> numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return of(chosen_from(*sparse, numbers));
}

Queries Queries::on_host() const {
  return rows.place == host ? *this : owning(rows, copied_to_host<std::uint8_t>(rows.data, rows.place, bytes()));
}

void Queries::save(Archive& archive, const std::string& name) const {
  if (sparse) return archive.put(name + ".sparse", *sparse);
  archive.put_array(name, rows.type, {rows.rows, rows.columns}, on_host().rows.data);
}

void Queries::load(const Archive& archive, const std::string& name) {
  const auto found = archive.arrays().find(name);
  if (found == archive.arrays().end()) {
    *this = of(archive.get<SparseRows>(name + ".sparse"));
    return;
  }
  if (found->second.shape.size() != 2) {
    throw FormatError("The archive is damaged: it has no matrix of queries.");
  }
  const auto& [type, shape, data] = found->second;
  *this = owning({nullptr, type, shape[0], shape[1], shape[1]},
                 copied_to_host<std::uint8_t>(data.data(), host, std::ssize(data)));
}

}  // namespace orefold
