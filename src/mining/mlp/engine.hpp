#pragma once

#include <memory>

#include "core/context.hpp"
#include "mining/mlp/numbers.hpp"
#include "mining/mlp/shape.hpp"

namespace orefold::mlp {

/// One device's kernels. A span is as many rows as have tiles at once. Nothing but the shape decides its length, or the
/// order of any sum.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual Index tile_rows() const = 0;
  virtual Index span_rows() const = 0;

  /// Takes at most a span through the network. For a gradient or the tallies, it then sets or `adds` to the sums.
  virtual void sweep(const NetworkView& network, const Examples& examples, Goal goal, bool adds) = 0;

  /// Takes a step unless the sums have no weight, and adds the tallies to the totals.
  virtual void update(const NetworkView& network, const Update& update) = 0;
};

/// With `is_shared` it uses all the context's threads, and lets the caller cancel.
std::unique_ptr<Backend> cpu_backend(Context& context, const Shape& shape, bool is_shared);
std::unique_ptr<Backend> cuda_backend(Context& context, Place gpu, const Shape& shape, Goal goal, Index most_rows);

/// Copies to or from a device, which may be the host.
void copy_on(Place place, void* to, const void* from, Index bytes);

/// A network in one device's memory. A GPU must be selected.
class Engine {
 public:
  struct Use {
    Goal goal;  ///< One for gradients does tallies too.
    Index most_rows;
    bool is_shared;  ///< As for `cpu_backend`.
  };

  Engine(Context& context, Place place, const Shape& shape, const Numbers& parameters, const Use& use);

  Index span_rows() const { return backend_->span_rows(); }

  /// Takes any number of rows, up to the most. The sums start afresh unless it `adds`.
  void run(Examples examples, Goal goal, bool adds = false);

  std::vector<double> sums() const;
  std::vector<double> tallies() const;

  /// Comes before any update. Unless there are `count` moments, they start at zero.
  void start_updates(const Numbers& moments, Index count);
  void update(const Update& update) { backend_->update(view_, update); }

  /// The tallies of the updates since the last call.
  std::vector<double> take_totals();

  /// On the host these are the engine's own, which outlive it, but which the next update changes.
  Numbers parameters() const { return on_host(parameters_); }
  Numbers moments() const { return on_host(moments_); }

 private:
  void* allocate(Index bytes, const void* contents = nullptr);
  Numbers send(const Numbers& values);
  Numbers on_host(const Numbers& values) const;
  std::vector<double> fetch(const double* from, Index count) const;

  Budget& budget_;
  Place place_;
  Scalar type_;
  std::unique_ptr<Backend> backend_;
  std::vector<Buffer> memory_;
  Numbers parameters_;  // These two are in the device's memory.
  Numbers moments_;
  bool borrows_parameters_;
  NetworkView view_{};
};

}  // namespace orefold::mlp
