//! `ckpt export`.

#[derive(clap::Args)]
pub struct Export {}

impl Export {
    pub fn run(self, _: &mut super::Context) -> crate::error::Result<()> {
        Err(crate::error::Error::new("not built yet"))
    }
}
