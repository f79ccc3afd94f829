//! Snapshots, rewinds and forks of one source tree, beside git and jj.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::contenders::{Ckpt, Contender, Git, Jj, Tool};
use crate::measure::{CKPT, Desk, disk_megabytes, duration, find, median, peak_megabytes, settle, warm};

/// How many files a turn edits.
const EDITED: usize = 10;

/// Makes a tree of a shape that no download has.
pub fn generate(shape: &str, scratch: &Path) -> PathBuf {
    let (tree, mut random) = (scratch.join("generated"), fastrand::Rng::with_seed(1));
    let mut fill = |top: &str, folders: usize, files: usize| {
        for folder in 0..folders {
            let folder = tree.join(format!("{top}/part{}/module{folder}", folder / 100));
            fs::create_dir_all(&folder).unwrap();
            (0..files).for_each(|file| {
                fs::write(folder.join(format!("file{file}.js")), code(&mut random, 20)).unwrap()
            });
        }
    };
    match shape {
        "wide" => fill("data", 1, 100_000),
        "huge" => fill("src", 40_000, 20),
        _ => {
            fill("src", 100, 10);
            fill("node_modules", 10_000, 10);
            fs::write(tree.join(".gitignore"), "node_modules/\n").unwrap();
        }
    }
    tree
}

/// Lines that compress about as source code does.
pub fn code(random: &mut fastrand::Rng, lines: usize) -> String {
    let words = [
        "value", "index", "result", "config", "request", "parse", "render", "update", "items", "error",
        "handler", "state",
    ];
    let mut word = || format!("{}{}", words[random.usize(..words.len())], random.u8(..40));
    (0..lines).map(|_| format!("    const {} = {}.{}({});\n", word(), word(), word(), word())).collect()
}

