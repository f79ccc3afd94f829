//! The stat cache's packed form: what one folder held at the last scan.
//!
//! Each page begins with three words of header, which count only in the first. Each name then has one
//! word of note, one byte of flags, and its bytes with a NUL. A word is eight bytes, lowest first, and is
//! 0 where nothing is known. The first page of a workspace's top folder may end with one more word, for
//! its load of data.

use std::borrow::Cow;
use std::ffi::{CStr, CString};

use super::load::Load;
use super::rules::Verdict;
use crate::model::{LeftOut, State};
use crate::store::listings::{Page, Pages};
use crate::sys;

const HEADER_BYTES: usize = 24;

/// A page with more than twice this many names is cut into pages of this many.
const NAMES_PER_PAGE: usize = 100;

const VERDICT_BITS: u8 = 0x0f;
const IS_FOLDER: u8 = 0x10;
const HARD_LINKED: u8 = 0x20;

/// A verdict is stored as its position here, so new ones go at the end.
const VERDICTS: [Verdict; 14] = [
    Verdict::Take,
    Verdict::TakeIgnored,
    Verdict::Skip(LeftOut::Ignored),
    Verdict::Skip(LeftOut::Excluded),
    Verdict::Skip(LeftOut::Repository),
    Verdict::Skip(LeftOut::Forgotten),
    Verdict::TakeData,
    Verdict::Borrowed,
    Verdict::Held,
    Verdict::Skip(LeftOut::Rebuildable),
    Verdict::Skip(LeftOut::Transient),
    Verdict::Skip(LeftOut::Server),
    Verdict::Skip(LeftOut::TurnedOff),
    Verdict::Skip(LeftOut::NoRoom),
];

/// Why a file may be left out unread, each with the upper half of the note on such a file.
const UNREAD_TAGS: [(LeftOut, u64); 5] = [
    (LeftOut::Ignored, 0x6967_6e6f),
    (LeftOut::TooLarge, 0x6875_6765),
    (LeftOut::TurnedOff, 0x6f66_6621),
    (LeftOut::NoRoom, 0x726f_6f6d),
    (LeftOut::Server, 0x7365_7276),
];

/// One word that stands for what the store has recorded about a name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Note(u64);

impl Note {
    /// For a file or symlink whose content was stored while it had this fingerprint.
    pub fn of_file(fingerprint: u64) -> Self {
        Self(fingerprint)
    }

    /// For a state that has no content. A folder's note is just its mode, so that it can be told.
    pub fn of_state(state: State) -> Self {
        match state.mode() {
            Some(mode) => Self(mode.into()),
            None => Self(sys::quick_hash(state)),
        }
    }

    /// For a file that is left out unread. The lower half changes when the file is written.
    pub fn of_unread(reason: LeftOut, write_fingerprint: u64) -> Self {
        let tag = UNREAD_TAGS.iter().find(|(tagged, _)| *tagged == reason).map_or(0, |(_, tag)| *tag);
        Self(tag << 32 | u64::from(write_fingerprint as u32))
    }

    /// Whether it stands for a folder that was captured.
    pub fn is_of_folder(self) -> bool {
        Self(self.0 & !0o777) == Self::of_state(State::Folder(0))
    }

    /// For a note from [`Self::of_unread`]: whether `earlier` is one too, from before a write.
    pub fn shows_write_since(self, earlier: Self) -> bool {
        earlier.unread_reason().is_some() && earlier.0 as u32 != self.0 as u32
    }

    fn unread_reason(self) -> Option<LeftOut> {
        UNREAD_TAGS.iter().find(|(_, tag)| *tag == self.0 >> 32).map(|(reason, _)| *reason)
    }
}

/// One name in a folder.
#[derive(Clone)]
pub struct Slot<'a> {
    pub name: Cow<'a, CStr>,
    pub is_folder: bool,
    /// It can be written through a name that no watcher sees.
    pub hard_linked: bool,
    pub verdict: Verdict,
    /// `None` makes the next scan look again.
    pub note: Option<Note>,
    /// Its verdict before this scan. It is not stored.
    pub earlier_verdict: Verdict,
    /// The size of a file that this scan has looked at and takes. It is not stored.
    pub size: u64,
}

impl Slot<'_> {
    /// A name about which nothing is known yet.
    pub fn new(name: CString, is_folder: bool) -> Self {
        Self {
            name: Cow::Owned(name),
            is_folder,
            hard_linked: false,
            verdict: Verdict::Take,
            note: None,
            earlier_verdict: Verdict::Take,
            size: 0,
        }
    }

    /// Why it is left out, if its note is from [`Note::of_unread`].
    pub fn unread_reason(&self) -> Option<LeftOut> {
        self.note?.unread_reason()
    }

    /// Whether it can have changed although a watcher saw nothing.
    pub fn is_unsettled(&self) -> bool {
        self.hard_linked || self.note.is_none() || self.verdict == Verdict::Borrowed
    }

    fn flags(&self) -> u8 {
        let mut flags = VERDICTS.iter().position(|verdict| *verdict == self.verdict).unwrap_or(0) as u8;
        if self.is_folder {
            flags |= IS_FOLDER;
        }
        if self.hard_linked {
            flags |= HARD_LINKED;
        }
        flags
    }

    fn into_owned(self) -> Slot<'static> {
        let Self { name, is_folder, hard_linked, verdict, note, earlier_verdict, size } = self;
        Slot {
            name: Cow::Owned(name.into_owned()),
            is_folder,
            hard_linked,
            verdict,
            note,
            earlier_verdict,
            size,
        }
    }
}

