//! `ckpt status`.

#[derive(clap::Args)]
pub struct Status {}

impl Status {
    pub fn run(self, _: &mut super::Context) -> crate::error::Result<()> {
        Err(crate::error::Error::new("not built yet"))
    }
}
