//! Checked CUDA launches, kernels by their source names, and errors that name the cause.
