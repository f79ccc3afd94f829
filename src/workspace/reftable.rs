//! Looks one ref up in a git repository that keeps its refs as reftables, which gix cannot read.
//!
//! The format is at <https://git-scm.com/docs/reftable>. Names are sorted, and HEAD and the
//! branches come before remotes and tags, so a lookup reads only a table's first blocks.

use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::Path;

use bstr::ByteSlice;
use gix_hash::{Kind, ObjectId};
use gix_ref::Target;

/// Returns what `name` points at in the repository folder `dir`.
pub fn find(dir: &Path, name: &str, hash: Kind) -> Option<Target> {
    let (dir, is_file) = (dir.join("reftable"), |path: &std::path::PathBuf| path.is_file());
    let tables = fs::read_to_string(Some(dir.join("tables.list")).filter(is_file)?).ok()?;
    for table in tables.lines().rev() {
        // git may have merged it into another just now. An older table would give an older answer.
        let file = File::open(Some(dir.join(table)).filter(is_file)?).ok()?;
        if let Some(newest) = find_in_table(BufReader::new(file), name.as_bytes(), hash) {
            return newest;
        }
    }
    None
}

/// `Some(None)` if the table says that the ref was deleted.
fn find_in_table(mut table: impl Read, wanted: &[u8], hash: Kind) -> Option<Option<Target>> {
    let mut next = |count: usize| {
        let mut bytes = vec![0; count];
        table.read_exact(&mut bytes).ok().map(|()| bytes)
    };
    let number = |bytes: &[u8]| bytes.iter().fold(0, |number, byte| number << 8 | usize::from(*byte));
    // The first block's length counts the file's header, to which version 2 adds the hash's name.
    let mut header_bytes = if next(24)?[4] == 2 { 24 + next(4)?.len() } else { 24 };
    while std::iter::from_fn(|| next(1)).find(|byte| *byte != [0])? == b"r" {
        let length = number(&next(3)?).checked_sub(4 + std::mem::take(&mut header_bytes))?;
        let block = next(length)?;
        let (block, restarts) = block.split_last_chunk::<2>()?;
        let (mut records, mut name) = (&block[..block.len().checked_sub(3 * number(restarts))?], Vec::new());
        while !records.is_empty() {
            let target = take_record(&mut records, &mut name, hash)?;
            if name[..] >= *wanted {
                return (name == wanted).then_some(target);
            }
        }
    }
    None
}

/// Turns `name` into the next record's, and returns its target if it has one.
fn take_record(rest: &mut &[u8], name: &mut Vec<u8>, hash: Kind) -> Option<Option<Target>> {
    name.truncate(take_number(rest)?);
    let length_and_kind = take_number(rest)?;
    name.extend(rest.split_off(..length_and_kind >> 3)?);
    let _update_index = take_number(rest)?;
    Some(match length_and_kind & 7 {
        0 => None,
        // A tag's second id is that of its commit.
        ids @ (1 | 2) => {
            let id = &rest.split_off(..ids * hash.len_in_bytes())?[..hash.len_in_bytes()];
            Some(Target::Object(ObjectId::try_from(id).ok()?))
        }
        _ => {
            let length = take_number(rest)?;
            rest.split_off(..length)?.as_bstr().try_into().ok().map(Target::Symbolic)
        }
    })
}

/// Seven bits a byte, highest first, and each further byte adds one to those before it.
fn take_number(rest: &mut &[u8]) -> Option<usize> {
    let mut number = 0usize;
    loop {
        let byte = rest.split_off_first()?;
        number |= usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(number);
        }
        number = number.checked_add(1)?.checked_mul(128)?;
    }
}
