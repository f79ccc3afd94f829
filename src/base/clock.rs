//! Where the time comes from. Everything else is handed it.

use std::time::Duration;

use crate::model::Time;

/// The system's clock. A test can put it forward instead of waiting.
#[derive(Clone, Copy, Default)]
pub struct Clock {
    ahead: Duration,
}

impl Clock {
    /// A debug build runs as many seconds ahead as `CKPT_CLOCK_AHEAD` says.
    pub fn of_process() -> Self {
        if cfg!(debug_assertions)
            && let Ok(text) = std::env::var("CKPT_CLOCK_AHEAD")
            && let Ok(seconds) = text.parse()
        {
            return Self { ahead: Duration::from_secs(seconds) };
        }
        Self::default()
    }

    pub fn now(self) -> Time {
        let now = Time::now();
        now.plus(self.ahead).unwrap_or(now)
    }
}
