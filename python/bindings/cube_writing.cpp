#include "cube_writing.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "cube/column_reader.hpp"
#include "cube/declaration.hpp"
#include "cube/manifest.hpp"
#include "cube/transaction.hpp"
#include "streams.hpp"

namespace orefold::python {
namespace {

using Names = std::vector<std::string>;
using Rollups = std::optional<std::vector<Names>>;
using OptionalText = std::optional<std::string>;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

/// A declaration is the dimensions, the measures, the roll-ups and the cuboids.
using Declaration = std::tuple<Names, Names, Rollups, std::vector<Names>>;

cube::Options options_of(Declaration declared) {
  auto& [dimensions, measures, rollups, cuboids] = declared;
  return {std::move(dimensions), std::move(measures), std::move(rollups), {}, std::move(cuboids)};
}

/// A type travels through Python as its kind, its scale and its time zone, which may be empty.
using TypeCode = std::tuple<int, int, std::string>;

/// Calls `work(input)` without the GIL, for a dict of arrays or a pair of a schema and its batches.
template <class Work>
auto with_input(const nb::object& rows, const Work& work) {
  const auto open = [&](const cube::Rows& ready) {
    cube::Input input(ready);
    return work(input);
  };
  if (!nb::isinstance<nb::dict>(rows)) return PythonStream(rows[0], rows[1]).use(open);
  std::vector<AnyArray> owners;
  std::vector<cube::Array> arrays;
  for (const auto [name, column] : nb::cast<nb::dict>(rows)) {
    const AnyArray& array = owners.emplace_back(nb::cast<AnyArray>(column));
    arrays.push_back({nb::cast<std::string>(name), column_of(array), array.dtype() == nb::dtype<bool>()});
  }
  const nb::gil_scoped_release released;
  return open(cube::Rows(std::move(arrays)));
}

/// Aggregates rows into a serialised partial cube, in the schema that `schema_for(input)` gives.
Bytes partial_of(const nb::object& rows, const Settings& settings,
                 const std::function<cube::Schema(cube::Input&)>& schema_for) {
  return with_input(rows, [&](cube::Input& input) {
    Context context(settings.config());
    keyed::Workspace workspace(context);
    return cube::PartialCube::of(workspace, schema_for(input), input).to_bytes(workspace);
  });
}

Bytes merge_partials(const std::vector<Bytes>& messages, const Settings& settings) {
  std::vector<cube::PartialCube> parts(messages.size());
  std::ranges::transform(messages, parts.begin(), cube::PartialCube::parse);
  Context context(settings.config());
  keyed::Workspace workspace(context);
  return cube::PartialCube::merging(workspace, std::move(parts)).to_bytes(workspace);
}

/// Binds the functions for rows that several processes aggregate.
void bind_partials(nb::module_& module) {
  const auto declared = [](Declaration declaration, const nb::object& rows, const Settings& settings) {
    const cube::Options options = options_of(std::move(declaration));
    return partial_of(rows, settings, [&](cube::Input& input) { return declare(options, input); });
  };
  const auto in_schema = [](const Bytes& schema, const nb::object& rows, const Settings& settings) {
    return partial_of(rows, settings, [&](cube::Input& /*input*/) { return cube::parse_manifest(schema).schema; });
  };
  module.def("declared_partial", declared);
  module.def("partial_in_schema", in_schema);
  module.def("merge_partials", merge_partials, WithoutGil());
}

/// Wraps a transaction that Python closes itself, since the lock must not wait for the garbage collector.
class OpenTransaction {
 public:
  /// `target` is a cube, or the path of a new one.
  template <class Target>
  OpenTransaction(const Target& target, const Settings& settings)
      : transaction_(std::make_unique<cube::Transaction>(target, settings.config())) {}

  cube::Transaction* operator->() const { return transaction_.get(); }
  void close() { transaction_.reset(); }

  cube::PartialCube aggregate(cube::Input& input) const {
    return cube::PartialCube::of(transaction_->workspace(), transaction_->schema(), input);
  }

