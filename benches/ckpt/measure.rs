//! Runs and times processes, each with an emptied environment and a throw-away home.

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// A copy, as `cargo install` makes one.
pub static CKPT: LazyLock<PathBuf> = LazyLock::new(|| {
    let installed = Path::new(env!("CARGO_TARGET_TMPDIR")).join("ckpt");
    // An earlier run's watcher may still be running the old one.
    let _ = fs::remove_file(&installed);
    let built = std::env::var_os("CKPT_BENCH_PROGRAM").unwrap_or_else(|| env!("CARGO_BIN_EXE_ckpt").into());
    fs::copy(built, &installed).unwrap();
    installed
});

/// A working folder with a home of its own.
pub struct Desk {
    pub dir: PathBuf,
    pub home: PathBuf,
}

impl Desk {
    /// Makes both below `root`. The working folder is a copy of `tree`, if there is one.
    pub fn new(root: &Path, tree: Option<&Path>) -> Self {
        let desk = Self { dir: root.join("work"), home: root.join("home") };
        [&desk.dir, &desk.home].into_iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
        if let Some(tree) = tree {
            run(desk.command("cp", ["-a"]).arg(tree.join(".")).arg("."), "");
        }
        desk
    }

    pub fn command(
        &self,
        program: impl AsRef<OsStr>,
        args: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Command {
        // Looking a program up is not part of its time.
        let mut command = Command::new(find(program.as_ref()).unwrap_or_else(|| program.as_ref().into()));
        command
            .args(args)
            .current_dir(&self.dir)
            .env_clear()
            .env("HOME", &self.home)
            .env("PATH", "/usr/bin:/bin");
        command
    }

    /// Runs a ckpt command, whose words hold no spaces.
    pub fn ckpt(&self, line: &str, input: impl AsRef<[u8]>) -> String {
        run(&mut self.command(&*CKPT, line.split(' ')), input)
    }

    pub fn store(&self) -> PathBuf {
        self.home.join(".local/share/ckpt")
    }

    pub fn configure(&self, toml: &str) {
        fs::create_dir_all(self.home.join(".config/ckpt")).unwrap();
        fs::write(self.home.join(".config/ckpt/config.toml"), toml).unwrap();
    }
}

/// Returns where a program is on the PATH.
pub fn find(program: impl AsRef<Path>) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(&program))
        .find(|path| path.is_file())
}

/// Runs a command that must succeed, and returns its output.
pub fn run(command: &mut Command, input: impl AsRef<[u8]>) -> String {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref());
    let output = std::thread::scope(|scope| {
        // Only an input that the pipe cannot hold needs a thread.
        let mut feed = move || _ = stdin.write_all(input);
        if input.len() < 16 << 10 {
            (feed(), drop(feed)).0
        } else {
            drop(scope.spawn(feed))
        }
        child.wait_with_output().unwrap()
    });
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy_owned(output.stdout)
}

/// Returns the milliseconds that `work` takes.
pub fn time<T>(work: impl FnOnce() -> T) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64() * 1000.0
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Such as "4.2 ms" or "3.1 s".
pub fn duration(ms: f64) -> String {
    match ms {
        ..20.0 => format!("{ms:.1} ms"),
        ..1000.0 => format!("{ms:.0} ms"),
        _ => format!("{:.1} s", ms / 1000.0),
    }
}

/// Runs a command with no input, and returns the most memory that it held, in MB. Linux only.
pub fn peak_megabytes(command: &mut Command) -> f64 {
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let mut peak = 0.0;
    while child.try_wait().unwrap().is_none() {
        peak = high_water_mark(child.id()).unwrap_or(peak);
        std::thread::sleep(Duration::from_millis(1));
    }
    assert!(child.wait().unwrap().success(), "{command:?}");
    peak
}

fn high_water_mark(pid: u32) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    Some(status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<f64>().ok()? * 1024.0 / 1e6)
}

/// The space that everything below `path` takes on disk, in MB.
pub fn disk_megabytes(path: &Path) -> f64 {
    let own = path.symlink_metadata().map_or(0.0, |about| about.blocks() as f64 * 512.0 / 1e6);
    own + fs::read_dir(path)
        .into_iter()
        .flatten()
        .map(|entry| disk_megabytes(&entry.unwrap().path()))
        .sum::<f64>()
}

/// Lets earlier writes reach the disk, so that the next contender does not pay for them.
pub fn settle() {
    rustix::fs::sync();
}

/// Reads everything below `path` into the page cache, which a virtual machine may have emptied.
pub fn warm(path: &Path) {
    match fs::read_dir(path).ok().filter(|_| !path.is_symlink()) {
        Some(entries) => entries.for_each(|entry| warm(&entry.unwrap().path())),
        None => drop(path.is_file().then(|| fs::read(path))),
    }
}
