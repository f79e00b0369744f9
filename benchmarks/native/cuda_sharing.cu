// Times a per-row function on rows that stay on the GPU, under the planner's choice and under global atomics.

#include <orefold/cuda.cuh>
#include <string>

#include "core/message.hpp"
#include "harness.hpp"

namespace orefold::benchmarks {
namespace {

struct CountKeys {
  OREFOLD_HOST_DEVICE void operator()(Row<double> row, Updates<Count>& counts) const {
    ++counts[static_cast<Index>(row[0])];
  }
};

struct SumByKey {
  OREFOLD_HOST_DEVICE void operator()(Row<double> row, Updates<Sum<double>>& sums) const {
    sums[static_cast<Index>(row[0])] += 0.1 * static_cast<double>(row.number());
  }
};

template <class Op, class Function>
void compare(Run& run, const char* name, Index size, bool skewed) {
  const std::vector<double> values = keys(run, size, skewed);
  const Matrix rows = row_major(values.data(), run.rows, 1);
  Data on_gpu(rows, {.device = "cuda", .threads = run.threads});
  Data on_cpu(rows, {.device = "cpu", .threads = run.threads});
  double found[3] = {};
  Plan chosen;
  const auto contender = [&](int number, Data* data, Technique technique) {
    return [&, number, data, technique] {
      const auto [results] = reduce(*data, Function{}, Group<Op>{size, technique});
      found[number] = static_cast<double>(results[size / 2]);
      if (number == 0) chosen = results.plan();
    };
  };
  contender(0, &on_gpu, Technique::automatic)();  // This uploads the rows.
  const std::vector<double> seconds =
      race(run, {contender(0, &on_gpu, Technique::automatic), contender(1, &on_gpu, Technique::atomic),
                 contender(2, &on_cpu, Technique::automatic)});
  run.check(found[0] == found[2] && found[1] == found[2]);
  std::printf("%8ld %-6s %8s %8.2f %8.2f %8.2f  %s\n", static_cast<long>(size), name, skewed ? "skewed" : "uniform",
              1000 * seconds[0], 1000 * seconds[1], 1000 * seconds[2], std::string(name_of(chosen.technique)).c_str());
}

}  // namespace

void cuda_sharing(Run& run) {
  std::printf("%24s %8s %8s %8s  choice\n", "ms", "auto", "global", "CPU");
  for (const bool skewed : {false, true}) {
    for (const Index size : {128, 8192, 1 << 20}) compare<Count, CountKeys>(run, "counts", size, skewed);
    for (const Index size : {16, 256, 1 << 14}) compare<Sum<double>, SumByKey>(run, "sums", size, skewed);
  }
}

}  // namespace orefold::benchmarks
