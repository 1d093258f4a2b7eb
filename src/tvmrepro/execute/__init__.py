"""Running scripts beside TVM: supervised processes, devices, and matrices of runs."""
