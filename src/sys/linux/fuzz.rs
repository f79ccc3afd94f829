use std::fs;

use bstr::ByteSlice;

use super::counters::describe;
use crate::fuzz;

/// The kernel writes all of `stat` but the program's name, so this thread takes one name after another.
#[test]
fn no_name_of_a_program_changes_what_else_is_read_about_it() {
    let thread = fs::read_link("/proc/thread-self").unwrap();
    let id = thread.file_name().unwrap().to_str().unwrap().parse().unwrap();
    let facts = || describe(id).map(|found| (found.parent, found.group, found.started, found.has_ended));
    let expected = facts().unwrap();
    fuzz::run("/proc/PID/stat", 1_000, |mutator| {
        let valid = mutator.pick(&["vim", "tmux: server", "(sd-pam)", "a) Z 1 2 (b"]);
        fs::write("/proc/thread-self/comm", mutator.bytes(valid)).unwrap();
        let name = fs::read("/proc/thread-self/comm").unwrap();
        assert_eq!(describe(id).unwrap().program, name[..name.len() - 1].to_str_lossy());
        assert_eq!(facts(), Some(expected));
    });
}
