#pragma once

#include <memory>

#include "core/context.hpp"
#include "mining/mlp/numbers.hpp"
#include "mining/mlp/shape.hpp"

namespace orefold::mlp {

/// One device's kernels. A span is the number of rows that have tiles at once. Only the network's shape decides that
/// number, and the order of any sum.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual Index tile_rows() const = 0;
  virtual Index span_rows() const = 0;

  /// Takes at most a span of rows through the network. For a gradient or the batch statistics, it then sets the sums,
  /// or with `adds` adds to them.
  virtual void sweep(const NetworkView& network, const Examples& examples, SweepGoal goal, bool adds) = 0;

  /// Takes an optimiser step unless the sums have no weight, and adds the batch statistics to the totals.
  virtual void update(const NetworkView& network, const UpdateSettings& update) = 0;
};

/// With `is_shared`, the backend uses all the context's threads, and lets the caller cancel.
std::unique_ptr<Backend> cpu_backend(Context& context, const NetworkShape& shape, bool is_shared);
std::unique_ptr<Backend> cuda_backend(Context& context, Place gpu, const NetworkShape& shape, SweepGoal goal,
                                      Index most_rows);

/// A network in one device's memory, with the buffers to run and train it. On a GPU, the caller must select the device.
class Network {
 public:
  /// What the network will be used for, which decides the buffers that it gets.
  struct Usage {
    SweepGoal goal;  ///< A network for gradients can compute batch statistics too.
    Index most_rows;
    bool is_shared;  ///< See `cpu_backend`.
  };

  Network(Context& context, Place place, const NetworkShape& shape, const Numbers& parameters, const Usage& usage);

  Index span_rows() const { return backend_->span_rows(); }

  /// Takes any number of rows, up to `most_rows`, through the network. The sums start afresh unless `adds` is set.
  void run(Examples examples, SweepGoal goal, bool adds = false);

  /// Returns the gradient and then the batch statistics, followed by zeros.
  std::vector<double> sums(Index padded_size) const;
  std::vector<double> stats() const;

  /// Must be called before any update. The moments start at zero unless `count` of them are given.
  void start_updates(const Numbers& moments, Index count);
  void update(const UpdateSettings& update) { backend_->update(view_, update); }

  /// Returns the batch statistics of the updates since the last call.
  std::vector<double> take_totals();

  /// On the host, these two return the network's own arrays, which outlive it, but which the next update changes.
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
