//! Not built yet.

/// Takes deleted messages out of the index. With `for_good`, no trace of changed or deleted text stays in it.
pub fn prune(_: &super::Db, _for_good: bool) -> crate::error::Result<()> {
    Ok(())
}
