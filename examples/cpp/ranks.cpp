// Each rank reads a .npy file of its own. Together they cluster all the rows, and then sum the first column in each
// cluster with a function of their own. The first rank prints each cluster's size and sum.
// Usage: mpiexec -n N ranks FIRST.npy ... LAST.npy

#include <iostream>
#include <orefold/kmeans.hpp>
#include <orefold/mpi.hpp>
#include <orefold/reduce.hpp>

namespace of = orefold;

void cluster(const char* file, bool prints) {
  auto data = of::Data::from_npy(file, of::on_ranks(MPI_COMM_WORLD));
  of::kmeans::Options options;
  options.clusters = 3;
  const of::kmeans::Fit fit = of::kmeans::fit(data, options);

  const std::vector<std::int32_t> own_labels = of::kmeans::predict(fit.model, data);
  std::int64_t own_rows = data.rows();
  std::int64_t rows_so_far = 0;
  MPI_Scan(&own_rows, &rows_so_far, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
  const auto add = [&](of::Row<double> row, of::Updates<of::Sum<double>>& sums) {
    sums[own_labels[row.number() - (rows_so_far - own_rows)]] += row[0];
  };
  const auto [sums] = of::reduce(data, add, of::Group<of::Sum<double>>{options.clusters});

  std::cout.precision(17);
  for (int label = 0; prints && label < options.clusters; ++label) {
    std::cout << fit.cluster_sizes[label] << ' ' << sums[label] << '\n';
  }
}

int main(int count, char** words) {
  int provided = 0;
  MPI_Init_thread(&count, &words, MPI_THREAD_FUNNELED, &provided);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  int status = 0;
  try {
    cluster(rank + 1 < count ? words[rank + 1] : "", rank == 0);
  } catch (const of::Error& error) {  // Every rank gets it.
    std::cerr << std::string(error.what()) + '\n';
    status = 1;
  }
  MPI_Finalize();
  return status;
}
