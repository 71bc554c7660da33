fn main() {
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        // Like the real driver, it binds its own symbols to itself, whatever stands in front of it.
        println!("cargo::rustc-link-arg=-Wl,-soname,libcuda.so.1,-Bsymbolic");
    }
}
