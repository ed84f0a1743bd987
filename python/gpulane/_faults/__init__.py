"""Finding faults in kernels: `Graph.check` and `Graph.trace`."""
