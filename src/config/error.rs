//! The ways in which finding, reading or changing the settings fails.

use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::error::{Cause, ErrorKind};

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("{0}")]
    NoHome(#[source] etcetera::HomeDirError),
    #[error("line {number} of {} is not valid (`{line}`): {problem}", path.display())]
    InvalidLine { path: PathBuf, number: usize, line: String, problem: String },
    #[error("there is no setting \"{key}\"")]
    NoSetting { key: String, known: Vec<&'static str> },
    #[error("cannot set {key}: {}", source.message())]
    InvalidValue { key: &'static str, source: Box<toml_edit::de::Error> },
    #[error("the name of {} is not UTF-8", .0.display())]
    FolderNotUtf8(PathBuf),
    #[error("`{0}` in the settings file is not a table")]
    NotATable(String),
}

impl ConfigError {
    /// Names the line of the settings file that is at fault. `span` and `message` are the parser's.
    pub fn invalid_line(path: &Path, text: &str, span: Option<Range<usize>>, message: &str) -> Self {
        let start = text.floor_char_boundary(span.map_or(0, |span| span.start));
        let lines_before = text[..start].matches('\n').count();
        Self::InvalidLine {
            path: path.to_owned(),
            number: lines_before + 1,
            line: text.lines().nth(lines_before).unwrap_or_default().trim().to_owned(),
            // serde has no way to call a field anything else.
            problem: message.trim_end().replace("unknown field", "unknown setting"),
        }
    }
}

impl Cause for ConfigError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::NoHome(_) | Self::NoSetting { .. } => ErrorKind::NotFound,
            Self::InvalidLine { .. }
            | Self::InvalidValue { .. }
            | Self::FolderNotUtf8(_)
            | Self::NotATable(_) => ErrorKind::Invalid,
        }
    }

    fn hint(&self) -> Option<String> {
        Some(match self {
            Self::NoHome(_) => "set HOME or CKPT_HOME".into(),
            Self::InvalidLine { .. } => "correct or remove that line".into(),
            Self::NoSetting { known, .. } => format!("the settings are {}", known.join(", ")),
            Self::InvalidValue { .. } => "nothing was changed; `ckpt config` describes each setting".into(),
            Self::FolderNotUtf8(_) => "`ckpt pin SESSION` keeps a session".into(),
            Self::NotATable(_) => "remove that line".into(),
        })
    }
}
