"""Running a case beside TVM: fresh or forked, once or in a matrix, and under a debugger."""
