//! Where the time comes from. Everything else is handed it.

use crate::model::Time;

/// The system's clock, or the time that a test has set instead of waiting.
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
