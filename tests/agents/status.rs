//! `ckpt status` beside the real agents.
