#include "kernels/cpu/kernels.hpp"

namespace orefold {

// Each is one compilation of target.cpp.
namespace baseline {
extern const CpuKernels kernels;
}
namespace avx2 {
extern const CpuKernels kernels;
}
namespace avx512 {
extern const CpuKernels kernels;
}

const CpuKernels& cpu_kernels([[maybe_unused]] InstructionSet set) {
#ifdef __x86_64__
  if (set == InstructionSet::avx512) return avx512::kernels;
  if (set == InstructionSet::avx2) return avx2::kernels;
#endif
  return baseline::kernels;
}

}  // namespace orefold
