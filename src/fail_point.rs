//! Lets tests kill a debug build between any two steps. A release build has none of this.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

/// Aborts if this is the `CKPT_FAIL_AT`th point that the process has reached.
///
/// It aborts rather than panics, so that no destructor tidies up.
pub fn reach() {
    static REACHED: AtomicU64 = AtomicU64::new(0);
    static FATAL: LazyLock<Option<u64>> = LazyLock::new(|| std::env::var("CKPT_FAIL_AT").ok()?.parse().ok());
    if cfg!(debug_assertions) && *FATAL == Some(REACHED.fetch_add(1, Ordering::SeqCst) + 1) {
        std::process::abort();
    }
}

/// Whether a test asks a debug build to behave as if `condition` held.
pub fn pretend(condition: &str) -> bool {
    cfg!(debug_assertions) && std::env::var("CKPT_PRETEND").is_ok_and(|asked| asked == condition)
}
