//! Times whole processes, with ckpt and its peers taking turns. It prints Markdown tables.
//!
//! `cargo bench` runs the usual suites, and `cargo bench -- NAME...` those named. jj takes part if
//! it is on the PATH. CKPT_BENCH_TREES names another folder than target/trees, and CKPT_BENCH_PROGRAM
//! another build of ckpt. TMPDIR must be on a real disk.

mod agents;
mod choosing;
mod commands;
mod contenders;
mod data;
mod databases;
mod features;
mod history;
mod hooks;
mod measure;
mod ownership;
mod storage;
mod timeline;
mod transcripts;
mod trees;

use std::path::PathBuf;

const USUAL: [&str; 8] =
    ["flask", "django", "linux", "transcripts", "hooks", "history", "storage", "checkpoints"];
const ON_REQUEST: [&str; 10] = [
    "features",
    "forget",
    "ignored",
    "wide",
    "huge",
    "ownership",
    "data",
    "databases",
    "timeline",
    "choosing",
];

fn main() {
    let mut suites: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    if suites.is_empty() {
        suites = USUAL.map(String::from).into();
    }
    let folder = std::env::var_os("CKPT_BENCH_TREES")
        .map_or(PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("target/trees"), PathBuf::from);
    let downloaded = |name: &str| {
        assert!(folder.join(name).is_dir(), "{name} is not in {}; run benches/fetch-trees", folder.display());
        folder.join(name)
    };
    std::sync::LazyLock::force(&measure::CKPT);
    for suite in &suites {
        println!("\n## {suite}\n");
        // Not under target/: the checkout around it would be the workspace.
        let scratch = tempfile::tempdir().unwrap();
        let scratch = scratch.path();
        match suite.as_str() {
            "flask" | "django" | "linux" => trees::compare(&downloaded(suite), scratch),
            "ignored" | "wide" | "huge" => trees::compare(&trees::generate(suite, scratch), scratch),
            "transcripts" => transcripts::run(scratch),
            "hooks" => hooks::run(scratch),
            "history" => commands::many_sessions(scratch),
            "checkpoints" => commands::many_checkpoints(scratch),
            "ownership" => ownership::run(scratch),
            "data" => data::run(scratch),
            "databases" => databases::run(scratch),
            "timeline" => timeline::run(scratch),
            "choosing" => choosing::run(&downloaded("django"), scratch),
            "features" => features::run(scratch),
            "forget" => storage::run_forget(scratch),
            "storage" => storage::run(&downloaded("django"), scratch),
            _ => panic!("there is no suite {suite}; choose from {USUAL:?} and {ON_REQUEST:?}"),
        }
    }
}
