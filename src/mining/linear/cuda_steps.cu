#include <cmath>

#include "engine/tile_sums.cuh"
#include "mining/linear/device_map.cuh"
#include "mining/linear/passes.hpp"
#include "mining/linear/product_sums.cuh"

namespace orefold::linear {
namespace {

void add_flagged_totals(std::vector<double> sums, Reduction& reduction) {
  sums.push_back(0);
  flag_overflow(sums, std::ssize(sums) - 1);
  add_totals(sums, reduction);
}

/// The CUDA step of a GramPass.
template <class T>
class CudaGram final : public Step {
 public:
  CudaGram(const GramPass& pass, Shard& shard)
      : pass_(pass),
        sums_(shard, pass.width(), pass.width(), true),
        map_(pass.map, shard),
        class_weights_(map_.arrays()(pass.class_weights)),
        weights_(pass.has_curvature() ? map_.arrays().template allocate<double>(map_.part_rows()) : nullptr) {}

  Needs needs() const override { return {product_depth}; }

  void process(const Block& block, Reduction& /*reduction*/) override {
    if (pass_.map.outputs == 0) return add_inputs(block, block.weights);
    map_.for_outputs(block, 0, [&](const Block& part, double* outputs) {
      if (pass_.has_curvature()) return add_with_curvature(part, outputs);
      const DoubleMatrix matrix{outputs, part.rows, map_.stride()};
      sums_.add(part, matrix, matrix, part.weights);
    });
  }

  void finish(Reduction& reduction) override {
    const std::vector<double> square = sums_.finish();
    std::vector<double> triangle;
    triangle.reserve(pass_.size() + 1);
    for (Index row = 0; row < pass_.width(); ++row)
      triangle.insert(triangle.end(), square.begin() + row * (pass_.width() + 1),
                      square.begin() + (row + 1) * pass_.width());
    add_flagged_totals(std::move(triangle), reduction);
  }

  void add_with_curvature(const Block& part, double* outputs) const {
    gpu::for_items<1>(part.rows, [part, outputs, count = map_.stride(), scores = pass_.scores,
                                  by_class = class_weights_, weights = weights_] __device__(Index row) {
      weights[row] = weight_of(part, row, by_class) * scores.curvature(outputs + row * count, count);
    });
    add_inputs(part, weights_);
  }

 private:
  void add_inputs(const Block& block, const double* weights) const {
    const InputMatrix<T> inputs(map_.view(), block);
    sums_.add(block, inputs, inputs, weights);
  }

  const GramPass& pass_;
  ProductSums sums_;
  DeviceMap<T> map_;
  const double* class_weights_;
  double* weights_;
};

/// The slopes of the categories' terms are summed in fixed point, so that the order of the atomics does not matter.
/// Thread blocks use several copies, as many rows may have one category.
struct CategorySlopes {
  CategorySlopes(const SlopePass& pass, Shard& shard, gpu::DeviceArrays& arrays)
      : first(pass.map.inputs() * pass.map.outputs),
        size(std::ssize(pass.map.coefficients) - first),
        copies(std::clamp<Index>((Index{1} << 15) / (size + 1), 1, 64)),
        scale(std::ldexp(
            1, std::min(61 - std::ilogb(std::max(pass.most_weight, 1e-280) * static_cast<double>(shard.rows() + 1)),
                        1000))) {
    if (size == 0) return;
    sums = arrays.allocate<unsigned long long>(copies * size);
    gpu::clear(sums, copies * size * 8);
  }

  __device__ void add(Index coefficient, double slope) const {
    atomicAdd(sums + blockIdx.x % copies * size + coefficient - first, __double2ll_rn(slope * scale));
  }

  void write_to(std::span<double> gradient) const {
    if (size == 0) return;
    std::vector<unsigned long long> found = gpu::to_host(sums, copies * size);
    for (Index at = size; at < copies * size; ++at) found[at % size] += found[at];
    for (Index at = 0; at < size; ++at)
      gradient[first + at] = static_cast<double>(static_cast<Index>(found[at])) / scale;
  }

