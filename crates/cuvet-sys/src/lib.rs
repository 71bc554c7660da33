//! Internal to cuvet: the CUDA driver's entry points, types and result codes.
