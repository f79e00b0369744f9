#include <memory>

#include "reduce/device_sums.cuh"
#include "reduce/planner.hpp"

namespace orefold::gpu {
namespace {

/// Two such copies fit in a kernel's shared memory, and one leaves room for several blocks on a multiprocessor.
constexpr Index max_shared_bytes = Index{36} << 10;

__global__ void set_to_zero(unsigned* words, Index count) {
  for (Index word = first_item(); word < count; word += item_step()) words[word] = zero_word;
}

int limb_of(int exponent) {
  return std::max(exponent - lowest_exponent, 0) / limb_bits;
}

}  // namespace

DeviceSums::DeviceSums(Context& context, Place gpu, std::string name, Index keys, Index width, const BitRange& totals) {
  view_.size = keys * width;
  view_.lowest = limb_of(totals.low);
  // This leaves room for the sign and for balanced digits, and for the word above any float's last bit, which lies 24
  // below its first.
  view_.count = std::max(limb_of(totals.high + limb_bits - 24) - view_.lowest + 1, 2);
  const Index words = view_.size * view_.count;
  const GroupSpec spec{std::move(name), view_.size, Index{4} * view_.count, 4, true, 0, context.config().technique};
  const Plan plan = plan_on_gpu(spec, max_shared_bytes, 1);
  if (words > 0) context.report(plan);
  view_.copied_per_block = plan.technique == Technique::replication;
  words_ = context.budget(gpu).allocate(words * 4, spec.name);
  view_.words = words_.data<unsigned>();
  launch(set_to_zero, grid_for(words), view_.words, words);
}

void DeviceSums::add_to(Context& context, ExactSums& sums, Index width) const {
  const Index bytes = view_.size * view_.count * 4;
  const Buffer copy = context.budget(host).allocate(bytes, "exact sums");
  download(context.pool(), words_.place(), copy.data(), view_.words, bytes);
  context.for_ranges(sums.keys(), 20 * width * view_.count, [&](Index first, Index last) {
    for (Index key = first; key < last; ++key) {
      for (int word = 0; word < view_.count; ++word) {
        const unsigned* words = copy.data<unsigned>() + word * view_.size + key * width;
        for (Index position = 0; position < width; ++position) {
          sums[key].add_units(position, view_.lowest + word, std::int64_t{words[position]} - zero_word);
        }
      }
    }
  });
}

}  // namespace orefold::gpu