/// What a listing's names and verdicts rest on.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Header {
    /// The folder's own fingerprint. While it holds, so do the names.
    pub fingerprint: Option<u64>,
    /// The hash of the rules that gave the verdicts.
    pub rules: Option<u64>,
    /// At the top of a repository, the fingerprint of git's index.
    pub index: Option<u64>,
}

impl Header {
    /// Unpacks only the start of a listing. Returns `None` if it is damaged.
    pub fn parse(data: &[u8]) -> Option<Self> {
        let ([fingerprint, rules, index, ..], _) = data.as_chunks() else { return None };
        Some(Self { fingerprint: unpack(*fingerprint), rules: unpack(*rules), index: unpack(*index) })
    }
}

/// One folder.
#[derive(Default)]
pub struct Listing<'a> {
    pub header: Header,
    /// Sorted by name.
    pub slots: Vec<Slot<'a>>,
    /// In a workspace's top folder: no more data than this counts towards the limit.
    pub data_load: Load,
    /// Where the pages that it was read from start.
    pub page_starts: Vec<Vec<u8>>,
    /// The folder has other pages, with other names.
    pub is_partial: bool,
}

/// What becomes of a page when its listing is stored.
pub enum Paged<'a> {
    Filled { page: Page, is_unsettled: bool },
    Emptied { start: &'a [u8] },
}

impl<'a> Listing<'a> {
    /// Unpacks the pages that were read. Returns `None` if one is damaged.
    pub fn of_pages(pages: &'a Pages) -> Option<Self> {
        let (first, later) = pages.read.split_first().filter(|(first, _)| first.start.is_empty())?;
        let mut listing = Self::parse(&first.data)?;
        for page in later {
            listing.slots.append(&mut Self::parse(&page.data)?.slots);
        }
        listing.page_starts = pages.read.iter().map(|page| page.start.clone()).collect();
        listing.is_partial = pages.are_partial;
        Some(listing)
    }

    /// Unpacks one page. Returns `None` if it is damaged.
    pub fn parse(data: &'a [u8]) -> Option<Self> {
        let header = Header::parse(data)?;
        let mut remaining = &data[HEADER_BYTES..];
        let mut slots = Vec::with_capacity(remaining.len() / 16);
        while let Some((&[note @ .., flags], from_name)) = remaining.split_first_chunk::<9>() {
            let name = CStr::from_bytes_until_nul(from_name).ok()?;
            remaining = &from_name[name.count_bytes() + 1..];
            let verdict = *VERDICTS.get(usize::from(flags & VERDICT_BITS))?;
            slots.push(Slot {
                name: Cow::Borrowed(name),
                is_folder: flags & IS_FOLDER != 0,
                hard_linked: flags & HARD_LINKED != 0,
                verdict,
                earlier_verdict: verdict,
                size: 0,
                note: unpack(note).map(Note),
            });
        }
        let data_load = Load::unpack(remaining.try_into().map_or(0, u64::from_le_bytes));
        Some(Self { header, slots, data_load, ..Self::default() })
    }

    /// Packs each name into the page that it belongs on.
    pub fn to_pages(&self) -> Vec<Paged<'_>> {
        let mut pages = Vec::new();
        let mut remaining = &self.slots[..];
        let later_starts = self.page_starts.iter().skip(1).map(Vec::as_slice);
        for start in later_starts.rev().chain([&b""[..]]) {
            let (earlier, own) =
                remaining.split_at(remaining.partition_point(|slot| slot.name.to_bytes() < start));
            remaining = earlier;
            if own.is_empty() && !start.is_empty() {
                pages.push(Paged::Emptied { start });
            } else if own.len() <= 2 * NAMES_PER_PAGE {
                pages.push(self.pack(start, own));
            } else {
                for (index, slots) in own.chunks(NAMES_PER_PAGE).enumerate() {
                    pages.push(self.pack(if index == 0 { start } else { slots[0].name.to_bytes() }, slots));
                }
            }
        }
        pages
    }

    fn pack(&self, start: &[u8], slots: &[Slot]) -> Paged<'static> {
        let is_first = start.is_empty();
        let Header { fingerprint, rules, index } = if is_first { self.header } else { Header::default() };
        let mut data = [fingerprint, rules, index].map(pack).concat();
        for slot in slots {
            data.extend(pack(slot.note.map(|note| note.0)));
            data.push(slot.flags());
            data.extend_from_slice(slot.name.to_bytes_with_nul());
        }
        if is_first && self.data_load != Load::default() {
            data.extend(self.data_load.pack().to_le_bytes());
        }
        let is_unsettled = slots.iter().any(Slot::is_unsettled);
        Paged::Filled { page: Page { start: start.to_vec(), data }, is_unsettled }
    }

    /// Frees it from the packed listing that its names point into.
    pub fn into_owned(self) -> Listing<'static> {
        let Self { header, slots, data_load, page_starts, is_partial } = self;
        let slots = slots.into_iter().map(Slot::into_owned).collect();
        Listing { header, slots, data_load, page_starts, is_partial }
    }

    /// The position of `name`.
    pub fn find(&self, name: &CStr) -> Option<usize> {
        self.slots.binary_search_by(|slot| (*slot.name).cmp(name)).ok()
    }

    /// Like [`Self::find`], for a name from a path.
    pub fn find_bytes(&self, name: &[u8]) -> Option<usize> {
        self.slots.binary_search_by(|slot| slot.name.to_bytes().cmp(name)).ok()
    }

    /// Whether the folder holds `name`.
    pub fn has(&self, name: &CStr) -> bool {
        self.find(name).is_some()
    }
}

fn pack(word: Option<u64>) -> [u8; 8] {
    word.unwrap_or(0).to_le_bytes()
}

fn unpack(bytes: [u8; 8]) -> Option<u64> {
    match u64::from_le_bytes(bytes) {
        0 => None,
        word => Some(word),
    }
}
