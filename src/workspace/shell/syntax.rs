//! Parses a script with tree-sitter, and straightens out where its tree differs from a shell's reading.

use std::ops::{ControlFlow, Range};

use bstr::ByteSlice;
use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::findings::{Findings, ITEM_STEPS};

const MAX_SCRIPT_BYTES: usize = 256 << 10;
/// The parser reports after every hundred of its own steps.
const STEPS_BETWEEN_REPORTS: usize = 100 * ITEM_STEPS;

pub fn parse(script: &[u8], findings: &mut Findings) -> Option<Tree> {
    if script.len() > MAX_SCRIPT_BYTES || may_overflow_scanner(script) {
        return None;
    }
    findings.spend(10 * (ITEM_STEPS + script.len()))?;
    // No other character means anything to a shell, and the scanner hands them to C's `isdigit`, which
    // may crash. Words are read from the script itself, at the same offsets.
    let ascii: Vec<u8> =
        script.iter().map(|&byte| if matches!(byte, 1..128) { byte } else { b'x' }).collect();
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    let mut on_progress = |_: &ParseState| match findings.spend(STEPS_BETWEEN_REPORTS) {
        Some(()) => ControlFlow::Continue(()),
        None => ControlFlow::Break(()),
    };
    let options = ParseOptions::new().progress_callback(&mut on_progress);
    parser.parse_with_options(&mut |offset, _| ascii.get(offset..).unwrap_or_default(), None, Some(options))
}

/// The scanner keeps the delimiters of open here-documents in 1,024 bytes, and aborts the process if they
/// just pass that.
fn may_overflow_scanner(script: &[u8]) -> bool {
    const BYTES_BESIDE_DELIMITER: usize = 8;
    let mut bytes = 0;
    for start in script.find_iter("<<") {
        let after = &script[start + 2..];
        let after = after.trim_prefix(b"-").trim_ascii_start();
        let quote = after.first().copied().filter(|first| b"'\"".contains(first));
        let mut length = 1;
        while let Some(&byte) = after.get(length) {
            let is_end = quote.map_or(byte.is_ascii_whitespace(), |quote| byte == quote);
            if is_end && after[length - 1] != b'\\' {
                break;
            }
            length += 1;
        }
        bytes += BYTES_BESIDE_DELIMITER + length;
        if bytes > 1000 {
            return true;
        }
    }
    false
}

pub fn children(node: Node) -> Vec<Node> {
    node.children(&mut node.walk()).collect()
}

pub fn field<'tree>(node: Node<'tree>, name: &str) -> Vec<Node<'tree>> {
    node.children_by_field_name(name, &mut node.walk()).collect()
}

/// The statements of a script that a shell runs before it comes to a line that is not understood.
pub fn sound_statements(tree: &Tree) -> Vec<Node<'_>> {
    let root = tree.root_node();
    if root.is_error() {
        return Vec::new();
    }
    let mut statements = children(root);
    if let Some(faulty) = statements.iter().find(|node| node.has_error()) {
        let row = faulty.start_position().row;
        statements.retain(|node| node.end_position().row < row);
    }
    statements
}

/// Where each word is. The parser cuts some words in two.
pub fn word_ranges(nodes: &[Node], script: &[u8]) -> Vec<Range<usize>> {
    let mut ranges: Vec<Range<usize>> = Vec::new();
    for node in nodes {
        match ranges.last_mut() {
            Some(last) if matches!(script.get(last.end..node.start_byte()), Some(b"" | b"\\\n")) => {
                last.end = node.end_byte();
            }
            _ => ranges.push(node.byte_range()),
        }
    }
    ranges
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Joint {
    And,
    Or,
    Pipe,
}

/// One statement in a chain such as `a && b | c > d`.
pub struct Link<'tree> {
    /// What joins it to the link before. The first has `And`.
    pub joint: Joint,
    /// `None` for a bare redirection.
    pub statement: Option<Node<'tree>>,
    pub redirections: Vec<Node<'tree>>,
    /// Arguments that follow a redirection.
    pub late_arguments: Vec<Node<'tree>>,
}

/// Lays a chain out from left to right. In the tree a redirection holds the whole chain before it, and a
/// here-document holds the rest of its line.
pub fn chain(node: Node) -> Vec<Link> {
    let new_link =
        |joint| Link { joint, statement: None, redirections: Vec::new(), late_arguments: Vec::new() };
    let mut links = Vec::new();
    let mut link = new_link(Joint::And);
    let mut pending = vec![node];
    while let Some(node) = pending.pop() {
        let mut joint = None;
        match node.kind() {
            "&&" => joint = Some(Joint::And),
            "||" => joint = Some(Joint::Or),
            "|" | "|&" => joint = Some(Joint::Pipe),
            "list" | "pipeline" | "redirected_statement" => pending.extend(children(node).into_iter().rev()),
            "heredoc_redirect" => {
                let arguments = field(node, "argument");
                let parts = children(node).into_iter().rev();
                match arguments.is_empty() {
                    true => pending.extend(parts),
                    false => link.late_arguments.extend(arguments),
                }
            }
            "file_redirect" => link.redirections.push(node),
            "herestring_redirect" | "file_descriptor" | "comment" => {}
            kind if kind.starts_with("heredoc_") || !node.is_named() => {}
            _ => link.statement = Some(node),
        }
        if let Some(joint) = joint {
            links.push(std::mem::replace(&mut link, new_link(joint)));
        }
    }
    links.push(link);
    links
}
