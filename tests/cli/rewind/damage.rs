//! A store whose rows are damaged gives a refusal, and never a wrong tree.

use std::fs;

use crate::crashes::assert_old_or_new;
use crate::support::Project;

/// The offsets in the database's file of the cells of a table that has one page.
fn cells_of(project: &Project, table: &str) -> std::ops::Range<usize> {
    let page: usize = project.column(&format!("SELECT rootpage FROM sqlite_schema WHERE name = '{table}'"))
        [0]
    .parse()
    .unwrap();
    let file = fs::read(project.store().join("ckpt.db")).unwrap();
    let start = (page - 1) * 4096;
    assert_eq!(file[start], 0x0a, "{table} has outgrown one leaf");
    start + usize::from(u16::from_be_bytes([file[start + 5], file[start + 6]]))..start + 4096
}

#[test]
fn a_flipped_bit_never_gives_a_wrong_tree() {
    let flips = std::env::var("CKPT_TEST_FLIPS").map_or(30, |count| count.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(1);
    for command in ["rewind 1 --yes", "rewind 1 --exact --yes", "undo --yes"] {
        let project = Project::new();
        project.sh("mkdir d; seq 9 | tee a b > d/c");
        project.turn("s", "one", "sed -i s/1/one/ a; rm -r d; echo new > n; chmod 600 b");
        project.sh("sed -i s/9/mine/ a; echo mine > m");
        project.turn("s", "two", "echo two > n; echo two > b");
        if command.starts_with("undo") {
            project.ckpt("rewind 1 --yes").ok();
        }
        project.db().execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
        let cells: Vec<usize> = cells_of(&project, "changes").chain(cells_of(&project, "versions")).collect();
        let database = project.store().join("ckpt.db");
        let whole = fs::read(&database).unwrap();
        let before = project.tree();
        project.sh("cp -a . ../before");
        project.ckpt(command).ok();
        let right = project.tree();

        let mut refusals = 0;
        for _ in 0..flips {
            project.sh("find . -mindepth 1 -delete; cp -a ../before/. .; rm -f ~/.local/share/ckpt/ckpt.db*");
            let mut flipped = whole.clone();
            let (at, bit) = (cells[random.usize(..cells.len())], random.u8(..8));
            flipped[at] ^= 1 << bit;
            fs::write(&database, flipped).unwrap();
            let output = project.ckpt(command);
            if output.code == Some(0) {
                assert!(
                    project.tree() == right,
                    "{command}, bit {bit} at {at}: {}{}",
                    output.stdout,
                    output.stderr
                );
            } else {
                assert_eq!(output.code, Some(1), "{command}, bit {bit} at {at}: {}", output.stderr);
                if output.stderr.contains("part way") {
                    assert_old_or_new(&project.tree(), &before, &right);
                } else {
                    assert!(project.tree() == before, "{command}, bit {bit} at {at}: {}", output.stderr);
                }
                refusals += 1;
            }
        }
        assert!(refusals > 0, "no flip hit a row that {command} relies on");
    }
}
