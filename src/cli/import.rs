//! `ckpt import`.

#[derive(clap::Args)]
pub struct Import {}

impl Import {
    pub fn run(self, _: &mut super::Context) -> crate::error::Result<()> {
        Err(crate::error::Error::new("not built yet"))
    }
}
