//! Paths inside a workspace. Names are bytes; their text form is reversible.

use std::borrow::{Borrow, Cow};
use std::fmt;
use std::path::Path;

use bstr::ByteSlice;

/// A path relative to a workspace, with `/` between names. The workspace itself is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RelPath(Vec<u8>);

impl RelPath {
    /// The workspace itself.
    pub const ROOT: Self = Self(Vec::new());

    /// Where `path` lies in `root`, if it does. Both must be free of `..`.
    pub fn within(root: &Path, path: &Path) -> Option<Self> {
        let names = path.strip_prefix(root).ok()?.iter();
        Some(names.fold(Self::ROOT, |path, name| path.join(name.as_encoded_bytes())))
    }

    /// Where an absolute path lies below the root, or on Windows below that of its drive.
    pub fn from_root(path: &Path) -> Self {
        path.ancestors().last().and_then(|root| Self::within(root, path)).unwrap_or_default()
    }

    /// Reads the text form.
    pub fn from_text(text: &str) -> Self {
        Self(unescape(text))
    }

    /// The form used in SQL and JSON.
    pub fn to_text(&self) -> Cow<'_, str> {
        escape(&self.0)
    }

    /// The exact bytes.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Whether this is the workspace itself.
    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// The path of `name` in this folder.
    #[must_use]
    pub fn join(&self, name: &[u8]) -> Self {
        Self(if self.is_root() { name.to_vec() } else { [&self.0, &b"/"[..], name].concat() })
    }

    /// The last name.
    pub fn name(&self) -> &[u8] {
        self.0.rsplit_once_str("/").map_or(&self.0, |(_, name)| name)
    }

    /// The folder that holds it.
    #[must_use]
    pub fn parent(&self) -> Self {
        Self(self.0.rsplit_once_str("/").map_or_default(|(parent, _)| parent.to_vec()))
    }

    /// The folders above it, nearest first, without the workspace itself.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> {
        self.0.rfind_iter("/").map(|end| Self(self.0[..end].to_vec()))
    }

    /// Its names, outermost first.
    pub fn names(&self) -> impl Iterator<Item = &[u8]> {
        let names = if self.is_root() { None } else { Some(self.0.split_str("/")) };
        names.into_iter().flatten()
    }

    /// The rest of this path below `folder`; empty if they are equal.
    pub fn below(&self, folder: &Self) -> Option<&[u8]> {
        match self.0.strip_prefix(&folder.0[..])? {
            inner if inner.is_empty() || folder.is_root() => Some(inner),
            inner => inner.strip_prefix(b"/"),
        }
    }

    /// Whether this is one of `paths` or lies below one. An empty list selects everything.
    pub fn is_selected_by(&self, paths: &[Self]) -> bool {
        paths.is_empty() || paths.iter().any(|path| self.below(path).is_some())
    }
}

impl Borrow<[u8]> for RelPath {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

impl AsRef<Path> for RelPath {
    fn as_ref(&self) -> &Path {
        // Only Windows has no path for some bytes, and it has no file of this name either.
        self.0.to_path().unwrap_or(Path::new("?"))
    }
}

impl fmt::Display for RelPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.to_text())
    }
}

impl serde::Serialize for RelPath {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&self.to_text())
    }
}

impl<'de> serde::Deserialize<'de> for RelPath {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Ok(Self::from_text(&String::deserialize(from)?))
    }
}

/// The text form of an absolute path. It has slashes on every system, as in `C:/work`.
pub fn path_to_text(path: &Path) -> Cow<'_, str> {
    match path_bytes(path) {
        Cow::Borrowed(bytes) => escape(bytes),
        Cow::Owned(bytes) => escape(&bytes).into_owned().into(),
    }
}

/// A path's bytes, with slashes between its names.
pub fn path_bytes(path: &Path) -> Cow<'_, [u8]> {
    let bytes = path.as_os_str().as_encoded_bytes();
    if cfg!(windows) { bytes.replace("\\", "/").into() } else { bytes.into() }
}

/// On Windows, turns the backslashes of a text that holds paths into slashes.
pub fn with_slashes(text: &str) -> Cow<'_, str> {
    if cfg!(windows) { text.replace('\\', "/").into() } else { text.into() }
}

/// On Windows, turns Git Bash's `/c/work` into `C:/work`.
pub fn with_drive(path: &str) -> Cow<'_, str> {
    match path.as_bytes() {
        [b'/', drive] | [b'/', drive, b'/', ..] if cfg!(windows) && drive.is_ascii_alphabetic() => {
            format!("{}:/{}", char::from(drive.to_ascii_uppercase()), path.get(3..).unwrap_or_default())
                .into()
        }
        _ => path.into(),
    }
}

