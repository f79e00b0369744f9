#include "mining/linear/used_columns.hpp"

#include "engine/statistics/column_use.hpp"
#include "engine/statistics/features.hpp"

namespace orefold::linear {

UsedColumns::UsedColumns(Dataset& data, const FeatureOptions& features, Index least) : width_(data.raw_width()) {
  if (!data.is_sparse() || width_ <= 2 * least || categorical_columns(features.categories) > 0) return;
  const std::vector<Index> entries = entries_by_column(data);
  Index unused_to_keep = least + 1 - (width_ - std::ranges::count(entries, 0));
  for (std::int32_t column = 0; column < width_; ++column) {
    if (entries[column] > 0 || unused_to_keep-- > 0) kept_.push_back(column);
  }
  if (2 * std::ssize(kept_) > width_) kept_.clear();
  if (!kept_.empty()) data.encode({.kept_columns = kept_});
}

FeatureOptions UsedColumns::narrowed(FeatureOptions features) const {
  if (!kept_.empty()) features.categories.clear();
  return features;
}

std::vector<double> UsedColumns::narrowed(const std::vector<double>& values) const {
  if (kept_.empty() || std::ssize(values) % width_ != 0) return values;
  std::vector<double> own;
  own.reserve(values.size() / width_ * kept_.size());
  for (Index first = 0; first < std::ssize(values); first += width_) {
    for (const std::int32_t column : kept_) own.push_back(values[first + column]);
  }
  return own;
}

std::vector<double> UsedColumns::widened(std::vector<double> values, double otherwise) const {
  if (kept_.empty()) return values;
  const Index rows = std::ssize(values) / std::ssize(kept_);
  std::vector<double> all = huge_page_vector(rows * width_);
  all.resize(rows * width_, otherwise);
  auto next = values.begin();
  for (Index row = 0; row < rows; ++row) {
    for (const std::int32_t column : kept_) all[row * width_ + column] = *next++;
  }
  return all;
}

Model UsedColumns::widened(Model model) const {
  model.columns = width_;
  for (std::vector<double>* values : {&model.coefficients, &model.origin, &model.features.fill, &model.features.mean})
    *values = widened(std::move(*values));
  model.features.scale = widened(std::move(model.features.scale), 1);
  return model;
}

}  // namespace orefold::linear
