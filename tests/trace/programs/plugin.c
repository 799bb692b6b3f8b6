// A library that links to libcuda, as Triton's launchers do, for a program that does not.
#define _GNU_SOURCE
#include <dlfcn.h>

int cuInit(unsigned flags);

int use_driver(void) {
    int (*get_version)(int *) = dlsym(RTLD_DEFAULT, "cuDriverGetVersion"), version;
    return cuInit(0) || !get_version || get_version(&version);
}
