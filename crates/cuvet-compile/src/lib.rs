//! Internal to cuvet: compiles CUDA C++ and diagnoses what the compiler says.
