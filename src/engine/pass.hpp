#pragma once

#include <algorithm>
#include <concepts>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "core/archive.hpp"
#include "data/block.hpp"
#include "engine/row_state_use.hpp"
#include "reduce/reduction.hpp"

namespace orefold {

class Shard;

/// What a step requires of the engine that gives it blocks.
struct Needs {
  /// If nonzero, every block but a shard's last has this many rows on the CPU, and a multiple of it on a GPU. A block
  /// of sparse or ragged rows may come in shorter pieces.
  Index block_rows = 0;
  Index worker_bytes = 0;  ///< Each worker allocates this much. Where memory is short, there are fewer workers.
  /// If true, the first rows are timed, and blocks are made short enough to share out and cancel.
  bool may_be_slow = false;
};

/// One pass under way on one shard.
class Step {
 public:
  virtual ~Step() = default;

  /// Processes one block. On the CPU, workers call this at the same time, and update the groups as `block.worker`. On a
  /// GPU, one thread calls it.
  virtual void process(const Block& block, Reduction& reduction) = 0;

  /// Receives the merged reduction, and only if every block succeeded. This is when a step keeps its cache.
  virtual void finish(Reduction& /*reduction*/) {}

  virtual Needs needs() const { return {}; }
};

/// A pass is a plain struct. It also needs `cpu_step(pass, shard)` and `cuda_step(pass, shard)`, which return a Step.
/// These members are optional:
/// - `layouts` lists the FeatureLayouts that its steps read. Without it, they read dense rows.
/// - `output_bytes()` is the size of each row's output, for `map`.
/// - `item_bytes()`, in its place, makes the map ragged: a row's output is any number of items of this size, and
///   none for a dropped row.
/// - `row_state()` returns a RowStateUse.
template <class P>
concept PassValue = requires(const P& pass, Index columns) {
  { P::name } -> std::convertible_to<std::string>;
  { pass.reduction(columns) } -> std::same_as<Reduction>;
  { pass.work_per_value() } -> std::same_as<Index>;  // This is roughly in multiply-adds. It sizes the blocks.
};

/// A pass with `fields` can be serialised and sent to other processes.
template <class P>
concept SerializablePass = requires(P& pass) { P::fields(pass, nullptr); };

/// A type-erased wrapper that holds any pass by value.
class Pass {
 public:
  template <PassValue P>
  Pass(P pass) : pass_(std::make_shared<Holder<P>>(std::move(pass))) {}  // NOLINT(*-explicit-constructor)

  Reduction reduction(Index columns) const { return pass_->reduction(columns); }
  Index work_per_value() const { return std::max<Index>(pass_->work_per_value(), 1); }
  Index output_bytes() const { return pass_->output_bytes(); }
  Index item_bytes() const { return pass_->item_bytes(); }
  std::optional<RowStateUse> row_state() const { return pass_->row_state(); }

  /// Makes the step for the shard's device. Throws an InputError if the pass cannot read the layout of its rows.
  std::unique_ptr<Step> start(Shard& shard) const;

  /// Returns the pass that this holds, which must be a P.
  template <PassValue P>
  const P& as() const {
    return dynamic_cast<const Holder<P>&>(*pass_).pass;
  }

  /// Returns an archive of "name" and of the fields, under "pass".
  Bytes to_bytes() const { return pass_->to_bytes(); }

  /// Reverses `to_bytes`, for each kind of pass that this program can make. Throws a FormatError for anything else.
  static Pass parse(std::span<const std::byte> bytes);

  using Loader = Pass (*)(const Archive& archive);

 private:
  static bool register_loader(const char* name, Loader loader);

  template <class P>
  static Pass load(const Archive& archive) {
    return archive.get<P>("pass");
  }

  /// Any use of this variable registers the pass when the program starts.
  template <class P>
  static inline const bool is_registered = register_loader(P::name, load<P>);

  struct Interface {
    virtual ~Interface() = default;
    virtual Reduction reduction(Index columns) const = 0;
    virtual Index work_per_value() const = 0;
    virtual Index output_bytes() const = 0;
    virtual Index item_bytes() const = 0;
    virtual std::optional<RowStateUse> row_state() const = 0;
    virtual bool reads(FeatureLayout layout) const = 0;
    virtual std::unique_ptr<Step> start(Shard& shard, Place place) const = 0;
    virtual Bytes to_bytes() const = 0;
  };

  template <class P>
  struct Holder final : Interface {
    explicit Holder(P value) : pass(std::move(value)) {}

    Reduction reduction(Index columns) const override { return pass.reduction(columns); }
    Index work_per_value() const override { return pass.work_per_value(); }

    Index output_bytes() const override {
      if constexpr (requires { pass.output_bytes(); }) return pass.output_bytes();
      return item_bytes() > 0 ? Index{sizeof(Index)} : 0;
    }

    Index item_bytes() const override {
      if constexpr (requires { pass.item_bytes(); }) return pass.item_bytes();
      return 0;
    }

    std::optional<RowStateUse> row_state() const override {
      if constexpr (requires { pass.row_state(); }) return pass.row_state();
      return std::nullopt;
    }

    bool reads(FeatureLayout layout) const override {
      if constexpr (requires { P::layouts; }) return std::ranges::count(P::layouts, layout) > 0;
      return layout == FeatureLayout::dense;
    }

    std::unique_ptr<Step> start(Shard& shard, Place place) const override {
      return place == host ? cpu_step(pass, shard) : cuda_step(pass, shard);
    }

    Bytes to_bytes() const override {
      Archive archive;
      archive.put("name", std::string(P::name));
      if constexpr (SerializablePass<P>) {
        static_cast<void>(is_registered<P>);
        archive.put("pass", pass);
      }
      return archive.to_bytes();
    }

    P pass;
  };

  std::shared_ptr<const Interface> pass_;
};

/// Makes the step of a pass that needs nothing but its blocks, from `process(block, reduction)`.
template <class Process>
std::unique_ptr<Step> step_from(Process process) {
  struct Plain final : Step {
    explicit Plain(Process body) : body(std::move(body)) {}
    void process(const Block& block, Reduction& reduction) override { body(block, reduction); }
    Process body;
  };
  return std::make_unique<Plain>(std::move(process));
}

}  // namespace orefold
