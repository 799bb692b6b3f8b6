/* Without this, cuda.h's macros rename each function to its newest version and hide the others. */
#define __CUDA_API_VERSION_INTERNAL
#include <cuda.h>

/* All that cudaEGL.h needs of EGL's headers, for which scripts/bindings gives it empty files. */
typedef int EGLint;
typedef void *EGLImageKHR, *EGLStreamKHR, *EGLSyncKHR;
#include <cudaEGL.h>
