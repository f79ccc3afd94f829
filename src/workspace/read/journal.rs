//! Finds the pages that a database's rollback journal would put back, as SQLite does after a crash.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Seek, SeekFrom};

use super::overlay::{Overlay, is_page_size, number_at, read_unless_ended};
use crate::sys::{self, Metadata};

/// It is written before the database is first changed, and wiped by the commit.
const MAGIC: [u8; 8] = [0xd9, 0xd5, 0x05, 0xf9, 0x20, 0xa1, 0x63, 0xd7];

const HEADER_BYTES: usize = 28;

/// Returns `None` if no transaction has begun to change the database.
pub fn original_pages(journal: &File) -> io::Result<Option<Overlay>> {
    let mut reader = BufReader::with_capacity(64 << 10, journal);
    let mut header = [0; HEADER_BYTES];
    if !read_unless_ended(&mut reader, &mut header)? || !header.starts_with(&MAGIC) {
        return Ok(None);
    }
    let sector_bytes = number_at(&header, 20);
    let page_bytes = number_at(&header, 24);
    let is_sector_size = sector_bytes.is_power_of_two() && (32..=65_536).contains(&sector_bytes);
    if !is_sector_size || !is_page_size(page_bytes) {
        return Ok(None);
    }
    // Only that other file says whether the transaction has been committed.
    if names_another_file(journal) {
        return Err(io::ErrorKind::ResourceBusy.into());
    }

    let page_count = number_at(&header, 16);
    let mut overlay = Overlay { page_bytes: page_bytes.into(), page_count, offsets: BTreeMap::new() };
    // A page's number, the page, and a checksum.
    let mut record = vec![0; 4 + page_bytes as usize + 4];
    let mut offset = 0;
    // A long transaction has several runs of records, each after a header that fills a sector.
    loop {
        offset = reader.seek(SeekFrom::Start(offset + u64::from(sector_bytes)))?;
        for _ in 0..number_at(&header, 8) {
            if !read_unless_ended(&mut reader, &mut record)? {
                return Ok(Some(overlay));
            }
            // SQLite passes over a page beyond the old end, whatever its checksum.
            let page = number_at(&record, 0);
            if page <= page_count && !is_whole(&record, number_at(&header, 12)) {
                return Ok(Some(overlay));
            }
            overlay.offsets.insert(page, offset + 4);
            offset += record.len() as u64;
        }
        offset = reader.seek(SeekFrom::Start(offset.next_multiple_of(sector_bytes.into())))?;
        if !read_unless_ended(&mut reader, &mut header)? || !header.starts_with(&MAGIC) {
            return Ok(Some(overlay));
        }
    }
}

fn is_whole(record: &[u8], nonce: u32) -> bool {
    let page = &record[4..record.len() - 4];
    let sampled = page.iter().rev().skip(199).step_by(200);
    let checksum = sampled.fold(nonce, |sum, byte| sum.wrapping_add((*byte).into()));
    number_at(record, 0) != 0 && checksum == number_at(record, record.len() - 4)
}

/// Whether it ends in the name of a super-journal, as in a commit to several databases at once.
/// SQLite deletes the file of that name when it rolls the journal back.
pub fn names_another_file(journal: &File) -> bool {
    let mut end = [0; MAGIC.len()];
    let Ok(about) = Metadata::of(journal) else { return true };
    let Some(offset) = about.size.checked_sub(MAGIC.len() as u64) else { return false };
    sys::read_exact_at(journal, &mut end, offset).is_ok() && end == MAGIC
}
