// A driver that can be unloaded. The shim asks the second function about each copy.
int cuMemcpyHtoD_v2(void) { return 0; }
int cuPointerGetAttributes(void) { return 1; }
