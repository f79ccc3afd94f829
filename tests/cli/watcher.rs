//! Tests of watcher.
