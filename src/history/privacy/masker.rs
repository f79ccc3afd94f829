//! Masks the secrets that one export has to keep back, and remembers whether it met any.

use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::Value;

use super::mask::{self, Values};

/// Masks text, on any thread.
pub struct Masker {
    masks_tokens: bool,
    values: Values,
    has_masked: AtomicBool,
}

impl Masker {
    pub(super) fn new(values: Values, masks_tokens: bool) -> Self {
        Self { masks_tokens, values, has_masked: AtomicBool::new(false) }
    }

    pub fn mask<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let mut masked = self.values.mask(text);
        if self.masks_tokens
            && let Cow::Owned(without_tokens) = mask::tokens(&masked)
        {
            masked = Cow::Owned(without_tokens);
        }
        if matches!(masked, Cow::Owned(_)) {
            self.has_masked.store(true, Ordering::Relaxed);
        }
        masked
    }

    /// Whether there is anything to mask in `text`.
    pub(super) fn finds(&self, text: &[u8]) -> bool {
        (self.masks_tokens && mask::has_token(text)) || matches!(self.values.mask(text), Cow::Owned(_))
    }

    /// Masks `text` where it is, and returns whether that changed it.
    pub fn apply(&self, text: &mut String) -> bool {
        let Cow::Owned(masked) = self.mask(text.as_bytes()) else { return false };
        *text = String::from_utf8_lossy_owned(masked);
        true
    }

    /// Like [`Self::apply`], for every string in `value`.
    pub(super) fn apply_within(&self, value: &mut Value) -> bool {
        let mut is_changed = false;
        match value {
            Value::String(text) => is_changed = self.apply(text),
            Value::Array(items) => {
                for item in items {
                    is_changed |= self.apply_within(item);
                }
            }
            Value::Object(fields) => {
                for field in fields.values_mut() {
                    is_changed |= self.apply_within(field);
                }
            }
            _ => {}
        }
        is_changed
    }

    pub fn has_masked(&self) -> bool {
        self.has_masked.load(Ordering::Relaxed)
    }
}
