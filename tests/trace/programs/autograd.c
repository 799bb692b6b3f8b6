// Launches as PyTorch's backward pass does: on a thread of that name, which runs no Python.
#define LINKED
#include "driver.h"

#include <pthread.h>

static void *run(void *unused) {
    pthread_setname_np(pthread_self(), "pt_autograd_0");
    OK(cuCtxSetCurrent(context));
    OK(cuLaunchKernel(empty, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0));
    return 0;
}

void launch_on_own_thread(void *given_context, void *kernel) {
    pthread_t thread;
    context = given_context, empty = kernel;
    pthread_create(&thread, 0, run, 0);
    pthread_join(thread, 0);
}
