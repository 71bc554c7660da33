//! Prints a folder that holds the test driver as `libcuda.so.1`, for shell scripts.

fn main() {
    #[cfg(target_os = "linux")]
    println!("{}", cuvet_test_driver::folder().display());
}
