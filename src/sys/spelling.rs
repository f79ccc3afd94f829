//! Names on volumes that ignore letter case or Unicode form, as those of macOS and Windows do.
//!
//! Such a volume finds a name under any spelling, and lists it under one. ckpt knows a path by the one
//! that is listed. Volumes differ in what they take for the same, so the volume itself is asked.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

use super::Metadata;

/// Which differences between two names do not count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Folding {
    pub case: bool,
    /// Whether an accent is part of its letter, or follows it.
    pub form: bool,
}

impl Folding {
    pub const ALL: Self = Self { case: true, form: true };
    pub const FORM: Self = Self { case: false, form: true };

    /// Returns what all spellings of a name or path have in common.
    pub fn apply(self, name: &[u8]) -> Cow<'_, [u8]> {
        if name.is_ascii() {
            return if self.case { name.to_ascii_lowercase().into() } else { name.into() };
        }
        let mut folded = Vec::new();
        for part in name.utf8_chunks() {
            let mut text = part.valid().to_owned();
            if self.case {
                text = text.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase).collect();
            }
            if self.form {
                text = text.nfc().collect();
            }
            folded.extend([text.as_bytes(), part.invalid()].concat());
        }
        folded.into()
    }
}

/// Finds out how names are spelled on disk. It lists a folder only if that ignores spelling, and only once.
#[derive(Default)]
pub struct Speller {
    /// The names in each folder, by what they fold to.
    listings: HashMap<PathBuf, HashMap<Vec<u8>, Vec<OsString>>>,
}

impl Speller {
    /// Returns the name that `folder` lists for `name`, if it finds one and spells it otherwise.
    pub fn other_spelling(&mut self, folder: &Path, name: &OsStr) -> Option<OsString> {
        if !finds_a_variant(folder, name) || folder.join(name).symlink_metadata().is_err() {
            return None;
        }
        let listing = self.listings.entry(folder.to_owned()).or_insert_with(|| list(folder));
        let alike = listing.get(&*Folding::ALL.apply(name.as_encoded_bytes()))?;
        if alike.iter().any(|listed| listed == name) {
            return None;
        }
        // A volume that ignores only case, or only form, can hold several.
        let differs_only_in_form = |listed: &&OsString| {
            Folding::FORM.apply(listed.as_encoded_bytes()) == Folding::FORM.apply(name.as_encoded_bytes())
        };
        alike.iter().find(differs_only_in_form).or(alike.first()).cloned()
    }

    /// Returns `folder` joined with `path`, whose names are spelled as on disk as far as they exist.
    pub fn join(&mut self, folder: &Path, path: &Path) -> PathBuf {
        let mut joined = folder.to_owned();
        for name in path {
            let listed = self.other_spelling(&joined, name);
            joined.push(listed.as_deref().unwrap_or(name));
        }
        joined
    }
}

/// Whether `folder` finds something under another spelling of `name`. That is quick, and lists nothing.
pub fn finds_a_variant(folder: &Path, name: &OsStr) -> bool {
    let variants = name.to_str().map_or_default(variants);
    variants.iter().any(|variant| folder.join(variant).symlink_metadata().is_ok())
}

/// Spells a path that has no symlink in it as on disk. Only Linux leaves that undone when it resolves one.
pub(super) fn correct(real: PathBuf) -> PathBuf {
    if cfg!(target_os = "linux") { Speller::default().join(Path::new(""), &real) } else { real }
}

/// Whether `folder` ignores letter case. It only reads, so it cannot tell for the top of an empty volume.
pub fn ignores_case(folder: &Path) -> bool {
    let device = |folder: &Path| Metadata::at(folder).ok().map(|about| about.id.device);
    let mut existing = folder.ancestors().skip_while(|folder| device(folder).is_none()).peekable();
    let own_device = existing.peek().and_then(|nearest| device(nearest));
    for folder in existing.take_while(|folder| device(folder) == own_device) {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let mut names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        if let Some(other) = names.find_map(|name| in_other_case(&name)) {
            return Speller::default().other_spelling(folder, other.as_ref()).is_some();
        }
    }
    false
}

fn list(folder: &Path) -> HashMap<Vec<u8>, Vec<OsString>> {
    let mut listing: HashMap<Vec<u8>, Vec<OsString>> = HashMap::new();
    for name in fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name()) {
        listing.entry(Folding::ALL.apply(name.as_encoded_bytes()).into_owned()).or_default().push(name);
    }
    listing
}

/// Other spellings of `name`, of which a volume that ignores spelling finds at least one.
fn variants(name: &str) -> Vec<String> {
    let mut variants = Vec::from_iter(in_other_case(name));
    if !name.is_ascii() {
        variants.extend([
            name.nfc().collect(),
            name.nfd().collect(),
            name.to_uppercase(),
            name.to_lowercase(),
        ]);
        variants.retain(|variant| variant != name);
    }
    variants
}

/// It changes only the letters from A to Z, on which all volumes agree.
fn in_other_case(name: &str) -> Option<String> {
    [name.to_ascii_uppercase(), name.to_ascii_lowercase()].into_iter().find(|other| other != name)
}
