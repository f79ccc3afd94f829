//! Rebuilds when a migration is added, which refinery's macro cannot notice.

fn main() {
    println!("cargo::rerun-if-changed=migrations");
}
