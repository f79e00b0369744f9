// Times every technique on objects from 1 KiB to 1 GiB, with one update for each row.

#include <bit>
#include <orefold/reduce.hpp>
#include <string>

#include "core/message.hpp"
#include "harness.hpp"

namespace orefold::benchmarks {
namespace {

constexpr int technique_count = static_cast<int>(Technique::atomic) + 1;

/// Returns a checksum of evenly spaced elements, as reading all would take longer than the pass.
template <class Op>
double digest_of(const Results<Op>& results) {
  double digest = 0;
  for (Index element = 0; element < results.size(); element += 1 + results.size() / 1021) {
    digest += static_cast<double>(results[element]) * static_cast<double>(element % 97 + 1);
  }
  return digest;
}

/// Returns the time of "auto" over that of the best fixed technique.
template <class Op, class Function>
double compare(Run& run, Index bytes, bool skewed, const Function& function) {
  const auto size = static_cast<Index>(std::bit_floor(bytes / sizeof(typename Op::State)));
  const std::vector<double> values = keys(run, size, skewed);
  Data data(row_major(values.data(), run.rows, 1), {.device = "cpu", .threads = run.threads});
  std::vector<std::function<void()>> contenders;
  contenders.reserve(technique_count);
  std::vector<double> digests(technique_count);
  Plan chosen;
  for (int number = 0; number < technique_count; ++number) {
    contenders.emplace_back([&, number] {
      const auto [results] = reduce(data, function, Group<Op>{size, static_cast<Technique>(number)});
      digests[number] = digest_of(results);
      if (number == 0) chosen = results.plan();
    });
  }
  const std::vector<double> seconds = race(run, contenders);
  run.check(std::ranges::count(digests, digests.front()) == technique_count);
  const double ratio = seconds.front() / *std::min_element(seconds.begin() + 1, seconds.end());
  std::printf("%9s %8s", readable_bytes(static_cast<double>(size * sizeof(typename Op::State))).c_str(),
              skewed ? "skewed" : "uniform");
  for (const double time : seconds) std::printf(" %8.1f", 1000 * time);
  std::printf(" %6.2f  %s%s\n", ratio, std::string(name_of(chosen.technique)).c_str(),
              chosen.keeps_hot_elements ? " + hot" : "");
  return ratio;
}

template <class Op, class Function>
void sweep(Run& run, std::initializer_list<int> powers, const Function& function) {
  std::printf("%18s", "ms");
  for (int number = 0; number < technique_count; ++number) {
    std::printf(" %8.8s", std::string(name_of(static_cast<Technique>(number))).c_str());
  }
  std::printf("  ratio  choice\n");
  double worst = 0;
  for (const bool skewed : {false, true}) {
    for (const int power : powers) worst = std::max(worst, compare<Op>(run, Index{1} << power, skewed, function));
  }
  std::printf("auto takes at most %.2f of the best (target 1.10: %s)\n", worst, worst <= 1.1 ? "met" : "MISSED");
}

}  // namespace

void count_techniques(Run& run) {
  sweep<Count>(run, {10, 15, 20, 22, 24, 26, 28, 30},
               [](Row<double> row, Updates<Count>& counts) { ++counts[static_cast<Index>(row[0])]; });
}

void sum_techniques(Run& run) {
  sweep<Sum<double>>(run, {15, 22, 26, 30}, [](Row<double> row, Updates<Sum<double>>& sums) {
    sums[static_cast<Index>(row[0])] += 0.1 * static_cast<double>(row.number());
  });
}

}  // namespace orefold::benchmarks
