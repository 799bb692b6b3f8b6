// Checks that the loader answers as it would with no shim. Its argument is plugin.c's library.
#include "driver.h"

int main(int count, char **words) {
    CHECK(!dlsym(RTLD_DEFAULT, "cuInit") && dlerror());
    CHECK(!dlsym(dlopen(0, RTLD_NOW), "cuInit") && dlerror());
    CHECK(dlsym(RTLD_NEXT, "puts") == (void *)puts && !dlerror());

    void *plugin = dlopen(words[1], RTLD_NOW | RTLD_LOCAL);
    int (*use_driver)(void) = dlsym(plugin, "use_driver");
    OK(use_driver());
    CHECK(!dlsym(RTLD_DEFAULT, "cuInit") && dlerror());

    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    CHECK(dlsym(driver, "cuInit") == dlsym(driver, "cuInit") && !dlerror());
    CHECK(!dlsym(driver, "cuMemcpy3DPeer") && dlerror());
    Dl_info unknown;
    CHECK(dladdr(dlsym(driver, "fake_control"), &unknown) && strstr(unknown.dli_fname, "libcuda"));

    int (*resolve)(const char *, void **, int, uint64_t, int *) = dlsym(driver, "cuGetProcAddress_v2");
    void *older, *newer;
    int status;
    OK(resolve("cuStreamWaitValue32", &older, 11000, 0, &status));
    OK(resolve("cuStreamWaitValue32", &newer, 11070, 0, &status));
    CHECK(older == dlsym(driver, "cuStreamWaitValue32"));
    CHECK(newer == dlsym(driver, "cuStreamWaitValue32_v2") && newer != older);
    CHECK(!resolve("cuMemAllocAsync", &older, 11000, 0, &status) && !older && status == 2);
    CHECK(!resolve("cuNothing", &older, 12000, 0, &status) && !older && status == 1);
    return 0;
}
