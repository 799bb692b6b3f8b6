// Opens and closes a library twice, the second time at another place. It copies if it can.
#include "driver.h"

#include <sys/mman.h>
#include <unistd.h>

int main(int count, char **words) {
    alarm(20);
    for (int round = 0; round < 2; round++) {
        void *library = dlopen(words[1], RTLD_NOW);
        CHECK(library);
        int (*copy)(Device, const void *, size_t) = dlsym(library, "cuMemcpyHtoD_v2");
        if (count > 2) OK(copy(1 << 20, words, 8));
        uintptr_t page = (uintptr_t)dlsym(library, "cuPointerGetAttributes") & -getpagesize();
        OK(dlclose(library));
        CHECK(!dlopen(words[1], RTLD_NOW | RTLD_NOLOAD));
        mmap((void *)page, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    }
    return 0;
}
