//! Finds what a person typed in a prompt that an editor or a desktop app has added its context to.
//!
//! A conversation can move to another agent with its prompts as they are, so every agent's context
//! is looked for in every prompt.

/// What one agent's clients add to a prompt.
pub struct EditorContext {
    /// The elements before or after it, each with its first attribute if it always has one.
    pub elements: &'static [&'static str],
    pub headings: &'static [Heading],
}

/// A line that ends a context and starts what was typed.
pub struct Heading {
    pub text: &'static str,
    /// It counts only in a prompt that starts with one of these.
    pub context_starts: &'static [&'static str],
}

fn contexts() -> impl Iterator<Item = &'static EditorContext> {
    super::ALL.iter().filter_map(|agent| agent.editor_context())
}

/// Returns the typed part of a prompt. `None` if it has no context, or nothing else.
pub fn typed_part(prompt: &str) -> Option<&str> {
    let whole = prompt.trim();
    let mut typed = after_request_heading(whole).unwrap_or(whole).trim_start();
    while let Some(shorter) = without_first_element(typed).or_else(|| without_last_element(typed)) {
        typed = shorter.trim();
    }
    if typed.is_empty() || typed.len() == whole.len() { None } else { Some(typed) }
}

/// Returns the typed part of a prompt, or else all of it.
pub fn as_typed(prompt: &str) -> String {
    typed_part(prompt).unwrap_or(prompt).to_owned()
}

fn after_request_heading(prompt: &str) -> Option<&str> {
    let mut last_end = None;
    for heading in contexts().flat_map(|context| context.headings) {
        // The last one counts, since selected text can hold a heading too.
        if heading.context_starts.iter().any(|start| prompt.starts_with(start))
            && let Some(newline) = prompt.rfind(&format!("\n{}", heading.text))
        {
            last_end = last_end.max(Some(newline + 1 + heading.text.len()));
        }
    }
    Some(&prompt[last_end?..])
}

/// How an element starts and ends.
struct Tags {
    opening: String,
    closing: String,
}

fn all_tags() -> impl Iterator<Item = Tags> {
    contexts().flat_map(|context| context.elements).map(|element| match element.split_once(' ') {
        Some((name, _)) => Tags { opening: format!("<{element}"), closing: format!("</{name}>") },
        None => Tags { opening: format!("<{element}>"), closing: format!("</{element}>") },
    })
}

fn without_first_element(text: &str) -> Option<&str> {
    if !text.starts_with('<') {
        return None;
    }
    let closing = all_tags().find(|tags| text.starts_with(&tags.opening))?.closing;
    // Selected text can hold the closing tag too, but seldom at the end of a line.
    let (_, after) = text.split_once(&format!("{closing}\n")).or_else(|| text.split_once(&closing))?;
    Some(after)
}

fn without_last_element(text: &str) -> Option<&str> {
    if !text.ends_with('>') {
        return None;
    }
    let opening = all_tags().find(|tags| text.ends_with(&tags.closing))?.opening;
    let (before, _) = text.rsplit_once(&format!("\n{opening}"))?;
    Some(before)
}
