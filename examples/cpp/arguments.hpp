#pragma once

#include <iostream>
#include <orefold/data.hpp>
#include <orefold/error.hpp>

namespace example {

/// Opens the file that the command line names, calls `work(data)`, and returns an exit status.
template <class Work>
int run(int count, char** words, int least_columns, const Work& work) {
  try {
    if (count < 2) throw orefold::InputError("The arguments are FILE.npy [DEVICE [TECHNIQUE]].");
    orefold::Config config;
    if (count > 2) config.device = words[2];
    if (count > 3) config.technique = orefold::technique_named(words[3]);
    auto data = orefold::Data::from_npy(words[1], config);
    if (data.columns() < least_columns) throw orefold::InputError("The file has too few columns.");
    std::cout.precision(17);
    work(data);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}

}  // namespace example
