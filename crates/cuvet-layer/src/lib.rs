//! Internal to cuvet: the validation layer that stands in front of the CUDA driver.
