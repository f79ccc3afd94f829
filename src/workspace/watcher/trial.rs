//! Tries out, on the machine at hand, all that matching changes with readings by file times relies on.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use crate::model::{Readings, Time};
use crate::sys::counters::Process;
use crate::sys::{self, Metadata};

/// Whether it all works for the files in `root`. It writes only to `scratch`, which must be on the same volume.
pub fn passes(root: &Path, scratch: &Path) -> bool {
    let own_id = std::process::id();
    let Some((own, _)) = Process::open(own_id) else { return false };
    let write_shows = || write_shows(&own, root, scratch) == Some(true);
    let first_shows = write_shows();
    // A clock with long steps may have been right by chance, but is not so again this much later.
    std::thread::sleep(Duration::from_millis(Readings::SLACK as u64 + 5));
    first_shows && write_shows() && child_shows(&own) == Some(true) && Process::all_ids().contains(&own_id)
}

/// Whether a write moves the counters, and gives the file the right time.
fn write_shows(own: &Process, root: &Path, scratch: &Path) -> Option<bool> {
    let mut file = tempfile::tempfile_in(scratch).ok()?;
    let before = own.counters()?;
    let began = Time::now().to_millis();
    file.write_all(b"x").ok()?;
    let written = Metadata::of(&file).ok()?;
    let is_timely =
        (began - Readings::SLACK..=Time::now().to_millis()).contains(&written.changed_at().to_millis());
    let is_counted = own.counters()?.to_disk > before.to_disk;
    Some(is_timely && is_counted && written.id.device == Metadata::at(root).ok()?.id.device)
}

/// Whether it shows that a process has run, and has waited for a child.
fn child_shows(own: &Process) -> Option<bool> {
    let (counters, about) = (own.counters()?, own.describe()?);
    sys::shell_command("exit").status().ok()?;
    Some(own.counters()?.written > counters.written && own.describe()?.children_mark != about.children_mark)
}
