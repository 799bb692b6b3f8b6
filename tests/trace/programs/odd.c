// A preloaded library in which a capture ends with an error, and a wait never does.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <unistd.h>

int cuStreamEndCapture(void *stream, void **graph) {
    __typeof__(cuStreamEndCapture) *next = dlsym(RTLD_NEXT, "cuStreamEndCapture");
    next(stream, graph);
    return 905;
}

int cuCtxSynchronize(void) {
    for (;;) pause();
}
