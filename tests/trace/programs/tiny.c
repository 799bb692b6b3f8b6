// A driver that never waits for the loader, and can be unloaded. The fake is neither.
int cuInit(void) { return 0; }
int cuMemcpyHtoD_v2(void) { return 0; }
// The shim asks this about each copy.
int cuPointerGetAttributes(void) { return 1; }
