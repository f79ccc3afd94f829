//! Rebuilds when a migration is added, and links the program so that it starts quickly.
//!
//! An agent starts ckpt around every tool call, and loading it the usual way takes a third of that time.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const HOOK_FUNCTIONS: &str = "build/hook-functions.txt";

fn main() -> io::Result<()> {
    // refinery's macro cannot notice a new file.
    println!("cargo::rerun-if-changed=migrations");
    println!("cargo::rerun-if-changed={HOOK_FUNCTIONS}");
    if !is_usual_toolchain() {
        return Ok(());
    }
    let scripts = PathBuf::from(variable("OUT_DIR"));
    link_if_it_works(&static_link(&scripts)?, &scripts)?;
    if variable("PROFILE") == "release" {
        link_if_it_works(&hook_functions_first(&scripts)?, &scripts)?;
    }
    Ok(())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// Whoever chooses flags or a linker, as packagers do, gets just what they ask for.
fn is_usual_toolchain() -> bool {
    ["HOST", "TARGET"].map(variable) == ["x86_64-unknown-linux-gnu"; 2]
        && ["", "-Csymbol-mangling-version=v0"].contains(&variable("CARGO_ENCODED_RUSTFLAGS").as_str())
        && variable("RUSTC_LINKER").is_empty()
}

/// A system may lack glibc's archives, and neither gold nor mold reads a script with sections.
fn link_if_it_works(arguments: &[String], scratch: &Path) -> io::Result<()> {
    fs::write(scratch.join("trial.rs"), "fn main() {}")?;
    let options = arguments.iter().map(|argument| format!("-Clink-arg={argument}"));
    let built =
        Command::new(variable("RUSTC")).arg("trial.rs").args(options).current_dir(scratch).output()?;
    if built.status.success() && Command::new(scratch.join("trial")).status().is_ok_and(|ran| ran.success()) {
        arguments.iter().for_each(|argument| println!("cargo::rustc-link-arg-bins={argument}"));
    }
    Ok(())
}

/// Cargo cannot turn `crt-static` on for one program, and rustc asks for the shared libraries by
/// name. So each name gets a linker script that leads to its archive.
fn static_link(scripts: &Path) -> io::Result<[String; 3]> {
    for name in ["c", "dl", "m", "pthread", "rt", "util"] {
        fs::write(scripts.join(format!("lib{name}.so")), format!("GROUP(-l:lib{name}.a -lgcc_eh -lgcc)"))?;
    }
    fs::write(scripts.join("libgcc_s.so"), "INPUT(-lgcc_eh)")?;
    Ok([format!("-L{}", scripts.display()), "-static".into(), "-no-pie".into()])
}

/// Spread over the whole program, they would cost each hook a page fault for every 64 KiB of it.
fn hook_functions_first(scripts: &Path) -> io::Result<[String; 1]> {
    let section = |name| format!("*(.text.{name} .text.unlikely.{name})\n");
    let sections: String = fs::read_to_string(HOOK_FUNCTIONS)?.lines().map(section).collect();
    let script = scripts.join("hook.ld");
    fs::write(&script, format!("SECTIONS {{ .text.hook : {{\n{sections}}} }} INSERT BEFORE .text;"))?;
    Ok([format!("-T{}", script.display())])
}
