/* Without this, cuda.h's macros rename each function to its newest version and hide the others. */
#define __CUDA_API_VERSION_INTERNAL
#include <cuda.h>
