//! Ends a process that is stuck. A thread that only sleeps would add a twelfth to each hook's time.

#![allow(unsafe_code, reason = "no safe call lets a signal's handler print")]

use std::sync::atomic::{AtomicBool, Ordering};

/// After `seconds`, prints `last_words` and exits with 0, unless `spoken_for` is set by then.
pub fn set(seconds: u32, last_words: &'static str, spoken_for: &'static AtomicBool) -> std::io::Result<()> {
    let ring = move || {
        if !spoken_for.swap(true, Ordering::SeqCst) {
            let _ = rustix::io::write(rustix::stdio::stdout(), last_words.as_bytes());
            signal_hook::low_level::exit(0);
        }
    };
    // SAFETY: `ring` neither allocates, locks nor panics: write(2) and _exit(2) are async-signal-safe.
    // alarm(2) has no conditions.
    unsafe {
        signal_hook::low_level::register(libc::SIGALRM, ring)?;
        libc::alarm(seconds);
    }
    Ok(())
}
