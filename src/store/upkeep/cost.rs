//! Tests that work done a few rows at a time grows no faster than the table, whatever plans SQLite makes.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::removal;
use super::rewrite::Rewrite;
use crate::store::{Statements, Store};
use crate::sys;

/// Runs `work` on a workspace with this many rows in each large table. Returns SQLite's instructions, in hundreds.
fn cost(rows: u32, work: fn(&Store)) -> u64 {
    let folder = tempfile::tempdir().unwrap();
    let mut store = Store::open(folder.path(), sys::open_private).unwrap();
    let fill = format!(
        "INSERT INTO workspaces (id, path, retired) VALUES (1, '/work', 1);
         WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {rows})
         INSERT INTO snapshots (workspace_id, id, complete, moved_head, created_at)
         SELECT 1, n, 1, 0, '2000-01-01T00:00:00.000Z' FROM numbers;
         INSERT INTO versions (workspace_id, path, from_snapshot, mode) SELECT 1, id, id, 0x41ed FROM snapshots;
         INSERT INTO changes (workspace_id, snapshot_id, path, new_mode, source, shared)
         SELECT 1, id, id, 0x41ed, 'user', 0 FROM snapshots;
         INSERT INTO listings SELECT 1, id, x'', 0, x'' FROM snapshots"
    );
    store.db.execute_batch(&fill).unwrap();

    let hundreds = Arc::new(AtomicU64::new(0));
    let counter = Arc::clone(&hundreds);
    let count = move || {
        counter.fetch_add(1, Ordering::Relaxed);
        false
    };
    store.db.progress_handler(100, Some(count)).unwrap();
    work(&store);
    hundreds.load(Ordering::Relaxed)
}

fn assert_grows_with_the_rows(work: fn(&Store)) {
    let (usual, tenfold) = (cost(2_000, work), cost(20_000, work));
    assert!(usual > 0 && tenfold < 11 * usual, "ten times the rows cost {tenfold} instead of {usual}");
}

#[test]
fn rewriting_the_store_grows_with_its_rows() {
    assert_grows_with_the_rows(|store| {
        let mut rewrite = store.write(Rewrite::of_all_tables).unwrap();
        while store.write(|tx| rewrite.advance(tx)).unwrap() {}
    });
}

#[test]
fn removing_a_workspace_grows_with_its_rows() {
    assert_grows_with_the_rows(|store| {
        let workspace = store.db.value("SELECT id FROM workspaces", []).unwrap();
        while store.write(|tx| removal::dismantle(tx, workspace)).unwrap() {}
        assert_eq!(store.db.value::<u32>("SELECT count(*) FROM workspaces", []).unwrap(), 0);
    });
}