/// Whether any program here would take `name` for just that name in a folder. On Windows `a\b`, `a:b`,
/// `a.` and `NUL` all mean something else.
pub fn is_plain_name(name: &[u8]) -> bool {
    const DEVICES: [&str; 6] = ["CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"];
    if matches!(name, b"" | b"." | b"..") || name.contains(&0) {
        return false;
    }
    if !cfg!(windows) {
        return true;
    }
    let Ok(name) = str::from_utf8(name) else { return false };
    let stem = name.split('.').next().unwrap_or(name).trim_end_matches(' ').to_ascii_uppercase();
    let port = stem.strip_prefix("COM").or(stem.strip_prefix("LPT"));
    let is_port = port.is_some_and(|number| number.chars().count() == 1 && "123456789¹²³".contains(number));
    let has_forbidden_letter = name.contains(|letter: char| letter < ' ' || r#"<>:"\|?*"#.contains(letter));
    !(has_forbidden_letter || name.ends_with(['.', ' ']) || is_port || DEVICES.contains(&stem.as_str()))
}

/// Whether a terminal would obey this character rather than show it.
pub fn is_unsafe_to_show(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A word of a command, quoted so that a shell would read just that. On Windows that is PowerShell.
pub fn shell_word(word: impl AsRef<[u8]>) -> String {
    let bytes = word.as_ref();
    let plain = str::from_utf8(bytes).ok().filter(|text| !text.contains(is_unsafe_to_show));
    match plain.map(shlex::try_quote) {
        Some(Ok(Cow::Borrowed(bare))) if !cfg!(windows) || !bare.starts_with('@') && !bare.contains(',') => {
            bare.into()
        }
        _ if cfg!(windows) => powershell_string(&String::from_utf8_lossy(bytes)),
        Some(Ok(quoted)) => quoted.into_owned(),
        _ => format!("$'{}'", bytes.escape_ascii()),
    }
}

/// A text as PowerShell reads it, which takes typographic apostrophes for quotes too.
pub fn powershell_string(text: &str) -> String {
    let mut quoted = String::from("'");
    for letter in text.chars() {
        match letter {
            '\'' | '‘' | '’' | '‚' | '‛' => quoted.extend([letter, letter]),
            _ if is_unsafe_to_show(letter) => quoted += &format!("' + [char]{} + '", u32::from(letter)),
            _ => quoted.push(letter),
        }
    }
    quoted.push('\'');
    if text.contains(is_unsafe_to_show) { format!("({quoted})") } else { quoted }
}

/// A path as a word of a command.
pub fn shell_path(path: &Path) -> String {
    shell_word(path_bytes(path))
}

/// Splits a line as a shell would. On Windows a backslash is a letter like any other.
pub fn shell_words(line: &str) -> Option<Vec<String>> {
    if !cfg!(windows) {
        return shlex::split(line);
    }
    // No line has a NUL of its own, so one can stand in meanwhile.
    let words = shlex::split(&line.replace('\\', "\0"))?;
    Some(words.iter().map(|word| word.replace('\0', "\\")).collect())
}

/// Reverses [`path_to_text`].
pub fn path_from_text(text: &str) -> std::path::PathBuf {
    let native =
        if cfg!(windows) { RelPath(unescape(text).replace("/", "\\")) } else { RelPath::from_text(text) };
    AsRef::<Path>::as_ref(&native).to_owned()
}

/// Serializes a path in its text form, since serde refuses one that is not UTF-8.
pub fn serialize_path<S: serde::Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&path_to_text(path))
}

/// Writes each invalid byte as `\xNN`, and a real `\x` so that it cannot be taken for one.
fn escape(bytes: &[u8]) -> Cow<'_, str> {
    match str::from_utf8(bytes) {
        Ok(text) if !text.contains('\\') => Cow::Borrowed(text),
        _ => <[u8]>::utf8_chunks(bytes)
            .map(|part| format!("{}{}", part.valid().replace("\\x", "\\x5cx"), part.invalid().escape_ascii()))
            .collect(),
    }
}

fn unescape(text: &str) -> Vec<u8> {
    let mut parts = text.split("\\x");
    let mut bytes = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        match part.get(..2).and_then(|hex| u8::from_str_radix(hex, 16).ok()) {
            Some(byte) => bytes.extend([&[byte], &part.as_bytes()[2..]].concat()),
            None => bytes.extend([b"\\x", part.as_bytes()].concat()),
        }
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_survives_its_text_form() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let name: Vec<u8> = (0..6).filter_map(|_| random.choice(*b"\\x5cf\xff\xe4\xb8\xad")).collect();
            assert_eq!(unescape(&escape(&name)), name);
        }
    }

    #[test]
    fn no_text_ends_a_powershell_string() {
        assert_eq!(powershell_string("it's $x ’; rm"), "'it''s $x ’’; rm'");
        assert_eq!(powershell_string("a'\nb"), "('a''' + [char]10 + 'b')");
    }
}
