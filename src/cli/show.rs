//! `ckpt show`.

#[derive(clap::Args)]
pub struct Show {}

impl Show {
    pub fn run(self, _: &mut super::Context) -> crate::error::Result<()> {
        Err(crate::error::Error::new("not built yet"))
    }
}

#[derive(clap::Args)]
pub struct Diff {}

impl Diff {
    pub fn run(self, _: &mut super::Context) -> crate::error::Result<()> {
        Err(crate::error::Error::new("not built yet"))
    }
}
