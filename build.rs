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
    if has_static_glibc() {
        link_statically(&scripts)?;
    }
    if variable("PROFILE") == "release" { gather_hook_functions(&scripts) } else { Ok(()) }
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

/// Some distributions ship it in a package of its own.
fn has_static_glibc() -> bool {
    Command::new("cc")
        .arg("-print-file-name=libc.a")
        .output()
        .is_ok_and(|found| found.stdout.starts_with(b"/"))
}

/// Cargo cannot turn `crt-static` on for one program, and rustc asks for the shared libraries by
/// name. So each name gets a linker script that leads to its archive.
fn link_statically(scripts: &Path) -> io::Result<()> {
    for name in ["c", "dl", "m", "pthread", "rt", "util"] {
        fs::write(scripts.join(format!("lib{name}.so")), format!("GROUP(-l:lib{name}.a -lgcc_eh -lgcc)"))?;
    }
    fs::write(scripts.join("libgcc_s.so"), "INPUT(-lgcc_eh)")?;
    link_with(&[&format!("-L{}", scripts.display()), "-static", "-no-pie"]);
    Ok(())
}

/// Spread over the whole program, they would cost each hook a page fault for every 64 KiB of it.
fn gather_hook_functions(scripts: &Path) -> io::Result<()> {
    let section = |name| format!("*(.text.{name} .text.unlikely.{name})\n");
    let sections: String = fs::read_to_string(HOOK_FUNCTIONS)?.lines().map(section).collect();
    let script = scripts.join("hook.ld");
    fs::write(&script, format!("SECTIONS {{ .text.hook : {{\n{sections}}} }} INSERT BEFORE .text;"))?;
    link_with(&[&format!("-T{}", script.display())]);
    Ok(())
}

fn link_with(arguments: &[&str]) {
    arguments.iter().for_each(|argument| println!("cargo::rustc-link-arg-bins={argument}"));
}
