//! Compiles the shim, and the host's copy of the kernels that the tests link.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=kernels");
    // Only test code names this library, so no program holds it.
    cc::Build::new().file("kernels/host.c").flag("-ffp-contract=off").cargo_metadata(false).compile("host_kernels");
    println!("cargo::rustc-link-search=native={}", env::var("OUT_DIR").expect("cargo sets it"));

    if env::var_os("CARGO_FEATURE_TENSORRT").is_some() {
        println!("cargo::rerun-if-changed=shim");
        println!("cargo::rerun-if-env-changed=TENSORRT_INCLUDE_DIR");
        let mut shim = cc::Build::new();
        if let Some(headers) = env::var_os("TENSORRT_INCLUDE_DIR") {
            shim.flag("-isystem").flag(headers);
        }
        shim.cpp(true).std("c++17").include("shim").file("shim/shim.cpp").compile("shim");
    }
}
