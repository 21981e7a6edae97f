"""All compiled code. Kernels fill arrays that the caller allocates, and report faults as status codes."""
