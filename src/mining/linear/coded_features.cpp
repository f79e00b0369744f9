#include "mining/linear/coded_features.hpp"

#include <cmath>

#include "core/message.hpp"
#include "data/missing_value.hpp"
#include "engine/statistics/class_sums.hpp"
#include "orefold/error.hpp"

namespace orefold::linear {
namespace {

Index categories_in(const Categories& categories, Index column) {
  return categories.empty() ? 0 : categories[column];
}

/// Returns each feature's mean over the rows that have a value, which for a category is its share of them.
std::vector<double> feature_means(Dataset& data, const Categories& categories) {
  const ClassSums sums = class_sums(data, validate_input(data, {.missing = true}), 1, categories);
  std::vector<double> means;
  for (Index column = 0; column < data.width(); ++column) {
    const Index count = categories_in(categories, column);
    const Index start = sums.slots().starts[column];
    double weight = count > 0 ? 0 : sums.moments(0, column).weight;
    for (Index code = 0; code < count; ++code) weight += sums.rounded(0, start + code);
    if (weight == 0) {
      throw InputError(message("Every value in ", name_of_column(column, data.column_names()),
                               " is missing, so it has no mean. Leave it out."));
    }
    if (count == 0) means.push_back(sums.moments(0, column).mean);
    for (Index code = 0; code < count; ++code) means.push_back(sums.rounded(0, start + code) / weight);
  }
  for (double& mean : means) mean = data.precision() == Scalar::float32 ? static_cast<float>(mean) : mean;
  return means;
}

/// Returns the encoding that only fills gaps or drops rows.
Features gaps_only(const Features& features, Index columns) {
  Features own{{}, features.on_missing};
  for (Index column = 0, feature = 0; column < columns && features.on_missing == OnMissing::mean; ++column) {
    const Index count = categories_in(features.categories, column);
    own.fill.push_back(count > 0 ? missing_code : features.fill[feature]);
    feature += std::max<Index>(count, 1);
  }
  return own;
}

void learn_column_scales(Dataset& data, const ValueRange& value_range, Features& features) {
  for (Index column = 0; const Moments& moments : column_moments(data, value_range, true)) {
    const Index count = categories_in(features.categories, column++);
    features.mean.resize(features.mean.size() + std::max<Index>(count, 1), count > 0 ? 0 : moments.mean);
    features.scale.resize(features.mean.size(), count == 0 && moments.variance > 0 ? std::sqrt(moments.variance) : 1);
  }
}

/// Calls `use(term, missing_term, share)` for each category.
void for_filled_terms(const LinearMap& map, const Features& features, const auto& use) {
  for (Index feature = 0; const Index term : features.fill.empty() ? std::vector<Index>{} : map.terms_of_features()) {
    if (term >= map.inputs()) use(term, *std::ranges::upper_bound(map.starts, term) - 1, features.fill[feature]);
    ++feature;
  }
}

}  // namespace

LearntFeatures learn_coded_features(Dataset& data, const FeatureOptions& options) {
  feature_count(options.categories, data.raw_width());
  LearntFeatures learnt;
  Features features{options.categories, options.on_missing};
  if (options.on_missing == OnMissing::mean) {
    data.context().begin_stage("Checking", 2);
    features.fill = feature_means(data, options.categories);
    learnt.value_range = apply_features(data, data.raw_width(), gaps_only(features, data.raw_width()), false);
    learnt.rows = data.rows();
  } else {
    learnt = learn_features(data, {.on_missing = options.on_missing}, false);
  }
  if (options.standardize) learn_column_scales(data, learnt.value_range, features);
  learnt.features = std::move(features);
  return learnt;
}

void apply_coded_features(Dataset& data, const Model& model) {
  apply_features(data, model.columns, gaps_only(model.features, model.columns), false);
}

LinearMap map_of(const Model& model) {
  const Features& features = model.features;
  LinearMap map = LinearMap::of(model.columns, features.categories);
  map.resize(std::ssize(model.intercepts));
  const std::vector<Index> terms = map.terms_of_features();
  const std::vector<double> origin =
      unstandardized(features, model.origin.empty() ? std::vector<double>(terms.size()) : model.origin);
  std::ranges::copy(model.intercepts, &map.at(map.inputs() - 1, 0));
  for (Index feature = 0; const Index term : terms) {
    if (term < map.numbers) map.shift[term] = origin[feature];
    for (Index output = 0; output < map.outputs; ++output) {
      const double scale = features.scale.empty() ? 1 : features.scale[feature];
      map.at(term, output) = model.coefficients[output * std::ssize(terms) + feature] / scale;
      if (term >= map.numbers) map.at(map.inputs() - 1, output) -= origin[feature] * map.at(term, output);
    }
    ++feature;
  }
  fill_missing_terms(map, features);
  return map;
}

void fill_missing_terms(LinearMap& map, const Features& features) {
  for_filled_terms(map, features, [&](Index term, Index missing, double share) {
    for (Index output = 0; output < map.outputs; ++output) map.at(missing, output) += share * map.at(term, output);
  });
}

void share_missing_terms(const LinearMap& map, const Features& features, std::span<double> gradient) {
  for_filled_terms(map, features, [&](Index term, Index missing, double share) {
    for (Index output = 0; output < map.outputs; ++output)
      gradient[term * map.outputs + output] += share * gradient[missing * map.outputs + output];
  });
}

}  // namespace orefold::linear
