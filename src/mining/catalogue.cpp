#include "mining/catalogue.hpp"

#include "core/message.hpp"
#include "engine/class_sums.hpp"
#include "mining/classes/posterior.hpp"
#include "mining/itemsets/passes.hpp"
#include "mining/kmeans/passes.hpp"
#include "mining/latent/pass.hpp"
#include "mining/mixture/pass.hpp"
#include "mining/mlp/passes.hpp"
#include "mining/neighbors/passes.hpp"
#include "mining/tree/passes.hpp"
#include "orefold/error.hpp"

namespace orefold {
namespace {

template <class First, class... Rest>
Pass load_named(const Archive& archive, const std::string& name) {
  if (name == First::name) return archive.get<First>("pass");
  if constexpr (sizeof...(Rest) > 0) {
    return load_named<Rest...>(archive, name);
  } else {
    throw FormatError(message("This release has no pass named '", name, "'."));
  }
}

}  // namespace

Pass parse_pass(std::span<const std::byte> bytes) {
  const Archive archive = Archive::parse(bytes);
  return load_named<SurveyPass, ClassSumsPass, PosteriorPass, latent::SharePass, mixture::MomentPass, kmeans::LloydPass,
                    kmeans::LabelPass, kmeans::TransformPass, kmeans::FarthestPass, kmeans::DrawPass, kmeans::WeighPass,
                    itemsets::PairPass, itemsets::SupportPass, neighbors::CopyPass, neighbors::NearestPass,
                    tree::CountPass, tree::PilePass, tree::LeafPass, mlp::RecordPass, mlp::GradientPass,
                    mlp::AnswerPass>(archive, archive.get<std::string>("name"));
}

}  // namespace orefold