pub fn compare(tree: &Path, scratch: &Path) {
    let desk = |name| Desk::new(&scratch.join(name), Some(tree));
    let git = Git { desk: desk("git"), monitor: true };
    let plain_git = Git { desk: desk("plain-git"), monitor: false };
    let ckpts = [("hook", true, true), ("record", true, false), ("scan", false, true)]
        .map(|(name, watcher, hook)| Ckpt { desk: desk(name), watcher, hook });
    let jj = find("jj").map(|_| Jj(desk("jj")));
    let all: Vec<&dyn Contender> = [&git as &dyn Contender, &plain_git, &ckpts[0], &ckpts[1], &ckpts[2]]
        .into_iter()
        .chain(jj.iter().map(|jj| jj as &dyn Contender))
        .collect();
    let is_large = disk_megabytes(&git.desk.dir) > 300.0;
    let (few, many) =
        if is_large { (if disk_megabytes(&git.desk.dir) > 2000.0 { 1 } else { 3 }, 11) } else { (5, 31) };

    println!(
        "| | {} |\n|---|{}",
        all.iter().map(|each| each.name()).collect::<Vec<_>>().join(" | "),
        "---|".repeat(all.len())
    );
    let not_variants = |each: &dyn Contender| !each.is_variant();
    row_of("First snapshot", &all, not_variants, few, |each, _| {
        let _ = fs::remove_dir_all(each.history());
        settle();
        warm(&each.desk().dir);
        each.first_snapshot()
    });
    for variant in all.iter().filter(|each| each.is_variant()) {
        variant.first_snapshot();
    }
    println!(
        "| MB on disk | {} |",
        all.iter()
            .map(|each| format!("{:.1}", disk_megabytes(&each.history())))
            .collect::<Vec<_>>()
            .join(" | ")
    );
    all.iter().for_each(|each| each.warm_up());
    let listed = git.git("ls-files -z", "");
    // An edit must not change the rules, and ckpt takes no editor's backup.
    let files: Vec<&str> = listed
        .split_terminator('\0')
        .filter(|file| {
            !file.contains("ignore") && !file.ends_with('~') && !git.desk.dir.join(file).is_symlink()
        })
        .collect();
    // Each round edits other files, the same for every contender.
    let chosen = |round: usize| fastrand::Rng::with_seed(round as u64).choose_multiple(&files, EDITED);
    let append = |each: &dyn Contender, files: &[&&str], round: usize| {
        for file in files {
            let mut file = fs::File::options().append(true).open(each.desk().dir.join(file)).unwrap();
            writeln!(file, "edit {round}").unwrap();
        }
        std::thread::sleep(Duration::from_millis(20));
    };
    let edit = |each: &dyn Contender, round: usize| append(each, &chosen(round), round);
    settle();
    // The shortest job needs the most rounds.
    row("Prompt, nothing changed", &all, many * 5, |each, _| each.snapshot());
    row("End of a turn, nothing changed", &all, many, |each, _| each.turn_end());
    row("Prompt, 10 files changed", &all, many, |each, round| {
        edit(each, round);
        each.snapshot()
    });
    for (job, tool) in [("An edit tool's call", Tool::Edit), ("A shell command's call", Tool::Shell)] {
        row(job, &all, many, |each, round| {
            let file = chosen(round)[0];
            each.call(tool, file, &|| append(each, &[file], round))
        });
    }
    row("Rewind of 10 files", &all, many, |each, round| {
        let contents = || {
            chosen(many + round)
                .into_iter()
                .map(|file| fs::read(each.desk().dir.join(file)).unwrap())
                .collect::<Vec<_>>()
        };
        let before = contents();
        settle();
        let took = each.rewind(&|| edit(each, many + round));
        assert!(contents() == before, "{} did not restore the files", each.name());
        took
    });
    row_of("Fork into a new folder", &all, not_variants, few, |each, round| {
        let into = each.desk().home.with_file_name(format!("fork{round}"));
        settle();
        warm(&each.history());
        let took = each.fork(&into);
        // jj does not take quite the same files as git.
        let missing = files.iter().filter(|file| !into.join(file).exists()).count();
        assert!(
            missing <= if each.name() == "jj" { files.len() / 100 } else { 0 },
            "{} left {missing} files out",
            each.name()
        );
        took
    });
    let fresh = Desk { dir: git.desk.dir.clone(), home: scratch.join("fresh") };
    fresh.configure("capture.watcher = false");
    println!(
        "\n{} files. ckpt's first snapshot held at most {:.0} MB of memory.",
        files.len(),
        peak_megabytes(&mut fresh.command(&*CKPT, ["save"]))
    );
}

fn row(job: &str, all: &[&dyn Contender], rounds: usize, work: impl Fn(&dyn Contender, usize) -> f64) {
    row_of(job, all, |_| true, rounds, work);
}

/// Prints the median time of each contender that takes part, and the median of git's time over it in
/// the same round. The two gits come first. One that has a watcher is compared with the faster.
fn row_of(
    job: &str,
    all: &[&dyn Contender],
    takes_part: impl Fn(&dyn Contender) -> bool,
    rounds: usize,
    work: impl Fn(&dyn Contender, usize) -> f64,
) {
    let mut times = vec![Vec::new(); all.len()];
    for round in 0..rounds {
        for index in (0..all.len()).map(|turn| (turn + round) % all.len()) {
            if takes_part(all[index]) {
                times[index].push(work(all[index], round));
            }
        }
    }
    let usual = |times: &[f64]| median(times.iter().copied());
    let [git, plain_git, ..] = &times[..] else { panic!("git is missing") };
    let mut cells = Vec::new();
    for (index, own) in times.iter().enumerate() {
        if own.is_empty() {
            cells.push(String::new());
        } else if index < 2 {
            cells.push(duration(usual(own)));
        } else {
            let is_plain_the_peer =
                !plain_git.is_empty() && (!all[index].is_watched() || usual(plain_git) < usual(git));
            let peer = if is_plain_the_peer { plain_git } else { git };
            let ratio = median(peer.iter().zip(own).map(|(peer, own)| peer / own));
            cells.push(format!("{} ({ratio:.*}x)", duration(usual(own)), if ratio < 2.0 { 2 } else { 1 }));
        }
    }
    println!("| {job} | {} |", cells.join(" | "));
}
