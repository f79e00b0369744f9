// This file is compiled once for each instruction set, with OREFOLD_TARGET naming a namespace of its own.

#include "kernels/cpu/bitmaps-inl.hpp"
#include "kernels/cpu/boxes-inl.hpp"
#include "kernels/cpu/coarse-inl.hpp"
#include "kernels/cpu/densities-inl.hpp"
#include "kernels/cpu/distances-inl.hpp"
#include "kernels/cpu/dots-inl.hpp"
#include "kernels/cpu/filter-inl.hpp"
#include "kernels/cpu/gaussians-inl.hpp"
#include "kernels/cpu/linear-inl.hpp"
#include "kernels/cpu/losses-inl.hpp"
#include "kernels/cpu/networks-inl.hpp"
#include "kernels/cpu/packed-inl.hpp"
#include "kernels/cpu/screens-inl.hpp"
#include "kernels/cpu/values-inl.hpp"

namespace orefold::OREFOLD_TARGET {

template <class T>
constexpr ScreenKernels<T> screen_kernels{pack_coarsely<T>, screen_coarsely, screen_directly<T>, measure_rows<T>,
                                          measure_tile<T>};

template <class T>
constexpr metrics::LossKernels<T> loss_kernels{are_below<T>, weighted_terms<T>};

template <class T>
constexpr RowKernels<T> row_kernels{
    .filter = filter<T>,
    .quantise = quantise<T>,
    .nearest_exactly = nearest_exactly<T>,
    .nearest_in_boxes = nearest_in_boxes<T>,
    .distances_to_own = distances_to_own<T>,
    .distances_to_all = distances_to_all<T>,
    .magnitudes = magnitudes<T>,
    .add_rows = add_rows<T>,
    .log_joints = log_joints<T>,
    .add_expected_statistics = add_expected_statistics<T>,
    .add_gaussian_tile = add_gaussian_tile<T>,
    .screens = &screen_kernels<T>,
    .losses = &loss_kernels<T>,
};

constexpr BitmapKernels bitmap_kernels{intersect, any_shares, any_covers, squeeze, step_down, gather_partners};
constexpr PackedKernels packed_kernels{partition_words, count_set};

template <class T>
constexpr NetworkKernels::Typed network_kernels_of{network_tile_rows<T>, sweep_tile<T>, add_gradients<T>,
                                                   add_sparse_gradients<T>, update_parameters<T>};
constexpr NetworkKernels network_kernels{network_kernels_of<float>, network_kernels_of<double>};
constexpr LinearKernels linear_kernels{shift_rows<float>, shift_rows<double>, add_product, logistic_terms};

extern const CpuKernels kernels;
constinit const CpuKernels kernels{
    row_kernels<float>, row_kernels<double>, coarse_filter,    sparse_log_joints, add_plainly, dots,
    &bitmap_kernels,    &packed_kernels,     &network_kernels, &linear_kernels};

}  // namespace orefold::OREFOLD_TARGET
