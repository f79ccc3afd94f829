use std::fs;
use std::path::Path;

use crate::fuzz::{self, Mutator};
use crate::model::{GitHead, GitMove, Time};
use crate::workspace::git::Git;
use crate::workspace::reflog::MAX_ENTRIES;

fn commit(byte: u8) -> String {
    format!("{byte:02x}").repeat(20)
}

fn write(top: &Path, name: &str, content: impl AsRef<[u8]>) {
    let path = top.join(".git").join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

/// Asks all that ckpt asks of a repository in which `main` should have moved from commit 1 to 2.
fn read_everything(top: &Path) -> (Option<String>, Option<GitMove>) {
    let git = Git::at(top);
    let head = git.head();
    let refs = git.refs(Time::now()).map_or_default(|refs| refs.all);
    for id in refs.iter().map(|found| &found.commit).chain(&head.commit) {
        assert!(id.parse::<gix_hash::ObjectId>().is_ok(), "{id}");
        git.lacks(id);
    }
    for found in &refs {
        git.has_only_advanced(found, &commit(2));
    }
    assert!(git.head_log().unwrap_or_default().len() <= MAX_ENTRIES);
    git.branches_in_use_elsewhere();
    git.excludes();
    git.tracks(b"src");
    (head.commit, git.move_since(&GitHead { commit: Some(commit(1)), branch: Some("main".into()) }))
}

/// An index of a pack with the commits 1 and 3.
fn pack_index() -> Vec<u8> {
    let counts = (0..=255u8).flat_map(|first| (u32::from(first >= 1) + u32::from(first >= 3)).to_be_bytes());
    b"\xfftOc\0\0\0\x02".iter().copied().chain(counts).chain([1; 20]).chain([3; 20]).collect()
}

#[test]
fn no_ref_reflog_pack_index_or_setting_of_a_repository_is_fatal() {
    fuzz::in_empty_home(|| {
        let [none, one, two, three] = [0, 1, 2, 3].map(commit);
        let entry =
            |from, to, message| format!("{from} {to} A B <a@example.invalid> 1800000000 +0100\t{message}\n");
        let log = entry(&none, &one, "commit (initial): a") + &entry(&one, &two, "commit: b");
        let files: [(&str, Vec<u8>); 10] = [
            ("HEAD", "ref: refs/heads/main\n".into()),
            ("refs/heads/main", format!("{two}\n").into()),
            ("packed-refs", format!("# pack-refs with: peeled sorted \n{one} refs/heads/old\n{three} refs/tags/v1\n^{one}\n").into()),
            ("logs/HEAD", log.clone().into()),
            ("logs/refs/heads/main", log.into()),
            ("logs/refs/stash", entry(&none, &three, "WIP on main").into()),
            ("objects/pack/a.idx", pack_index()),
            ("worktrees/other/HEAD", "ref: refs/heads/old\n".into()),
            ("commondir", ".\n".into()),
            ("config", "[core]\n\tignoreCase = true\n\texcludesFile = ~/ignore\n[includeIf \"onbranch:m*\"]\n\tpath = more\n".into()),
        ];
        let top = tempfile::tempdir().unwrap();
        let top = top.path();
        files.iter().for_each(|(name, content)| write(top, name, content));
        assert_eq!(read_everything(top), (Some(two.clone()), Some(GitMove::Own)));
        assert_eq!([&one, &two, &three].map(|id| Git::at(top).lacks(id)), [false, true, false]);
        fuzz::run("git's refs, reflogs, pack indexes and settings", 300, |mutator| {
            let (name, valid) = mutator.pick(&files);
            write(
                top,
                name,
                if name.ends_with(".idx") { mutator.binary(valid, 8) } else { mutator.bytes(valid) },
            );
            read_everything(top);
            write(top, name, valid);
        });
    });
}

/// A table with HEAD, `main` and one entry of HEAD's log. Its records pass through `change` first.
fn reftable(mut change: impl FnMut(Vec<u8>) -> Vec<u8>) -> Vec<u8> {
    let length = |bytes: usize| (bytes as u32).to_be_bytes()[1..].to_vec();
    // No offsets follow the records, which their count of 0 says.
    let refs = [&b"\0\x23HEAD\0\x0frefs/heads/main\0\x79refs/heads/main\0"[..], &[2; 20], &[0, 0]].concat();
    let log =
        [&b"\0\x69HEAD\0"[..], &[0xff; 8], &[1; 20], &[2; 20], b"\x01A\x01a\x09\0\0\x09commit: b", &[0, 0]]
            .concat();
    let (refs, log) = (change(refs), change(log));
    let mut table = [&b"REFT\x01"[..], &[0; 19], b"r", &length(28 + refs.len()), &refs].concat();
    let log_position = table.len() as u64;
    table.extend(
        [&b"g"[..], &length(4 + log.len()), &miniz_oxide::deflate::compress_to_vec_zlib(&log, 1)].concat(),
    );
    table.extend([&b"REFT"[..], &log_position.to_be_bytes(), &[0; 12]].concat());
    table
}

#[test]
fn no_reftable_is_fatal() {
    fuzz::in_empty_home(|| {
        let top = tempfile::tempdir().unwrap();
        let top = top.path();
        write(top, "HEAD", "ref: refs/heads/.invalid\n");
        write(top, "reftable/tables.list", "old.ref\nnew.ref\n");
        for name in ["reftable/old.ref", "reftable/new.ref"] {
            write(top, name, reftable(|records| records));
        }
        assert_eq!(read_everything(top), (Some(commit(2)), Some(GitMove::Own)));
        fuzz::run("reftables", 300, |mutator: &mut Mutator| {
            let table = if mutator.random.bool() {
                reftable(|records| mutator.binary(&records, 8))
            } else {
                mutator.binary(&reftable(|records| records), 28)
            };
            write(top, "reftable/new.ref", table);
            read_everything(top);
        });
    });
}
