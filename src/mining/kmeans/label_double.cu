#include "mining/kmeans/label_kernel.cuh"

template void orefold::kmeans::launch_labelling<double>(const gpu::CentresView&, const LabelJob&);
