#include "mining/mlp/engine.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/gpu.hpp"

namespace orefold::mlp {
namespace {

constexpr std::array<double, tally_count> no_tallies{};

}  // namespace

void copy_on(Place place, void* to, const void* from, Index bytes) {
  if (place != host) return gpu::copy(to, from, bytes);
  std::memcpy(to, from, bytes);
}

Engine::Engine(Context& context, Place place, const Shape& shape, std::span<const double> parameters, const Use& use)
    : budget_(context.budget(place)),
      place_(place),
      type_(shape.type),
      backend_(place == host ? cpu_backend(context, shape, use.is_shared)
                             : cuda_backend(context, place, shape, use.goal, use.most_rows)) {
  const std::vector<Layer> layers = shape.layers();
  const Index rows = round_up(std::min(use.most_rows, span_rows()), backend_->tile_rows());
  view_ = {static_cast<const Layer*>(allocate(std::ssize(layers) * Index{sizeof(Layer)}, layers.data())),
           static_cast<int>(layers.size()) - 1,
           shape.design.activation,
           shape.design.loss,
           shape.design.answers,
           std::ssize(parameters),
           shape.tile_lines(),
           allocate(rows * shape.tile_lines() * size_of(type_)),
           send(parameters),
           nullptr,
           nullptr,
           nullptr,
           nullptr};
  if (use.goal != Goal::gradient) return;
  view_.is_weight = static_cast<const std::uint8_t*>(allocate(view_.size, shape.weight_flags().data()));
  view_.sums = static_cast<double*>(allocate((view_.size + tally_count) * Index{sizeof(double)}));
  view_.totals = static_cast<double*>(allocate(sizeof no_tallies, no_tallies.data()));
}

void Engine::run(Examples examples, Goal goal, bool adds) {
  for (const Index end = examples.first + examples.count; examples.first < end; examples.first += examples.count) {
    examples.count = std::min(span_rows(), end - examples.first);
    backend_->sweep(view_, examples, goal, std::exchange(adds, true));
  }
}

std::vector<double> Engine::sums() const {
  return fetch(view_.sums, view_.size + tally_count, Scalar::float64);
}

std::vector<double> Engine::tallies() const {
  return fetch(view_.sums + view_.size, tally_count, Scalar::float64);
}

void Engine::load_moments(std::span<const double> moments) {
  view_.moments = send(moments);
  moment_count_ = std::ssize(moments);
}

std::vector<double> Engine::take_totals() {
  std::vector<double> totals = fetch(view_.totals, tally_count, Scalar::float64);
  copy_on(place_, view_.totals, no_tallies.data(), sizeof no_tallies);
  return totals;
}

void* Engine::allocate(Index bytes, const void* contents) {
  void* memory = memory_.emplace_back(budget_.allocate(bytes, "the network")).data();
  if (contents != nullptr) copy_on(place_, memory, contents, bytes);
  return memory;
}

void* Engine::send(std::span<const double> values) {
  const Index bytes = std::ssize(values) * size_of(type_);
  if (type_ == Scalar::float64) return allocate(bytes, values.data());
  if (place_ != host) return allocate(bytes, std::vector<float>(values.begin(), values.end()).data());
  auto* floats = static_cast<float*>(allocate(bytes));
  std::ranges::transform(values, floats, [](double value) { return static_cast<float>(value); });
  return floats;
}

std::vector<double> Engine::fetch(const void* from, Index count, Scalar type) const {
  return visit_real(type, [&]<class T>(T) {
    std::vector<T> downloaded(place_ == host ? 0 : count);
    if (place_ != host) gpu::copy(downloaded.data(), from, count * Index{sizeof(T)});
    const T* values = place_ == host ? static_cast<const T*>(from) : downloaded.data();
    return std::vector<double>(values, values + count);
  });
}

}  // namespace orefold::mlp
