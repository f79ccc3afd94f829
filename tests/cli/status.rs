//! `ckpt status`: protected only on evidence.
