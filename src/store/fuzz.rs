use rusqlite::params;

use super::content::{self, Packed, Unpacked};
use super::{Statements, Store, Tx, reader};
use crate::error::Result;
use crate::model::{BlobId, Hashed};
use crate::{fuzz, sys};

/// Each takes a row's id, and a number.
const DAMAGE: [&str; 9] = [
    "UPDATE frames SET size = ?2 WHERE id = ?1",
    "UPDATE frames SET base_blob = ?2 WHERE id = ?1",
    "UPDATE blobs SET size = ?2 WHERE id = ?1",
    "UPDATE blobs SET start = ?2 WHERE id = ?1 AND start IS NOT NULL",
    "UPDATE blobs SET frame_id = ?2, start = 0 WHERE id = ?1",
    "UPDATE blobs SET frame_id = NULL, start = NULL WHERE id IN (?1, ?2)",
    "UPDATE chunks SET chunk_id = ?2 WHERE chunk_id = ?1",
    "INSERT INTO chunks SELECT ?1, coalesce(max(seq), 0) + 1, ?2 FROM chunks",
    "DELETE FROM chunks WHERE chunk_id IN (?1, ?2)",
];

/// Stores a frame of two blobs, a chain of deltas on each, and a blob of chunks.
fn fill(tx: &Tx) -> Result<Vec<(BlobId, Vec<u8>)>> {
    let mut stored = Vec::new();
    let mut former = Vec::new();
    for version in 0..3 {
        let piece = |word: &str| Hashed::new(format!("{}{version}", word.repeat(300)).into());
        let pieces = [piece("first "), piece("second ")];
        let packed: Packed = Unpacked::replacing(tx, &pieces, &former)?.pack()?;
        former = packed.insert(tx)?;
        stored.extend(former.iter().copied().zip(pieces.map(|piece| piece.bytes)));
    }
    let (chunks, parts): (Vec<_>, Vec<_>) = stored.iter().cloned().unzip();
    let whole = parts.concat();
    stored.push((content::put_chunked(tx, &blake3::hash(&whole), whole.len() as u64, &chunks)?, whole));
    Ok(stored)
}

#[test]
fn damaged_content_is_refused_and_never_read_as_other_bytes() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path(), sys::open_private).unwrap();
    let db = &store.db;
    let (blobs, contents): (Vec<_>, Vec<_>) = store.write(fill).unwrap().into_iter().unzip();
    assert_eq!(reader::get_all(db, &blobs).unwrap(), contents);
    assert_eq!(db.value::<u32>("SELECT count(base_blob) FROM frames", []).unwrap(), 4);
    db.execute_batch("PRAGMA foreign_keys = OFF").unwrap();
    fuzz::run("frames, deltas and chunk lists", 300, |mutator| {
        let _undone = db.unchecked_transaction().unwrap();
        for _ in 0..mutator.random.usize(1..5) {
            if mutator.random.u8(..3) == 0 {
                let frame = mutator.random.i64(1..=5);
                let data: Vec<u8> = db.value("SELECT data FROM frames WHERE id = ?", [frame]).unwrap();
                db.execute(
                    "UPDATE frames SET data = ? WHERE id = ?",
                    params![mutator.binary(&data, 12), frame],
                )
                .unwrap();
            } else {
                let [id, other] = [(); 2].map(|()| mutator.random.i64(1..=7));
                let number = *mutator.pick(&[other, other, other, 0, -1, 1_800, 1 << 32, i64::MAX]);
                let sql = *mutator.pick(&DAMAGE);
                db.execute(sql, [id, number]).unwrap();
            }
        }
        reader::each(db, &blobs, |(), index, bytes| {
            assert!(bytes.map_or(true, |bytes| bytes == contents[index]));
            Ok(())
        })
        .unwrap();
        for (blob, content) in blobs.iter().zip(&contents) {
            assert!(reader::get(db, *blob).map_or(true, |bytes| bytes == *content));
        }
    });
}
