#pragma once

// Runs a per-row function that was compiled after the engine, through the steps of a C++ one.

#include <exception>
#include <functional>

#include "engine/user_pass.hpp"
#include "jit/interface.hpp"
#include "jit/operations.hpp"

namespace orefold::jit {

/// The arguments of a compiled function. It views the arrays that are added, and owns those that it loads.
class Arguments {
 public:
  void add_group(ArgumentKind kind, Index size);
  void add_array(std::span<const std::byte> bytes);

  std::span<const ArgumentKind> kinds() const { return kinds_; }
  std::span<const detail::Argument> described() const { return described_; }

  void save(Archive& archive, const std::string& name) const;
  void load(const Archive& archive, const std::string& name);

 private:
  void add(ArgumentKind kind, const detail::Argument& argument);

  std::vector<ArgumentKind> kinds_;
  std::vector<detail::Argument> described_;
  std::vector<std::shared_ptr<const Bytes>> loaded_;
};

/// A per-row function as a pass. Its code is for no device in particular, so the pass can go to any process.
struct CompiledPass {
  static constexpr auto name = "compiled";

  std::string code;
  Arguments arguments;
  std::vector<Index> shapes;  ///< These are the lengths of all the arguments' dimensions.

  /// Returns the program without its loops, which only a step has.
  detail::Program program() const { return {nullptr, Scalar::float64, arguments.described(), nullptr, {}}; }

  Reduction reduction(Index columns) const;
  static Index work_per_value() { return UserPass::work_per_value(); }

  static void fields(auto& self, auto&& visit) {
    visit("code", self.code);
    visit("arguments", self.arguments);
    visit("shapes", self.shapes);
  }
};

std::unique_ptr<Step> cpu_step(const CompiledPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const CompiledPass& pass, Shard& shard);

/// Runs the pass, and returns one result for each argument. That of a constant array is empty.
std::vector<detail::GroupResult> reduce(Dataset& rows, const CompiledPass& pass);

/// The exception that ends a pass when the function fails on a row. Only the code's compiler can read the report.
struct RowError : std::exception {
  RowError(Index row, Bytes report) : row(row), report(std::move(report)) {}

  const char* what() const noexcept override { return "A per-row function failed."; }

  Index row;
  Bytes report;
};

/// Turns a pass's code into a RowLoop for the CPU, or a kernel from `load_kernel`. Either must last for ever.
using Backend = std::function<void*(const std::string& code, bool for_gpu)>;

/// Returns the process's backend, which must be set before any step starts.
Backend& backend();

/// Returns the PTX of row_kernel.cu, which lacks only its RowLoop.
std::string_view kernel_ptx();

/// Loads that PTX, once it is complete, for all GPUs.
void* load_kernel(const std::string& ptx);

}  // namespace orefold::jit
