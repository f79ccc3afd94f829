//! Finds what a person typed in a prompt that an editor or a desktop app has added its context to.

/// The elements that Claude Code's clients put before or after a prompt.
const ELEMENTS: [&str; 7] = [
    "ide_opened_file",
    "ide_selection",
    "ide_diagnostics",
    "browser_instruction",
    "system-reminder",
    "terminal name=",
    "browser tabGroupId=",
];

/// What ends the context of Codex's clients, whatever it starts with.
const CODEX_REQUEST: &str = "## My request for Codex:";

/// Newer clients end it so. A person might write that too, so the context has to start in a known way.
const REQUEST: &str = "## My request:";

const CONTEXT_STARTS: [&str; 7] = [
    "# Context from my IDE setup:",
    "# Files mentioned by the user:",
    "# Selected text:",
    "# Diff comments:",
    "# Review findings:",
    "# Response annotations:",
    "<in-app-browser-context",
];

/// Returns the typed part of a prompt. `None` if it has no context, or nothing else.
pub fn typed_part(prompt: &str) -> Option<&str> {
    let whole = prompt.trim();
    let mut typed = after_request_heading(whole).unwrap_or(whole).trim_start();
    while let Some(rest) = without_first_element(typed).or_else(|| without_last_element(typed)) {
        typed = rest.trim();
    }
    if typed.is_empty() || typed.len() == whole.len() { None } else { Some(typed) }
}

/// Returns the typed part of a prompt, or else all of it.
pub fn as_typed(prompt: &str) -> String {
    typed_part(prompt).unwrap_or(prompt).to_owned()
}

fn after_request_heading(prompt: &str) -> Option<&str> {
    let mut headings = Vec::new();
    if prompt.starts_with(['#', '<']) {
        headings.push(CODEX_REQUEST);
    }
    if CONTEXT_STARTS.iter().any(|start| prompt.starts_with(start)) {
        headings.push(REQUEST);
    }
    // The last one counts, since selected text can hold a heading too.
    let ends = headings.iter().filter_map(|heading| {
        let start = prompt.rfind(&format!("\n{heading}"))?;
        Some(start + 1 + heading.len())
    });
    ends.max().map(|end| &prompt[end..])
}

/// How an element of [`ELEMENTS`] starts and ends.
fn tags(element: &str) -> (String, String) {
    match element.split_once(' ') {
        Some((name, _)) => (format!("<{element}"), format!("</{name}>")),
        None => (format!("<{element}>"), format!("</{element}>")),
    }
}

fn without_first_element(text: &str) -> Option<&str> {
    if !text.starts_with('<') {
        return None;
    }
    let (_, closing) = ELEMENTS.into_iter().map(tags).find(|(opening, _)| text.starts_with(opening))?;
    // Selected text can hold the closing tag too, but seldom at the end of a line.
    let (_, rest) = text.split_once(&format!("{closing}\n")).or_else(|| text.split_once(&closing))?;
    Some(rest)
}

fn without_last_element(text: &str) -> Option<&str> {
    if !text.ends_with('>') {
        return None;
    }
    let (opening, _) = ELEMENTS.into_iter().map(tags).find(|(_, closing)| text.ends_with(closing))?;
    let (rest, _) = text.rsplit_once(&format!("\n{opening}"))?;
    Some(rest)
}
