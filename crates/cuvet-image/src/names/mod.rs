//! C++ names of kernels and globals.
