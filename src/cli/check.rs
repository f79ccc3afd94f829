//! `ckpt check`.

#[derive(clap::Args)]
pub struct Check {}

impl Check {
    pub fn run(self, _: &mut super::Context) -> crate::error::Result<()> {
        Err(crate::error::Error::new("not built yet"))
    }
}

#[derive(clap::Args)]
pub struct Backup {}

impl Backup {
    pub fn run(self, _: &mut super::Context) -> crate::error::Result<()> {
        Err(crate::error::Error::new("not built yet"))
    }
}
