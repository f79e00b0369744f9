#pragma once

#include "core/gpu.hpp"
#include "engine/keyed/round.hpp"

namespace orefold::keyed {

/// Compiles slices into scan tasks on the current device, and holds the pieces and tables that those read.
class CompiledScans {
 public:
  CompiledScans(Workspace& workspace, const Grouping& grouping, const RecordLayout& layout,
                std::span<const PieceSlice> slices)
      : workspace_(workspace), pieces_(slices.size()), programs_(slices.size()) {
    workspace.vectors().for_each(std::ssize(slices), [&](Index number, Vectors& /*own*/) {
      pieces_[number] = workspace.open(*slices[number].piece, workspace.place());
      programs_[number] = compile(grouping, layout, *slices[number].input, pieces_[number].columns);
    });
    for (std::size_t number = 0; number < slices.size(); ++number) {
      scans.push_back({programs_[number], slices[number].first, slices[number].count});
    }
  }

  std::vector<ScanTask> scans;

 private:
  using Action = Instruction::Action;

  std::vector<Instruction> compile(const Grouping& grouping, const RecordLayout& layout, const ReduceInput& input,
                                   std::span<const Column> columns) {
    std::vector<Instruction> program;
    const auto add_step = [&](Instruction step, const Term& term) {
      step.values = term.bound_to(columns);
      step.values.table = table_on_device(step.values);
      program.push_back(step);
    };
    const auto add = [&](const Instruction& step, const Lookup& lookup) {
      for (const auto& [term, length] : lookup.outer) add_step({Action::index, 0, length}, term);
      add_step(step, lookup.term);
    };
    for (const Condition& condition : input.filter) add({condition.action}, condition.lookup);
    if (!input.filter.empty()) program.push_back({Action::keep});
    for (auto field = std::ssize(grouping.key) - 1; field >= 0; --field) {
      const auto [bits, least] = grouping.key[field];
      if (bits > 0) add({Action::put, bits, least}, input.key[field]);
    }
    for (std::size_t source = 0; source < input.sources.size(); ++source) {
      const IntegerRange& range = layout.sources[source];
      if (range.bits() > 0) add({Action::put, range.bits(), range.least}, {{input.sources[source]}});
    }
    return program;
  }

  const Integer* table_on_device(const Values& values) {
    if (workspace_.place() == host || values.table == nullptr) return values.table;
    Buffer& sent = tables_[values.table];
    if (!sent) {
      sent = workspace_.budget().allocate(8 * values.table_size, "a dictionary");
      gpu::upload(workspace_.context().pool(), workspace_.place(), sent.data(), values.table, 8 * values.table_size);
    }
    return sent.data<Integer>();
  }

  Workspace& workspace_;
  std::vector<OpenPiece> pieces_;
  std::vector<std::vector<Instruction>> programs_;
  std::map<const Integer*, Buffer> tables_;
};

}  // namespace orefold::keyed
