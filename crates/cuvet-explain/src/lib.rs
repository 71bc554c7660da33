//! Internal to cuvet: what CUDA errors mean, and how to find them in a log.
