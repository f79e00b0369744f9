#include "mining/mlp/network.hpp"

#include <algorithm>
#include <array>

#include "core/device_copy.hpp"

namespace orefold::mlp {
namespace {

constexpr std::array<double, stat_count> zero_stats{};

void* writable(const Numbers& numbers) {
  return const_cast<void*>(address_of(numbers));
}

}  // namespace

Network::Network(Context& context, Place place, const NetworkShape& shape, const Numbers& parameters,
                 const Usage& usage)
    : budget_(context.budget(place)),
      place_(place),
      type_(shape.type),
      backend_(place == host ? cpu_backend(context, shape, usage.is_shared)
                             : cuda_backend(context, place, shape, usage.goal, usage.most_rows)),
      parameters_(place == host && parameters.type() == type_ ? parameters : send(parameters)),
      borrows_parameters_(address_of(parameters_) == address_of(parameters)) {
  const std::vector<Layer> layers = shape.layers();
  const Index rows = round_up(std::min(usage.most_rows, span_rows()), backend_->tile_rows());
  view_ = {static_cast<const Layer*>(allocate(std::ssize(layers) * Index{sizeof(Layer)}, layers.data())),
           static_cast<int>(layers.size()) - 1,
           shape.design.activation,
           shape.design.loss,
           shape.design.answers,
           parameters.size(),
           shape.tile_lines(),
           allocate(rows * shape.tile_lines() * size_of(type_)),
           writable(parameters_),
           nullptr,
           nullptr,
           nullptr,
           nullptr,
           shape.sparse_layer()};
  if (usage.goal != SweepGoal::gradient) return;
  view_.is_weight = static_cast<const std::uint8_t*>(allocate(view_.size, shape.weight_flags().data()));
  view_.sums = static_cast<double*>(allocate((view_.size + stat_count) * Index{sizeof(double)}));
  view_.totals = static_cast<double*>(allocate(sizeof zero_stats, zero_stats.data()));
}

void Network::run(Examples examples, SweepGoal goal, bool adds) {
  for (const Index end = examples.first + examples.count; examples.first < end; examples.first += examples.count) {
    examples.count = std::min(span_rows(), end - examples.first);
    backend_->sweep(view_, examples, goal, std::exchange(adds, true));
  }
}

std::vector<double> Network::sums(Index padded_size) const {
  std::vector<double> values = huge_page_zeros(padded_size);
  copy_on(place_, values.data(), view_.sums, (view_.size + stat_count) * Index{sizeof(double)});
  return values;
}

std::vector<double> Network::stats() const {
  return fetch(view_.sums + view_.size, stat_count);
}

void Network::start_updates(const Numbers& moments, Index count) {
  if (std::exchange(borrows_parameters_, false)) parameters_ = send(parameters_);
  moments_ = send(moments.size() == count ? moments : Numbers(std::vector<float>(count)));
  view_.parameters = writable(parameters_);
  view_.moments = writable(moments_);
}

std::vector<double> Network::take_totals() {
  std::vector<double> totals = fetch(view_.totals, stat_count);
  copy_on(place_, view_.totals, zero_stats.data(), sizeof zero_stats);
  return totals;
}

void* Network::allocate(Index bytes, const void* contents) {
  void* memory = memory_.emplace_back(budget_.allocate(bytes, "the network")).data();
  if (contents != nullptr) copy_on(place_, memory, contents, bytes);
  return memory;
}

Numbers Network::send(const Numbers& values) {
  const Index bytes = values.size() * size_of(type_);
  const auto memory = std::make_shared<Buffer>(budget_.allocate(bytes, "the network"));
  const Numbers typed = values.type() == type_ ? values : copy_as(type_, values);
  copy_on(place_, memory->data(), address_of(typed), bytes);
  return visit_real(
      type_, [&]<class T>(T) { return Numbers(std::shared_ptr<const T>(memory, memory->data<T>()), values.size()); });
}

Numbers Network::on_host(const Numbers& values) const {
  if (place_ == host) return values;
  return visit_real(type_, [&]<class T>(T) {
    std::vector<T> downloaded(values.size());
    copy_on(place_, downloaded.data(), address_of(values), values.size() * Index{sizeof(T)});
    return Numbers(std::move(downloaded));
  });
}

std::vector<double> Network::fetch(const double* from, Index count) const {
  std::vector<double> values(count);
  copy_on(place_, values.data(), from, count * Index{sizeof(double)});
  return values;
}

}  // namespace orefold::mlp
