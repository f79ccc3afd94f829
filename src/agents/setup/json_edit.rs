//! Edits of a user's JSON file that can be taken back to the byte.
//!
//! The syntax tree's own `append` and `remove` lay the whole object out anew. These touch only the
//! member, its comma and the space before it.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstContainerNode, CstInputValue, CstNode, CstRootNode};

/// A JSON text, and the edits made to it so far.
pub struct Document {
    pub text: String,
}

/// An object or a list, in a tree of its own. An edit uses it up.
struct Container {
    root: CstRootNode,
    node: CstNode,
}

impl Document {
    /// The text of the value that `path` leads to, by names and indexes.
    pub fn text_at(&self, path: &[&str]) -> Option<String> {
        Some(self.container(path)?.node.to_string())
    }

    /// Adds `member` at the end of the object or list at `path`.
    ///
    /// A first member follows its bracket after one space. What ckpt writes whole never starts so, and thus
    /// the user's empty object or list is not mistaken for ckpt's later.
    pub fn append(&mut self, path: &[&str], member: &str) -> Option<()> {
        let container = self.container(path)?;
        let indent = "  ".repeat(path.len() + 1);
        let mut parts = container.parts();
        match container.members().last() {
            Some(last) => parts.insert(last.child_index() + 1, format!(",\n{indent}{member}")),
            None => parts.insert(1, format!(" {member}")),
        }
        self.text = container.replace(parts.concat())?;
        Some(())
    }

    /// Removes the member at `path`, which reverses [`Self::append`].
    pub fn remove(&mut self, path: &[&str]) -> Option<()> {
        let (name, above) = path.split_last()?;
        let container = self.container(above)?;
        let own = member(&container.node, name)?.child_index();
        let places: Vec<usize> = container.members().iter().map(CstNode::child_index).collect();
        let previous = places.iter().rfind(|place| **place < own);
        let next = places.iter().find(|place| **place > own);
        let removed = match (previous, next) {
            (Some(previous), _) => previous + 1..own + 1,
            (None, Some(next)) => own..*next,
            (None, None) => 1..own + 1,
        };
        let mut parts = container.parts();
        parts.drain(removed);
        self.text = container.replace(parts.concat())?;
        Some(())
    }

    /// Puts `json` in place of the object or list at `path`.
    pub fn replace(&mut self, path: &[&str], json: &str) -> Option<()> {
        self.text = self.container(path)?.replace(json.to_owned())?;
        Some(())
    }

    /// Sets a property that the object at `path` already has.
    pub fn set_string(&mut self, path: &[&str], name: &str, value: &str) -> Option<()> {
        let container = self.container(path)?;
        container.node.as_object()?.get(name)?.set_value(value.into());
        self.text = container.root.to_string();
        Some(())
    }

    fn container(&self, path: &[&str]) -> Option<Container> {
        let root = CstRootNode::parse(&self.text, &ParseOptions::default()).ok()?;
        let mut node = root.value()?;
        for name in path {
            node = member(&node, name)?;
            if let Some(property) = node.as_object_prop() {
                node = property.value()?;
            }
        }
        Some(Container { root, node })
    }
}

/// An object's property by its name, or a list's element by its index.
fn member(node: &CstNode, name: &str) -> Option<CstNode> {
    match node.as_object() {
        Some(object) => object.get(name).map(CstNode::from),
        None => node.as_array()?.elements().into_iter().nth(name.parse().ok()?),
    }
}

impl Container {
    fn members(&self) -> Vec<CstNode> {
        self.node.children_exclude_trivia_and_tokens()
    }

    /// The text of each bracket, member, comma, comment and space.
    fn parts(&self) -> Vec<String> {
        self.node.children().iter().map(CstNode::to_string).collect()
    }

    /// Returns the document's text with `json` in this container's place.
    fn replace(self, json: String) -> Option<String> {
        // A number is the one kind of input that is written just as it is given.
        let verbatim = CstInputValue::Number(json);
        match self.node {
            CstNode::Container(CstContainerNode::Object(object)) => object.replace_with(verbatim)?,
            CstNode::Container(CstContainerNode::Array(list)) => list.replace_with(verbatim)?,
            _ => return None,
        };
        Some(self.root.to_string())
    }
}
