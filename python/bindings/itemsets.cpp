#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "data/baskets/reader.hpp"
#include "data/baskets/recoding.hpp"
#include "job.hpp"
#include "mining/itemsets/arrow.hpp"
#include "mining/itemsets/driver.hpp"
#include "streams.hpp"
#include "values.hpp"

namespace orefold::python {
namespace {

struct BasketHandle {
  std::shared_ptr<BasketStore> store;
};

BasketHandle read_baskets(const nb::iterable& batches, const std::vector<std::string>& excluded, bool may_be_integers,
                          const Settings& settings) {
  Context context(settings.config());
  BasketReader reader(context);
  for (const nb::handle batch : batches) {
    const nb::object capsules = batch.attr("__arrow_c_array__")();
    const auto& schema = inside<ArrowSchema>(capsules[0], "arrow_schema");
    const auto& array = inside<ArrowArray>(capsules[1], "arrow_array");
    const nb::gil_scoped_release released;
    reader.add(schema, array);
  }
  const nb::gil_scoped_release released;
  return {reader.finish(excluded, may_be_integers)};
}

template <auto find, class Wanted>
ReadyStream mine(const BasketHandle& baskets, const Wanted& options, const Settings& settings,
                 std::optional<std::uint64_t> scatter_seed, const cluster::Link* link) {
  return {stream_capsule([&](ArrowArrayStream* out) {
    const nb::gil_scoped_release released;
    Context context(settings.config());
    itemsets::MiningInput input(context, baskets.store);
    input.open = [&](const auto& source, const auto& workload) {
      return open_rows(context, source, workload, scatter_seed, link);
    };
    input.is_distributed = input.is_distributed || link != nullptr;
    itemsets::to_arrow(context, find(input, options), out);
  })};
}

Bytes unite_vocabularies(const std::vector<Bytes>& messages, bool may_be_integers) {
  std::vector<Vocabulary> parts(messages.size());
  std::ranges::transform(messages, parts.begin(), parse_vocabulary);
  return bytes_of_vocabulary(united(parts, may_be_integers));
}

/// Recodes the baskets to the vocabulary `whole`, and returns their share of its `pairs`.
nb::any adopt_vocabulary(const BasketHandle& baskets, const Bytes& whole, const Settings& settings) {
  {
    const nb::gil_scoped_release released;
    Context context(settings.config());
    adopt(context, *baskets.store, parse_vocabulary(whole));
  }
  return any(to_python(baskets.store->vocabulary->pairs));
}

/// Returns an empty store that has the vocabulary of the baskets on the servers.
BasketHandle stand_in(const Bytes& whole, const ArrayOf<Index>& pairs) {
  Vocabulary vocabulary = parse_vocabulary(whole);
  vocabulary.pairs.assign(pairs.data(), pairs.data() + pairs.size());
  const auto store = std::make_shared<BasketStore>();
  store->vocabulary = std::make_shared<Vocabulary>(std::move(vocabulary));
  return {store};
}

void bind_options(nb::module_& module) {
  using namespace nb::literals;
  using itemsets::Algorithm;
  using itemsets::Kind;
  using Count = std::optional<Index>;
  using Share = std::optional<double>;
  nb::enum_<Kind>(module, "ItemsetKind")
      .value("all", Kind::all)
      .value("closed", Kind::closed)
      .value("maximal", Kind::maximal);
  nb::enum_<Algorithm>(module, "ItemsetAlgorithm")
      .value("auto", Algorithm::automatic)
      .value("apriori", Algorithm::apriori)
      .value("eclat", Algorithm::eclat);
  nb::class_<itemsets::Options>(module, "ItemsetOptions")
      .def(nb::init<Share, Count, Count, Kind, Algorithm>(), "min_support"_a.none(), "min_count"_a.none(),
           "max_len"_a.none(), "kind"_a, "algorithm"_a)
      .def("check", [](const itemsets::Options& self) { itemsets::check(self); });
  nb::class_<itemsets::RuleOptions>(module, "RuleOptions")
      .def(nb::init<Share, Count, double, Share, Count, Count, std::vector<std::string>, Count>(),
           "min_support"_a.none(), "min_count"_a.none(), "min_confidence"_a, "min_lift"_a.none(), "max_len"_a.none(),
           "max_consequent_len"_a.none(), "consequent"_a, "top"_a.none())
      .def("check", [](const itemsets::RuleOptions& self) { itemsets::check(self); });
}

void bind_itemsets(nb::module_& module) {
  using namespace nb::literals;
  bind_options(module);
  const auto vocabulary = [](const BasketHandle& self) -> const Vocabulary& { return *self.store->vocabulary; };
  nb::class_<BasketHandle>(module, "Baskets")
      .def_static("read", read_baskets)
      .def_static("unite", unite_vocabularies)
      .def_static("stand_in", stand_in)
      .def("vocabulary", [=](const BasketHandle& self) { return bytes_of_vocabulary(vocabulary(self)); })
      .def("adopt", adopt_vocabulary)
      .def("source", [](const BasketHandle& self,
                        Index limit) { return SourceHandle{host_budget(limit), source_of(self.store)}; })
      .def_prop_ro("size", [=](const BasketHandle& self) { return vocabulary(self).baskets; })
      .def_prop_ro("empty", [=](const BasketHandle& self) { return vocabulary(self).empty_baskets; })
      .def_prop_ro("items", [=](const BasketHandle& self) { return vocabulary(self).frequent(1); })
      .def_prop_ro("highest_count", [=](const BasketHandle& self) { return vocabulary(self).highest_count(); })
      .def("has", [=](const BasketHandle& self,
                      std::string_view item) { return vocabulary(self).names.find(item).has_value(); })
      .def("itemsets", mine<itemsets::find_itemsets, itemsets::Options>, "options"_a, "settings"_a,
           "scatter_seed"_a.none(), "link"_a.none())
      .def("rules", mine<itemsets::find_rules, itemsets::RuleOptions>, "options"_a, "settings"_a,
           "scatter_seed"_a.none(), "link"_a.none());
}

const Algorithm itemsets_binding(bind_itemsets);

}  // namespace
}  // namespace orefold::python
