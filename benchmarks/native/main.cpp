// Runs the benchmarks of the C++ interface: orefold_benchmarks [--threads N] [--repeats N] [--rows N] JOB...

#include <iostream>
#include <map>
#include <string>

#include "core/machine.hpp"
#include "harness.hpp"

int main(int count, char** words) try {
  using namespace orefold::benchmarks;
  const std::map<std::string, void (*)(Run&)> jobs{
      {"interface", interface}, {"counts", count_techniques}, {"sums", sum_techniques}, {"one-row", one_row},
#ifdef OREFOLD_WITH_CUDA
      {"gpu", cuda_sharing},
#endif
  };
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  const std::vector<std::string> arguments(words + 1, words + count);
  Run run{.threads = orefold::usable_cpus()};
  orefold::Index rows = 0;
  for (std::size_t position = 0; position < arguments.size(); ++position) {
    const std::string& word = arguments[position];
    if (word == "--threads") {
      run.threads = std::stoi(arguments.at(++position));
    } else if (word == "--repeats") {
      run.repeats = std::stoi(arguments.at(++position));
    } else if (word == "--rows") {
      rows = std::stoll(arguments.at(++position));
    } else {
      const auto job = jobs.at(word);
      run.rows = rows > 0 ? rows : orefold::Index{run.threads} << 23;
      const orefold::CacheSizes caches = orefold::cache_sizes();
      std::cout << '\n'
                << word << ": " << run.threads << " threads, " << run.rows << " rows, caches of "
                << (caches.per_core >> 10) << " and " << (caches.shared >> 10) << " KiB\n";
      job(run);
    }
  }
  return run.wrong_answers > 0 ? 1 : 0;
} catch (const std::exception& error) {
  std::cerr << error.what()
            << "\nArguments: [--threads N] [--repeats N] [--rows N] interface|counts|sums|one-row|gpu...\n";
  return 2;
}
