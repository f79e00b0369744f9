#include "engine/statistics/label_codes.hpp"

#include "core/gpu.hpp"
#include "kernels/keyed/vectors.hpp"

namespace orefold {

std::optional<LabelCodes> code_labels(Context& context, const Matrix& values) {
  using namespace keyed;
  constexpr Word widest_spread = Word{1} << 20;
  if (values.type < Scalar::int8 || values.type == Scalar::uint64 || values.rows == 0) return {};
  const std::unique_ptr<Vectors> vectors =
      values.place == host ? cpu_vectors(context) : cuda_vectors(context, values.place);
  if (values.place != host) gpu::wait_for_all(values.place);  // The owner may still be writing them.
  const Values given{{values.data, 0, values.row_stride, 0, 0, 0, Column::Form::numbers, values.type}};
  const keyed::IntegerRange extent = vectors->ranges({&given, 1}, values.rows).front();
  if (extent.spread() >= widest_spread) return {};

  Budget& budget = context.budget(values.place);
  std::vector<std::uint8_t> occurs(extent.spread() + 1);
  const Index size = std::ssize(occurs);
  const Buffer flags = budget.allocate(size, "the classes");
  vectors->clear(flags.data(), size);
  vectors->mark(given.column, values.rows, extent.least, flags.data<std::uint8_t>());
  vectors->copy(occurs.data(), flags.data(), size);

  LabelCodes result{{}, budget.allocate(8 * (values.rows / 2 + 2), "the labels")};
  std::vector<Integer> codes(size);
  for (Index offset = 0; offset < size; ++offset) {
    codes[offset] = std::ssize(result.classes);
    if (occurs[offset] != 0) result.classes.push_back(extent.least + offset);
  }
  const Buffer table = budget.allocate(8 * size, "the classes");
  vectors->copy(table.data(), codes.data(), 8 * size);
  const Values coded{.column = given.column,
                     .map = Map::table,
                     .table = table.data<Integer>(),
                     .table_size = size,
                     .origin = extent.least};
  vectors->compress(coded, values.rows, {.stride = 32, .bits = 32}, result.codes.data<Word>());
  return result;
}

}  // namespace orefold
