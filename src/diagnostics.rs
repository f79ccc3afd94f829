//! The log, by which a failed hook or background job can be diagnosed.
//!
//! Only the program keeps one: a harness that embeds the library gets the same `tracing` events
//! in its own subscriber. `ckpt forget` never looks at the log, so nothing that a user or an agent
//! wrote may reach it. That rules out paths, and the words of errors and panics, which quote
//! their input. [`describe`] gives what is safe to say about an error.

use std::fmt::{self, Debug, Write as _};
use std::fs;
use std::io::{self, Write};
use std::panic::PanicHookInfo;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::registry::LookupSpan;

use crate::config::Locations;
use crate::error::{Error, Result};
use crate::model::{Time, is_unsafe_to_show};
use crate::record::Recorded;
use crate::sys;
use crate::sys::lock::{self, Access};

/// A log that would grow past this becomes the older one.
const MAX_FILE_BYTES: u64 = 1 << 20;

const MAX_LINE_BYTES: usize = 2000;

/// How long a line waits for other processes to write theirs.
const LOCK_TIME: Duration = Duration::from_millis(200);

/// The log of the store in `store_folder`. It does not exist until there is something to say.
pub fn log_file(store_folder: &Path) -> PathBuf {
    store_folder.join("ckpt.log")
}

/// Sends this process's events and panics to the log. `command` is named in each line.
///
/// No file is touched before the first event.
pub fn start_logging(command: String) {
    let lines = tracing_subscriber::fmt::layer()
        .log_internal_errors(false)
        .event_format(LineFormat { command })
        .with_writer(|| LogWriter);
    // What a library logs has not been checked for content.
    let only_ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::INFO);
    let subscriber = tracing_subscriber::registry().with(lines).with(only_ours);
    // This fails only if there is a subscriber already.
    let _ = tracing::subscriber::set_global_default(subscriber);

    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        log_panic(panic);
        report(panic);
    }));
}

/// Logs where in the code a panic happened.
pub fn log_panic(panic: &PanicHookInfo) {
    let place = panic.location().map(tracing::field::display);
    tracing::error!(place, "ckpt panicked");
}

/// Logs why an event's files were not captured, if they were not.
pub fn log_if_unprotected(recorded: &Recorded) {
    if let Some(error) = &recorded.unprotected {
        tracing::warn!(
            session = recorded.session.as_ref().map(tracing::field::display),
            checkpoint = recorded.checkpoint,
            error = describe(error),
            "the files were not captured"
        );
    }
}

/// An error's kind and variant, and the codes of the failures behind it.
pub fn describe(error: &Error) -> String {
    let mut parts = vec![format!("{:?}", error.kind())];
    parts.extend(variant_name(error.failure()));
    let mut next = std::error::Error::source(error);
    while let Some(source) = next {
        parts.extend(describe_source(source));
        next = source.source();
    }
    parts.join(": ")
}

fn describe_source(source: &(dyn std::error::Error + 'static)) -> Option<String> {
    if let Some(error) = source.downcast_ref::<io::Error>() {
        return match error.raw_os_error() {
            Some(code) => Some(io::Error::from_raw_os_error(code).to_string()),
            None => Some(error.kind().to_string()),
        };
    }
    if let Some(error) = source.downcast_ref::<rusqlite::Error>() {
        return match error.sqlite_error() {
            Some(codes) => Some(format!("SQLite {:?} (code {})", codes.code, codes.extended_code)),
            None => variant_name(error),
        };
    }
    if let Some(error) = source.downcast_ref::<serde_json::Error>() {
        let category = error.classify();
        return Some(format!("JSON {category:?} at line {} column {}", error.line(), error.column()));
    }
    // Its codes are in the `rusqlite::Error` above it, and any other type may print its input first.
    source.downcast_ref::<Error>().and_then(|error| variant_name(error.failure()))
}

/// The name that a derived `Debug` starts with. Plain text starts with a quote, and so has none.
fn variant_name(value: &dyn Debug) -> Option<String> {
    let debug = format!("{value:?}");
    let name: String = debug.chars().take_while(char::is_ascii_alphanumeric).collect();
    if name.is_empty() { None } else { Some(name) }
}

struct LineFormat {
    command: String,
}

impl<S, F> FormatEvent<S, F> for LineFormat
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    F: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(&self, cx: &FmtContext<'_, S, F>, mut line: Writer<'_>, event: &Event) -> fmt::Result {
        let version = env!("CARGO_PKG_VERSION");
        write!(line, "{} {} ", Time::now(), event.metadata().level())?;
        write!(line, "ckpt {version} pid={} [{}] ", std::process::id(), self.command)?;
        cx.format_fields(line, event)
    }
}

/// Takes one whole event in each write.
struct LogWriter;

impl Write for LogWriter {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = one_safe_line(&String::from_utf8_lossy(event));
        if let Ok(locations) = Locations::of_user() {
            // There is nowhere left to report this failure, and it must not become the command's.
            let _ = append(&locations.store, &line);
        }
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn one_safe_line(event: &str) -> String {
    let mut line = String::new();
    for character in event.chars() {
        if line.len() >= MAX_LINE_BYTES {
            break;
        }
        if is_unsafe_to_show(character) {
            let _ = write!(line, "{}", character.escape_default());
        } else {
            line.push(character);
        }
    }
    line + "\n"
}

fn append(store_folder: &Path, line: &str) -> Result<()> {
    let path = log_file(store_folder);
    // Trouble with the locks is worth a line too, so only rotating depends on having the lock.
    let lock = lock_log(store_folder).unwrap_or(None);
    if let Ok(existing) = fs::symlink_metadata(&path) {
        // Opening a pipe could block for ever, and a link could lead anywhere.
        if !existing.is_file() {
            return Ok(());
        }
        if existing.len() + line.len() as u64 > MAX_FILE_BYTES {
            if lock.is_none() {
                return Ok(());
            }
            fs::rename(&path, path.with_extension("log.1"))?;
        }
    }
    sys::append_private(&path)?.write_all(line.as_bytes())?;
    Ok(())
}

fn lock_log(store_folder: &Path) -> Result<Option<fs::File>> {
    let locks = store_folder.join("locks");
    sys::create_private_folder(&locks)?;
    lock::acquire(&locks.join("log"), Access::Exclusive, Some(Instant::now() + LOCK_TIME))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_short_and_has_no_control_characters() {
        assert_eq!(one_safe_line("a\nb\u{1b}[2J\u{202e}"), "a\\nb\\u{1b}[2J\\u{202e}\n");
        assert_eq!(one_safe_line(&"é".repeat(5000)).len(), MAX_LINE_BYTES + 1);
    }

    #[test]
    fn an_error_is_described_without_its_words() {
        let bad_json = serde_json::from_str::<u8>("\"SECRET\"").unwrap_err();
        let cases = [
            (Error::new("cause: SECRET"), "Other"),
            (Error::damaged("SECRET"), "Damaged: Damage"),
            (io::Error::other("SECRET").into(), "Other: Custom: other error"),
            (bad_json.into(), "Invalid: BadJson: JSON Data at line 1 column 8"),
        ];
        for (error, expected) in cases {
            assert_eq!(describe(&error.context("SECRET").with_hint("SECRET")), expected);
        }
    }
}