  Index first;
  Index size;
  Index copies;
  double scale;
  unsigned long long* sums = nullptr;
};

constexpr int binary_threads = 128;

/// Sums the slopes of the inputs, and then each LossSum. A tile has a row for each lane, so it is still in the cache
/// when it is read again.
template <class T>
__global__ void __launch_bounds__(binary_threads, 8)
    add_binary_slopes(MapView map, Block block, const double* class_weights, CategorySlopes categories,
                      gpu::TilesView tiles) {
  __shared__ double slopes[gpu::warp_size];
  for (Index first = tiles.first(block); first < block.rows; first += tiles.step()) {
    const int count = static_cast<int>(min(Index{gpu::warp_size}, block.rows - first));
    const T* rows = static_cast<const T*>(block.values) + first * block.columns;
    for (Index at = threadIdx.x * (128 / sizeof(T)); at < count * block.columns;
         at += binary_threads * (128 / sizeof(T)))
      gpu::prefetch(rows + at);
    for (int row = threadIdx.x / row_lanes; row < gpu::warp_size; row += binary_threads / row_lanes) {
      const double score = single_output<T>(map, block, first + min(row, count - 1));
      if (threadIdx.x % row_lanes == 0) slopes[row] = score;
    }
    __syncthreads();

    if (const int row = threadIdx.x; row < gpu::warp_size) {
      double own[1 + loss_sum_count] = {};  // The first is the intercept's slope.
      if (row < count) {
        own[0] = slopes[row];
        to_slopes(own, 1, block.labels[first + row], weight_of(block, first + row, class_weights), own + 1);
        slopes[row] = own[0];
      }
      for (int sum = 0; sum <= loss_sum_count; ++sum) {
        for (int distance = gpu::warp_size / 2; distance > 0; distance /= 2)
          own[sum] += __shfl_xor_sync(gpu::all_lanes, own[sum], distance);
        if (row == 0) atomicAdd(tiles.sums() + map.numbers + sum, own[sum]);
      }
    }
    __syncthreads();

    for (int number = threadIdx.x; number < map.numbers; number += binary_threads) {
      const T* values = rows + map.column(number);
      const double shift = map.shift[number];
      double total = 0;
#pragma unroll 8
      for (int row = 0; row < count; ++row) total = fma(values[row * block.columns] - shift, slopes[row], total);
      atomicAdd(tiles.sums() + number, total);
    }
    for (int item = threadIdx.x; item < count * map.categorical; item += binary_threads) {
      const int row = item / static_cast<int>(map.categorical);
      categories.add(map.term<T>(block, first + row, item - row * map.categorical), slopes[row]);
    }
    __syncthreads();
  }
}

/// The CUDA step of a SlopePass for two classes, which reads each row once.
template <class T>
class CudaBinarySlopes final : public Step {
 public:
  CudaBinarySlopes(const SlopePass& pass, Shard& shard)
      : arrays_(shard.budget()),
        map_(pass.map.view(arrays_)),
        class_weights_(arrays_(pass.class_weights)),
        categories_(pass, shard, arrays_),
        sums_(shard, reinterpret_cast<const void*>(add_binary_slopes<T>), {0, binary_threads}, gpu::warp_size,
              map_.inputs() + loss_sum_count, 0) {}

  Needs needs() const override { return {gpu::warp_size}; }

  void process(const Block& block, Reduction& /*reduction*/) override {
    gpu::launch(add_binary_slopes<T>, sums_.grid(), map_, block, class_weights_, categories_, sums_.view());
  }

  void finish(Reduction& reduction) override {
    std::vector<double> sums = sums_.totals();
    sums.resize(map_.inputs() + loss_sum_count);
    sums.insert(sums.begin() + map_.inputs(), categories_.size, 0.0);
    categories_.write_to(sums);
    add_flagged_totals(std::move(sums), reduction);
  }

