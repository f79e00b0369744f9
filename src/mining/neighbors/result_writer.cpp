#include "mining/neighbors/result_writer.hpp"

#include "core/device_copy.hpp"
#include "core/gpu.hpp"

namespace orefold::neighbors {

// Votes take a number for each query and class, so many classes are counted for a few queries at a time.
void ResultWriter::write(const Buffer& lists, Index first, Index count) {
  constexpr Index most_doubles = Index{1} << 23;
  const ResultSpec& spec = request_.spec;
  const Index step = std::max<Index>(most_doubles / std::max<Index>(spec.width, 1), 1);
  for (Index done = 0; done < count; done += step) {
    context_.poll();
    write_block(lists.data<KeyedRow>() + done * spec.list_length(), lists.place(), first + done,
                std::min(step, count - done));
  }
}

void ResultWriter::write_block(const KeyedRow* lists, Place place, Index first, Index count) {
  const ResultSpec& spec = request_.spec;
  std::optional<gpu::DeviceGuard> selection;
  if (place != host) selection.emplace(place);
  Budget& budget = context_.budget(place);
  const Buffer doubles = budget.allocate(count * spec.doubles() * Index{sizeof(double)}, "a block of output");
  const Buffer integers = budget.allocate(count * spec.integer_bytes(), "a block of output");
  const ResultBatch batch{spec_on(place),         lists,          request_.first_row + first, count,
                          doubles.data<double>(), integers.data()};
  if (place == host) {
    const Index work = 20 * count * (spec.k + spec.doubles()) / batch.items();
    context_.for_ranges(batch.items(), work, [&](Index begin, Index end) {
      for (Index item = begin; item < end; ++item) batch.write_item(item);
    });
  } else {
    write_results_on_gpu(batch);
  }
  if (request_.doubles != nullptr) request_.doubles->write(first, count, doubles.data(), place);
  if (request_.integers != nullptr) request_.integers->write(first, count, integers.data(), place);
}

ResultSpec ResultWriter::spec_on(Place place) {
  ResultSpec spec = request_.spec;
  if (place == host || spec.kind == ResultKind::neighbors) return spec;
  const bool has_targets = spec.kind == ResultKind::means;
  if (!sent_) {
    const Index bytes = rows_ * (has_targets ? spec.width * Index{sizeof(double)} : Index{sizeof(Label)});
    const void* known = has_targets ? static_cast<const void*>(spec.targets) : spec.classes;
    sent_ = copy_to(context_, place, known, host, bytes, "the targets");
  }
  spec.classes = sent_.data<Label>();
  spec.targets = sent_.data<double>();
  return spec;
}

}  // namespace orefold::neighbors
