//! The built-in profiles are embedded, so a change to one must rebuild the crate.

fn main() {
    println!("cargo::rerun-if-changed=profiles");
}
