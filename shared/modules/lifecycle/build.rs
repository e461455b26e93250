//! Tells the agent which triple it is built for, so that it can choose its own update.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-env=PINCH_TRIPLE={}", std::env::var("TARGET").expect("cargo sets it"));
}
