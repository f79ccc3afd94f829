//! The stat cache's packed form: what one folder held at the last scan.
//!
//! Three words of header come first. Each name then has eight bytes of fingerprint, one of
//! flags, and its bytes with a NUL, so that it can go straight to a system call.

use std::borrow::Cow;
use std::ffi::{CStr, CString};

use super::rules::Verdict;
use crate::model::LeftOut;

/// A fingerprint that matches nothing, so that the next scan looks again.
pub const UNKNOWN: u64 = 0;

const HEADER_BYTES: usize = 24;
const IS_FOLDER: u8 = 0x10;
const HARD_LINKED: u8 = 0x20;

/// The fingerprint of a file that is left out unread has one of these as its upper half. The lower
/// half comes from its stat.
const UNREAD_TAGS: [(LeftOut, u64); 2] = [(LeftOut::Ignored, 0x6967_6e6f), (LeftOut::TooLarge, 0x6875_6765)];

const VERDICTS: [Verdict; 6] = [
    Verdict::Take,
    Verdict::TakeIgnored,
    Verdict::Skip(LeftOut::Ignored),
    Verdict::Skip(LeftOut::Excluded),
    Verdict::Skip(LeftOut::Repository),
    Verdict::Skip(LeftOut::Forgotten),
];

/// One folder.
#[derive(Default)]
pub struct Listing<'a> {
    /// The folder's own fingerprint. While it holds, so do the names.
    pub fingerprint: u64,
    /// The hash of the rules that gave the verdicts.
    pub rules: u64,
    /// At the top of a repository, the fingerprint of git's index.
    pub index: u64,
    /// Sorted by name.
    pub slots: Vec<Slot<'a>>,
}

/// One name in a folder.
#[derive(Clone)]
pub struct Slot<'a> {
    pub name: Cow<'a, CStr>,
    pub is_folder: bool,
    /// It can be written through a name that no watcher sees.
    pub hard_linked: bool,
    pub verdict: Verdict,
    /// Stands for what the store has recorded about it.
    pub fingerprint: u64,
}

impl Slot<'_> {
    /// A name about which nothing is known yet.
    pub fn new(name: CString, is_folder: bool) -> Self {
        Self {
            name: Cow::Owned(name),
            is_folder,
            hard_linked: false,
            verdict: Verdict::Take,
            fingerprint: UNKNOWN,
        }
    }

    /// Why it is left out, if [`Self::note_unread`] gave it its fingerprint.
    pub fn unread_reason(&self) -> Option<LeftOut> {
        UNREAD_TAGS.iter().find(|(_, tag)| *tag == self.fingerprint >> 32).map(|(reason, _)| *reason)
    }

    /// Records a file that is ignored or too large. Returns whether it was so recorded before, with
    /// another `write_fingerprint`.
    pub fn note_unread(&mut self, reason: LeftOut, write_fingerprint: u64) -> bool {
        let lower_half = write_fingerprint as u32;
        let was_written = self.unread_reason().is_some() && self.fingerprint as u32 != lower_half;
        let tag = UNREAD_TAGS.iter().find(|(tagged, _)| *tagged == reason).map_or(0, |(_, tag)| *tag);
        self.fingerprint = tag << 32 | u64::from(lower_half);
        was_written
    }

    /// Whether it can have changed although a watcher saw nothing.
    pub fn is_unsettled(&self) -> bool {
        self.hard_linked || self.fingerprint == UNKNOWN
    }
}

impl<'a> Listing<'a> {
    /// Unpacks a listing. Returns `None` if it is damaged.
    pub fn parse(data: &'a [u8]) -> Option<Self> {
        let (header, mut rest) = data.split_first_chunk::<HEADER_BYTES>()?;
        let word = |at: usize| u64::from_le_bytes(header.as_chunks().0[at]);
        let mut slots = Vec::with_capacity(rest.len() / 16);
        while let Some((&[fingerprint @ .., flags], tail)) = rest.split_first_chunk::<9>() {
            let name = CStr::from_bytes_until_nul(tail).ok()?;
            rest = &tail[name.count_bytes() + 1..];
            slots.push(Slot {
                name: Cow::Borrowed(name),
                is_folder: flags & IS_FOLDER != 0,
                hard_linked: flags & HARD_LINKED != 0,
                verdict: *VERDICTS.get(usize::from(flags & 0xf))?,
                fingerprint: u64::from_le_bytes(fingerprint),
            });
        }
        Some(Self { fingerprint: word(0), rules: word(1), index: word(2), slots })
    }

    /// The folder's own fingerprint in a packed listing.
    pub fn fingerprint_in(data: &[u8]) -> Option<u64> {
        data.first_chunk().copied().map(u64::from_le_bytes)
    }

    /// Packs it.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut data = [self.fingerprint, self.rules, self.index].map(u64::to_le_bytes).concat();
        for slot in &self.slots {
            let verdict = VERDICTS.iter().position(|verdict| *verdict == slot.verdict).unwrap_or(0) as u8;
            data.extend(slot.fingerprint.to_le_bytes());
            data.push(
                verdict | (u8::from(slot.is_folder) * IS_FOLDER) | (u8::from(slot.hard_linked) * HARD_LINKED),
            );
            data.extend(slot.name.to_bytes_with_nul());
        }
        data
    }

    /// Whether the folder must be looked at even if a watcher reports nothing.
    pub fn is_unsettled(&self) -> bool {
        self.slots.iter().any(Slot::is_unsettled)
    }

    /// The position of `name`.
    pub fn find(&self, name: &CStr) -> Option<usize> {
        self.slots.binary_search_by(|slot| (*slot.name).cmp(name)).ok()
    }
}
