#pragma once

#include "cube/partial.hpp"
#include "cube/store.hpp"

namespace orefold::cube {

std::vector<Field> fields_of(const Schema& schema, std::span<const SharedSegment> segments);

/// A transaction is one change to a cube's rows, types and metadata, which takes effect at `commit` or not at all. No
/// other writer can change the cube while it lives. All ranks make the same calls, and in a folder the first one
/// writes.
class Transaction {
 public:
  /// Begins a new cube, with the schema of the first partial cube that is added. An empty path keeps it in memory.
  Transaction(const std::filesystem::path& path, const Config& config);
  Transaction(const Cube& cube, const Config& config);

  const Schema& schema() const { return schema_; }
  std::vector<Field> fields() const { return fields_of(schema_, segments_); }
  const Metadata& metadata() const { return metadata_; }
  keyed::Workspace& workspace() { return workspace_; }

  bool has_batch(const std::string& id);

  /// Adds this rank's partial cube together with those of the other ranks.
  void add(PartialCube partial, const std::optional<std::string>& batch_id = {});

  /// Adds rows that stay in a segment of their own, so that `retract` can take them back. Every rank gives the same.
  void add_provisional(const std::string& name, PartialCube partial);
  void retract(const std::string& name);

  /// Makes provisional rows permanent.
  void confirm(const std::string& name);

  /// Keeps a lookup table in place of any of its name, or removes that if there is no value.
  void set_table(const std::string& name, std::optional<std::string> table);

  /// Gives a column a type that holds its values and those of the type `given`, or throws an InputError.
  void widen(const std::string& column, const Type& given);

  /// Sets a key of the metadata, or removes it if there is no value.
  void set_metadata(const std::string& key, std::optional<std::string> value);

  Cube commit();

 private:
  /// Returns freed memory to the system once the other members have let go of the segments that were merged.
  struct MemoryReturn {
    bool is_due = false;

    ~MemoryReturn() {
      if (is_due) return_free_memory();
    }
  };

  void add_apart(const std::string& name, Segment segment);
  bool is_writer();
  bool commit_merged();

  MemoryReturn after_merge_;
  std::shared_ptr<Store> store_;
  Context context_;
  std::optional<Store::Writer> writer_;
  SharedSnapshot before_;  // It is null for a new cube.
  keyed::Workspace workspace_;
  Schema schema_;
  std::vector<SharedSegment> segments_;
  Metadata metadata_;
  bool is_changed_ = false;
};

/// Gives the library's own code access to the private parts of `Cube`.
struct CubeAccess {
  static const std::shared_ptr<Store>& store(const Cube& cube) { return cube.store_; }
  static Cube cube_of(std::shared_ptr<Store> store) { return Cube(std::move(store)); }
};

}  // namespace orefold::cube
