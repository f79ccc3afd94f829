//! The watcher's main loop on a system without file events. It gives no hints, and only reads counters.

use std::path::Path;
use std::time::{Duration, Instant};

use super::logbook::Logbook;
use super::server::{IDLE, SCAN_TIME, become_the_watcher, inode_at, time_until};
use super::{Address, Answer, Channel, FollowUp, Opening, VERSION, trial};
use crate::error::{OnPath, Result};
use crate::model::RelPath;
use crate::sys::socket::Listener;
use crate::sys::{counters, lock};

/// Nothing tells it when the workspace or the store goes, so it looks this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

/// Observes the commands in `root` until it is idle, or until `root` or `cookie` is gone.
pub fn observe(address: &Address, root: &Path, cookie: &Path) -> Result<()> {
    let Some(_lock) = become_the_watcher(address)? else { return Ok(()) };
    let inodes = || [root, cookie].map(inode_at);
    let first_inodes @ [Some(root_inode), _] = inodes() else { return Ok(()) };
    // If the trial fails it stays even so, or each command would start another.
    let mut logbook = trial::passes(root, &address.folder).then(|| Logbook::new(root));
    let listener =
        Listener::bind(&address.folder, &address.socket_name()).cannot("listen in", &address.folder)?;

    let mut last_scan = Instant::now();
    while inodes() == first_inodes {
        if let Some(logbook) = &mut logbook
            && lock::has_passed(logbook.next_reading())
        {
            logbook.read();
        }
        let sleep = match logbook.as_ref().and_then(Logbook::next_reading) {
            Some(due) => time_until(due),
            None if last_scan.elapsed() < IDLE => LONGEST_SLEEP,
            None => break,
        };
        let Some(connection) = listener.accept_within(sleep)? else { continue };
        let Some(mut channel) = Channel::new(connection, SCAN_TIME) else { continue };
        match channel.receive() {
            Some(Opening::Scan(question)) if question.version != VERSION || question.root != root_inode => {
                break;
            }
            Some(Opening::Scan(_)) => {
                serve_scan(channel, logbook.as_mut(), root);
                last_scan = Instant::now();
            }
            Some(Opening::Claims(claimants)) => {
                if let Some(logbook) = &mut logbook {
                    logbook.follow(claimants);
                }
                channel.send(&());
            }
            None => {}
        }
    }
    Ok(())
}

fn serve_scan(mut channel: Channel, mut logbook: Option<&mut Logbook>, root: &Path) {
    if let Some(logbook) = &mut logbook {
        logbook.begin_scan();
    }
    channel.send(&Answer { gives_hints: false, dirty: None });
    let confirmation = loop {
        match channel.receive() {
            Some(FollowUp::WhoWrote) => channel.send(&logbook.as_deref_mut().and_then(Logbook::evidence)),
            Some(FollowUp::Confirm(confirmation)) => break confirmation,
            None => return,
        };
    };
    let Some(logbook) = logbook else { return };
    if confirmation.full {
        logbook.note_snapshot();
    }
    start_writebacks(root, &confirmation.written);
}

/// Makes sure that the next write to each of these files moves its writer's counter.
fn start_writebacks(root: &Path, files: &[RelPath]) {
    let paths: Vec<_> = files.iter().map(|file| root.join(file)).collect();
    if !paths.is_empty() {
        std::thread::spawn(move || paths.iter().for_each(|path| counters::start_writeback(path)));
    }
}
