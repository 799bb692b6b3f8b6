// A library whose initialiser waits for a thread that uses the driver.
#include <pthread.h>

int cuInit(unsigned flags);

static void *use_driver(void *unused) {
    cuInit(0);
    return 0;
}

__attribute__((constructor)) static void start(void) {
    pthread_t thread;
    pthread_create(&thread, 0, use_driver, 0);
    pthread_join(thread, 0);
}
