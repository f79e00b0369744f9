#include "jit/compiled_pass.hpp"

#include "core/message.hpp"
#include "orefold/detail/routines.hpp"
#include "orefold/error.hpp"

namespace orefold::jit {

void Arguments::add(ArgumentKind kind, const detail::Argument& argument) {
  if (std::ssize(kinds_) == max_arguments) {
    throw InputError(message("A compiled function can have ", max_arguments, " arguments at most."));
  }
  kinds_.push_back(kind);
  described_.push_back(argument);
}

void Arguments::add_group(ArgumentKind kind, Index size) {
  const detail::Routines* routines = nullptr;
  with_operation(kind, [&]<class Op>(Op /*operation*/) { routines = &detail::routines_of<Op>; });
  if (routines == nullptr) throw FormatError("This release has no such kind of group.");
  add(kind, {routines, size});
}

void Arguments::add_array(std::span<const std::byte> bytes) {
  add(ArgumentKind::array, {.size = std::ssize(bytes), .constants = bytes});
}

void Arguments::save(Archive& archive, const std::string& name) const {
  archive.put(name + ".count", Index{std::ssize(kinds_)});
  for (std::size_t position = 0; position < kinds_.size(); ++position) {
    const std::string prefix = message(name, ".", position);
    archive.put(prefix + ".kind", kinds_[position]);
    archive.put(prefix + ".size", described_[position].size);
    archive.put_bytes(prefix + ".constants", described_[position].constants);
  }
}

void Arguments::load(const Archive& archive, const std::string& name) {
  const auto count = archive.get<Index>(name + ".count");
  for (Index position = 0; position < count; ++position) {
    const std::string prefix = message(name, ".", position);
    if (const auto kind = archive.get<ArgumentKind>(prefix + ".kind"); kind != ArgumentKind::array) {
      add_group(kind, archive.get<Index>(prefix + ".size"));
    } else {
      add_array(*loaded_.emplace_back(std::make_shared<const Bytes>(archive.get_bytes(prefix + ".constants"))));
    }
  }
}

Reduction CompiledPass::reduction(Index columns) const {
  const detail::Program groups = program();
  return UserPass{&groups}.reduction(columns);
}

std::vector<detail::GroupResult> reduce(Dataset& rows, const CompiledPass& pass) {
  if (std::ssize(pass.shapes) > max_dimensions) {
    throw InputError(message("A function's arguments can have ", max_dimensions, " dimensions in all, at most."));
  }
  return fold_program(rows, pass.program(), pass);
}

Backend& backend() {
  static Backend instance;
  return instance;
}

}  // namespace orefold::jit
