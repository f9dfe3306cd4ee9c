//! A release build embeds the dashboard, so it has to notice one that was built since. A debug build
//! reads the files as it serves them.

fn main() {
    let is_release = std::env::var("PROFILE").is_ok_and(|profile| profile == "release");
    println!("cargo::rerun-if-changed={}", if is_release { "ui/dist" } else { "build.rs" });
}
