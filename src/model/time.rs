//! Moments, written at a fixed width so that they sort as text.

use std::fmt;
use std::time::Duration;

use chrono::{DateTime, Datelike, Local, NaiveDateTime, SecondsFormat, TimeDelta, Utc};

/// A moment in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(DateTime<Utc>);

impl Time {
    /// The present.
    pub fn now() -> Self {
        Self(Utc::now())
    }

    /// Reads RFC 3339 text.
    pub fn parse(text: &str) -> Option<Self> {
        DateTime::parse_from_rfc3339(text).ok().and_then(|time| Self::in_calendar(time.to_utc()))
    }

    /// Reads a count of milliseconds since 1970.
    pub(crate) fn of_millis(millis: i64) -> Option<Self> {
        DateTime::from_timestamp_millis(millis).and_then(Self::in_calendar)
    }

    /// Only a year of four digits can be stored, and read back.
    fn in_calendar(time: DateTime<Utc>) -> Option<Self> {
        (0..=9999).contains(&time.year()).then_some(Self(time))
    }

    /// The milliseconds since 1970.
    pub(crate) fn to_millis(self) -> i64 {
        self.0.timestamp_millis()
    }

    /// The form used in SQL and JSON.
    pub(crate) fn to_text(self) -> String {
        self.0.to_rfc3339_opts(SecondsFormat::Millis, true)
    }

    /// This much later, or `None` beyond the calendar.
    pub fn plus(self, duration: Duration) -> Option<Self> {
        self.0.checked_add_signed(TimeDelta::from_std(duration).ok()?).and_then(Self::in_calendar)
    }

    /// This much earlier, or `None` beyond the calendar.
    pub(crate) fn minus(self, duration: Duration) -> Option<Self> {
        self.0.checked_sub_signed(TimeDelta::from_std(duration).ok()?).map(Self)
    }

    /// How long after `earlier` this is; zero if it is not.
    pub(crate) fn since(self, earlier: Self) -> Duration {
        (self.0 - earlier.0).to_std().unwrap_or_default()
    }

    /// How long ago this was; zero for the future.
    pub fn age(self) -> Duration {
        Self::now().since(self)
    }

    /// The day and time in the user's time zone.
    pub(crate) fn local(self) -> NaiveDateTime {
        self.0.with_timezone(&Local).naive_local()
    }

    /// The day in the user's time zone.
    pub fn local_date(self) -> String {
        self.local().date().to_string()
    }
}

impl From<DateTime<Utc>> for Time {
    fn from(time: DateTime<Utc>) -> Self {
        Self(time)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_text())
    }
}

impl serde::Serialize for Time {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

/// The system's clock, or the time that a test has set instead of waiting. Everything else is handed the time.
#[derive(Clone, Copy)]
pub enum Clock {
    System,
    Stopped(Time),
}

impl Clock {
    /// In a debug build, `CKPT_NOW` stops the clock at that RFC 3339 time.
    pub fn of_process() -> Self {
        if cfg!(debug_assertions)
            && let Ok(text) = std::env::var("CKPT_NOW")
            && let Some(time) = Time::parse(&text)
        {
            return Self::Stopped(time);
        }
        Self::System
    }

    pub fn now(self) -> Time {
        match self {
            Self::System => Time::now(),
            Self::Stopped(time) => time,
        }
    }
}
