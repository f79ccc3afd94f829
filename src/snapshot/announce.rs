//! What the user is told about data that a workspace has begun to store.

use indicatif::DecimalBytes;

use crate::base::Base;
use crate::error::Result;
use crate::model::{LeftOut, Mark, RelPath, State, When, Workspace, some_of};
use crate::store::{Tx, listings, versions, workspaces};
use crate::workspace::listing::Listing;
use crate::workspace::rules::outermost;

/// Returns what has not been told yet, and notes that it has.
pub fn take_data_news(tx: &Tx, base: &Base, workspace: &Workspace) -> Result<Option<String>> {
    if !base.settings.capture.data
        || workspaces::marked(tx, workspace.id, Mark::Announced)?.contains(&RelPath::ROOT)
    {
        return Ok(None);
    }
    // This runs at every prompt of a workspace that has no data, so it does not go through the versions.
    let top = listings::page(tx, workspace.id, &RelPath::ROOT, b"")?.unwrap_or_default();
    let load = Listing::parse(&top).unwrap_or_default().data_load;
    if load.files == 0 {
        return Ok(None);
    }
    let mut taken = Vec::new();
    let mut refused = Vec::new();
    for (path, version) in versions::versions_below(tx, workspace.id, &RelPath::ROOT, When::Latest)? {
        match version.state {
            State::LeftOut(LeftOut::NoRoom) => refused.push(path),
            State::LeftOut(reason) if reason != LeftOut::NoTime => {}
            _ if version.is_data => taken.push(path),
            _ => {}
        }
    }
    if taken.is_empty() {
        return Ok(None);
    }
    workspaces::mark(tx, workspace.id, Mark::Announced, &RelPath::ROOT)?;
    let mut news = format!(
        "ignored data is checkpointed too: {} ({}). `ckpt config set capture.data false` turns that off",
        some_of(outermost(taken).iter()),
        DecimalBytes(load.bytes)
    );
    if !refused.is_empty() {
        news += &format!(". There is no room for {}", some_of(refused.iter()));
    }
    Ok(Some(news))
}
