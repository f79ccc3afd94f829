//! `ckpt search`.

#[derive(clap::Args)]
pub struct Search {}

impl Search {
    pub fn run(self, _: &mut super::Context) -> crate::error::Result<()> {
        Err(crate::error::Error::new("not built yet"))
    }
}
