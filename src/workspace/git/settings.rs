//! Reads git's settings files in the order that git does, with the files that they include.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use gix_config::file::{Metadata, includes, init};
use gix_config::path::interpolate;
use gix_config::{File, Source};
use gix_ref::FullName;

use super::Dirs;

/// Reads the settings of the system, of the user, and of the repository with these folders.
pub(super) fn read(dirs: Option<&Dirs>) -> File {
    let mut settings = File::default();
    // gix's own shortcut would start git to find one more settings file.
    for source in [Source::System, Source::Git, Source::User] {
        if let Some(path) = source.storage_location(&mut |name| std::env::var_os(name)) {
            append(&mut settings, source, path);
        }
    }
    if let Some(Dirs { own, common }) = dirs {
        append(&mut settings, Source::Local, common.join("config"));
        if is_set(&settings, "extensions.worktreeConfig") {
            append(&mut settings, Source::Worktree, own.join("config.worktree"));
        }
    }
    settings
}

fn append(settings: &mut File, source: Source, path: PathBuf) {
    if !path.is_file() {
        return;
    }
    let options = options(includes::Options::no_follow());
    if let Ok(Some(file)) = File::from_paths_metadata([Metadata::from(source).at(path)], options) {
        let _ = settings.append(file);
    }
}

/// Whether they name other files to read.
pub fn have_includes(settings: &File) -> bool {
    ["include", "includeIf"].iter().any(|name| settings.sections_by_name(name).is_some())
}

/// Adds the included files. All others must have been read, since `hasconfig` asks about them.
pub fn add_includes(settings: &mut File, git_dir: Option<&Path>, branch: Option<&str>) {
    let home = std::env::home_dir();
    let branch = branch.and_then(|name| FullName::try_from(format!("refs/heads/{name}")).ok());
    let current_dir = std::env::current_dir().ok();
    let conditions = includes::conditional::Context {
        git_dir,
        current_dir: current_dir.as_deref(),
        branch_name: branch.as_ref().map(AsRef::as_ref),
        hostname: Some(&includes::conditional::hostname),
    };
    let follow = includes::Options::follow(homes(home.as_deref()), conditions);
    // What was read before a faulty file still counts.
    let _ =
        settings.resolve_includes(options(includes::Options { err_on_missing_config_path: false, ..follow }));
}

/// Whether a switch is on.
pub fn is_set(settings: &File, key: &str) -> bool {
    settings.boolean(key).ok().flatten().unwrap_or(false)
}

/// The user's ignore file, for the work tree whose top is `top`.
pub fn excludes_file(settings: &File, top: &Path) -> Option<PathBuf> {
    if let Some(path) = settings.path("core.excludesFile") {
        let home = std::env::home_dir();
        return Some(top.join(path.interpolate(homes(home.as_deref())).ok()?));
    }
    // GIT_CONFIG_GLOBAL moves the settings, but not the ignore file beside them.
    let mut variable = |name: &str| if name == "GIT_CONFIG_GLOBAL" { None } else { std::env::var_os(name) };
    Some(Source::Git.storage_location(&mut variable)?.with_file_name("ignore"))
}

fn options(includes: includes::Options) -> init::Options {
    init::Options { includes, lossy: true, ignore_io_errors: true }
}

/// What `~` and `~name` stand for.
fn homes(home_dir: Option<&Path>) -> interpolate::Context<'_> {
    fn home_for_user(name: &str) -> Option<PathBuf> {
        // gix calls getpwnam, which is not for several threads, and a scan has one for each core.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = ONE_AT_A_TIME.lock();
        interpolate::home_for_user(name)
    }
    interpolate::Context { home_dir, home_for_user: Some(home_for_user), git_install_dir: None }
}
