// Stands in for the static CUDA runtime: it is linked into the program, with no debug information.
typedef int Launch(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                   void *, void **, void **);

static __attribute__((noinline)) void unnamed_inner_function(Launch *launch, void *kernel) {
    launch(kernel, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0);
}

void cudaLaunchEmpty(Launch *launch, void *kernel) {
    unnamed_inner_function(launch, kernel);
}
