//! Snapshots, rewinds and forks of one source tree, beside git and jj.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::contenders::{Ckpt, Contender, Git, Jj};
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
    let git = Git(desk("git"));
    let ckpts = [("hook", true, true), ("record", true, false), ("scan", false, true)]
        .map(|(name, watcher, hook)| Ckpt { desk: desk(name), watcher, hook });
    let jj = find("jj").map(|_| Jj(desk("jj")));
    let all: Vec<&dyn Contender> = [&git as &dyn Contender, &ckpts[0], &ckpts[1], &ckpts[2]]
        .into_iter()
        .chain(jj.iter().map(|jj| jj as &dyn Contender))
        .collect();
    let is_large = disk_megabytes(&git.0.dir) > 300.0;
    let (few, many) =
        if is_large { (if disk_megabytes(&git.0.dir) > 2000.0 { 1 } else { 3 }, 11) } else { (5, 31) };

    println!(
        "| | {} |\n|---|{}",
        all.iter().map(|each| each.name()).collect::<Vec<_>>().join(" | "),
        "---|".repeat(all.len())
    );
    row("First snapshot", &all, few, |each, _| {
        let _ = fs::remove_dir_all(each.history());
        settle();
        warm(&each.desk().dir);
        each.first_snapshot()
    });
    println!(
        "| MB on disk | {} |",
        all.iter()
            .map(|each| format!("{:.1}", disk_megabytes(&each.history())))
            .collect::<Vec<_>>()
            .join(" | ")
    );
    all.iter().for_each(|each| each.warm_up());
    let listed = git.git("ls-files -z", "");
    let files: Vec<&str> = listed
        .split_terminator('\0')
        .filter(|file| !file.contains("ignore") && !git.0.dir.join(file).is_symlink())
        .collect();
    // Each round edits other files, the same for every contender.
    let chosen = |round: usize| fastrand::Rng::with_seed(round as u64).choose_multiple(&files, EDITED);
    let edit = |each: &dyn Contender, round: usize| {
        for file in chosen(round) {
            writeln!(
                fs::File::options().append(true).open(each.desk().dir.join(file)).unwrap(),
                "edit {round}"
            )
            .unwrap();
        }
        std::thread::sleep(Duration::from_millis(20));
    };
    settle();
    // The shortest job needs the most rounds.
    row("Prompt, nothing changed", &all, many * 5, |each, _| each.snapshot());
    row("End of a turn, nothing changed", &all, many, |each, _| each.turn_end());
    row("Prompt, 10 files changed", &all, many, |each, round| {
        edit(each, round);
        each.snapshot()
    });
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
    row("Fork into a new folder", &all, few, |each, round| {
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
    let fresh = Desk { dir: git.0.dir.clone(), home: scratch.join("fresh") };
    fresh.configure("capture.watcher = false");
    println!(
        "\n{} files. ckpt's first snapshot held at most {:.0} MB of memory.",
        files.len(),
        peak_megabytes(&mut fresh.command(&*CKPT, ["save"]))
    );
}

/// Prints each contender's median time, and the median of git's time over it in the same round.
fn row(job: &str, all: &[&dyn Contender], rounds: usize, work: impl Fn(&dyn Contender, usize) -> f64) {
    let mut times = vec![vec![0.0; all.len()]; rounds];
    for (round, times) in times.iter_mut().enumerate() {
        (0..all.len())
            .map(|turn| (turn + round) % all.len())
            .for_each(|index| times[index] = work(all[index], round));
    }
    let cell = |index: usize| {
        let ratio = if index == 0 {
            String::new()
        } else {
            let ratio = median(times.iter().map(|round| round[0] / round[index]));
            format!(" ({ratio:.*}x)", if ratio < 2.0 { 2 } else { 1 })
        };
        duration(median(times.iter().map(|round| round[index]))) + &ratio
    };
    println!("| {job} | {} |", (0..all.len()).map(cell).collect::<Vec<_>>().join(" | "));
}
