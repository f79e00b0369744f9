#include "mining/kmeans/label_kernel.cuh"

template void orefold::kmeans::launch_labelling<float>(const gpu::CentresView&, const LabelJob&);