 private:
  std::unique_ptr<cube::Transaction> transaction_;
};

void bind_rows_of_transaction(nb::class_<OpenTransaction>& type) {
  using namespace nb::literals;
  const auto declare = [](OpenTransaction& self, Declaration declaration, const nb::object& rows) {
    const cube::Options options = options_of(std::move(declaration));
    with_input(rows, [&](cube::Input& input) {
      self->add(cube::PartialCube::of(self->workspace(), cube::declare(options, input), input));
    });
  };
  const auto add = [](OpenTransaction& self, const nb::object& rows, const OptionalText& batch_id) {
    with_input(rows, [&](cube::Input& input) { self->add(self.aggregate(input), batch_id); });
  };
  const auto add_partial = [](OpenTransaction& self, const Bytes& partial, const OptionalText& batch_id) {
    self->add(cube::PartialCube::parse(partial), batch_id);
  };
  const auto add_provisional = [](OpenTransaction& self, const std::string& name, const nb::object& rows) {
    with_input(rows, [&](cube::Input& input) { self->add_provisional(name, self.aggregate(input)); });
  };
  const auto set_table = [](OpenTransaction& self, const std::string& name, const std::optional<nb::bytes>& table) {
    self->set_table(name, table ? OptionalText(std::in_place, table->c_str(), table->size()) : std::nullopt);
  };
  const auto widen = [](OpenTransaction& self, const std::string& column, const TypeCode& given) {
    const auto& [kind, scale, zone] = given;
    self->widen(column, {static_cast<cube::Kind>(kind), scale, !zone.empty(), false,
                         zone.empty() ? nullptr : cube::TimeZone::named(zone)});
  };
  type.def("declare", declare)
      .def("add", add, "rows"_a, "batch_id"_a.none())
      .def("add_partial", add_partial, "partial"_a, "batch_id"_a.none(), WithoutGil())
      .def("add_provisional", add_provisional)
      .def("retract", [](OpenTransaction& self, const std::string& name) { self->retract(name); })
      .def("confirm", [](OpenTransaction& self, const std::string& name) { self->confirm(name); })
      .def("set_table", set_table, "name"_a, "table"_a.none())
      .def("widen", widen, WithoutGil());
}

void bind_transaction(nb::module_& module) {
  using namespace nb::literals;
  const auto create = [](const nb::bytes& path, const Settings& settings) {
    const std::filesystem::path folder = path_of(path);
    const nb::gil_scoped_release released;
    return OpenTransaction(folder, settings);
  };
  const auto begin = [](const Cube& cube, const Settings& settings) { return OpenTransaction(cube, settings); };
  const auto set_metadata = [](OpenTransaction& self, const std::string& key, OptionalText value) {
    self->set_metadata(key, std::move(value));
  };
  nb::class_<OpenTransaction> type(module, "Transaction");
  type.def_static("create", create, nb::keep_alive<0, 2>())
      .def_static("begin", begin, nb::keep_alive<0, 2>(), WithoutGil())
      .def("close", &OpenTransaction::close, WithoutGil())
      .def(
          "commit", [](OpenTransaction& self) { return self->commit(); }, WithoutGil())
      .def(
          "has_batch", [](OpenTransaction& self, const std::string& id) { return self->has_batch(id); }, WithoutGil())
      .def("fields", [](OpenTransaction& self) { return self->fields(); })
      .def("schema", [](OpenTransaction& self) { return schema_bytes(self->schema()); })
      .def("metadata", [](OpenTransaction& self) { return self->metadata().entries; })
      .def("metadata_value",
           [](OpenTransaction& self, const std::string& key) { return self->metadata().value_of(key); })
      .def("set_metadata", set_metadata, "key"_a, "value"_a.none());
  bind_rows_of_transaction(type);
}

/// Binds the reads of the latest snapshot which, unlike `info`, take no time.
void bind_latest_state(nb::class_<Cube>& type) {
  static constexpr auto latest = [](const Cube& cube) { return cube::CubeAccess::store(cube)->latest(); };
  const auto fields = [](const Cube& self) {
    const cube::SharedSnapshot snapshot = latest(self);
    return fields_of(snapshot->schema, snapshot->segments);
  };
  const auto metadata = [](const Cube& self) { return latest(self)->metadata.entries; };
  const auto value = [](const Cube& self, const std::string& key) { return latest(self)->metadata.value_of(key); };
  type.def("fields", fields, WithoutGil()).def("metadata", metadata, WithoutGil());
  type.def("metadata_value", value, WithoutGil());
}

void translate_mismatch(const std::exception_ptr& thrown, void* /*payload*/) try {
  std::rethrow_exception(thrown);
} catch (const cube::TypeMismatch& error) {
  const nb::object kind = nb::module_::import_("orefold._errors").attr("TypeMismatch");
  const std::string_view text = error.what();
  const TypeCode given{static_cast<int>(error.given.kind), error.given.scale,
                       error.given.is_utc ? name_of(error.given.zone) : ""};
  PyErr_SetObject(
      kind.ptr(),
      kind(nb::bytes(text.data(), text.size()).attr("decode")("utf-8", "replace"), error.column, given).ptr());
}

}  // namespace

void bind_cube_writing(nb::module_& module, nb::class_<Cube>& type) {
  nb::register_exception_translator(translate_mismatch);
  nb::class_<cube::Field>(module, "CubeField")
      .def_ro("name", &cube::Field::name)
      .def_ro("type", &cube::Field::type)
      .def_ro("has_members", &cube::Field::has_members)
      .def_ro("has_grain", &cube::Field::has_grain)
      .def_ro("is_untyped", &cube::Field::is_untyped);
  bind_latest_state(type);
  bind_transaction(module);
  bind_partials(module);
  module.def("time_zone_name", [](const std::string& name) { return name_of(cube::TimeZone::named(name)); });
  module.def("cube_columns", [](Names dimensions, Names measures, const Names& present) {
    return cube::columns_of({std::move(dimensions), std::move(measures)}, present);
  });
}

}  // namespace orefold::python
