#include "engine/user_pass.hpp"

#include "core/message.hpp"
#include "engine/open_data.hpp"
#include "orefold/error.hpp"
#include "reduce/operation_group.hpp"

namespace orefold {
namespace {

class UserCpuStep final : public Step {
 public:
  explicit UserCpuStep(const detail::Program& program) : program_(program) {}

  Needs needs() const override { return {.may_be_slow = true}; }

  void process(const Block& block, Reduction& reduction) override {
    std::vector<detail::Binding> bindings;
    bindings.reserve(program_.arguments.size());
    std::size_t group = 0;
    for (const detail::Argument& argument : program_.arguments) {
      if (argument.routines != nullptr) {
        bindings.push_back(reduction.get<OperationGroup>(group++).binding(block.worker));
      } else {
        bindings.push_back({const_cast<std::byte*>(argument.constants.data()), argument.size});
      }
    }
    program_.on_cpu(program_.function, {block.values, block.rows, block.columns, block.first_row}, bindings.data());
  }

 private:
  const detail::Program& program_;
};

}  // namespace

Reduction UserPass::reduction(Index /*columns*/) const {
  Reduction groups;
  for (const detail::Argument& argument : program->arguments) {
    if (argument.routines == nullptr) continue;
    std::string title = argument.name.empty() ? message("group ", groups.groups().size()) : std::string(argument.name);
    groups.add(OperationGroup(*argument.routines, argument.size, std::move(title), argument.technique));
  }
  return groups;
}

std::unique_ptr<Step> cpu_step(const UserPass& pass, Shard& /*shard*/) {
  return std::make_unique<UserCpuStep>(*pass.program);
}

std::vector<detail::GroupResult> fold_program(Dataset& rows, const detail::Program& program, const Pass& pass) {
  if (program.row_type == Scalar::float32 && rows.precision() != Scalar::float32) {
    throw InputError("The function takes a Row<float>, but the data is not float32. Take a Row<double>.");
  }
  const bool widens = program.row_type != rows.precision();
  if (widens != rows.encoding().widens) rows.encode({.widens = widens});
  rows.context().begin_stage("Reducing", 1);
  const Reduction result = rows.fold(pass);

  std::vector<detail::GroupResult> group_results;
  group_results.reserve(program.arguments.size());
  std::size_t group = 0;
  for (const detail::Argument& argument : program.arguments) {
    group_results.push_back(argument.routines != nullptr ? result.get<OperationGroup>(group++).group_result()
                                                         : detail::GroupResult{});
  }
  return group_results;
}

std::vector<detail::GroupResult> detail::run(Data& data, const Program& program) {
  return OpenData::call(data, [&](const OpenData::Call& call) {
    return fold_program(call.shared_dataset(), program, UserPass{&program});
  });
}

}  // namespace orefold