 private:
  gpu::DeviceArrays arrays_;
  MapView map_;
  const double* class_weights_;
  CategorySlopes categories_;
  gpu::TileSums sums_;
};

/// The CUDA step of any other SlopePass. Each row's parts of the LossSums follow its slopes, so that their products
/// with the constant input are the totals.
template <class T>
class CudaSlopes final : public Step {
 public:
  CudaSlopes(const SlopePass& pass, Shard& shard)
      : pass_(pass),
        sums_(shard, pass.map.inputs(), pass.map.outputs + spare(), false),
        map_(pass.map, shard, spare()),
        class_weights_(map_.arrays()(pass.class_weights)),
        categories_(pass, shard, map_.arrays()) {}

  Needs needs() const override { return {product_depth}; }

  void process(const Block& block, Reduction& /*reduction*/) override {
    map_.for_outputs(block, 0, [&](const Block& part, double* outputs) {
      if (pass_.is_logistic) find_slopes(part, outputs);
      sums_.add(part, InputMatrix<T>(map_.view(), part), DoubleMatrix{outputs, part.rows, map_.stride()},
                pass_.is_logistic ? nullptr : part.weights);
    });
  }

  void finish(Reduction& reduction) override {
    const std::vector<double> products = sums_.finish();
    std::vector<double> sums(pass_.size());
    for (Index input = 0; input < pass_.map.inputs(); ++input)
      std::copy_n(&products[input * map_.stride()], pass_.map.outputs, &sums[input * pass_.map.outputs]);
    std::copy(products.end() - spare(), products.end(), sums.end() - spare());
    categories_.write_to(sums);
    add_flagged_totals(std::move(sums), reduction);
  }

  void find_slopes(const Block& part, double* outputs) const {
    gpu::for_items<1>(part.rows, [map = map_.view(), part, outputs, by_class = class_weights_,
                                  categories = categories_] __device__(Index row) {
      double* own = outputs + row * (map.outputs + loss_sum_count);
      to_slopes(own, map.outputs, part.labels[row], weight_of(part, row, by_class), own + map.outputs);
      for (Index number = 0; number < map.categorical; ++number) {
        const Index term = map.template term<T>(part, row, number);
        for (Index output = 0; output < map.outputs; ++output) categories.add(term * map.outputs + output, own[output]);
      }
    });
  }

 private:
  Index spare() const { return pass_.is_logistic ? loss_sum_count : 0; }

  const SlopePass& pass_;
  ProductSums sums_;
  DeviceMap<T> map_;
  const double* class_weights_;
  CategorySlopes categories_;
};

/// The CUDA step of a ScorePass.
template <class T>
class CudaScores final : public Step {
 public:
  CudaScores(const ScorePass& pass, Shard& shard) : pass_(pass), map_(pass.map, shard) {}

  void process(const Block& block, Reduction& /*reduction*/) override {
    map_.for_outputs(block, pass_.output_bytes(), [&](const Block& part, double* outputs) { write(part, outputs); });
  }

  void write(const Block& part, double* outputs) const {
    const AnswerWriter writer = pass_.writer;
    const Index count = map_.stride();
    if (writer.answer == Answer::scores)
      return gpu::for_items(part.rows * count, [=] __device__(Index at) { writer.put(part, at, outputs[at]); });
    gpu::for_items<1>(part.rows, [=] __device__(Index row) { writer.write(part, row, outputs + row * count, count); });
  }

 private:
  const ScorePass& pass_;
  DeviceMap<T> map_;
};

}  // namespace

std::unique_ptr<Step> cuda_step(const GramPass& pass, Shard& shard) {
  return typed_step<CudaGram>(pass, shard);
}

std::unique_ptr<Step> cuda_step(const SlopePass& pass, Shard& shard) {
  if (pass.is_logistic && pass.map.outputs == 1) return typed_step<CudaBinarySlopes>(pass, shard);
  return typed_step<CudaSlopes>(pass, shard);
}

std::unique_ptr<Step> cuda_step(const ScorePass& pass, Shard& shard) {
  return typed_step<CudaScores>(pass, shard);
}

}  // namespace orefold::linear
