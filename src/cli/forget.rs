//! `ckpt forget`.

#[derive(clap::Args)]
pub struct Forget {}

impl Forget {
    pub fn run(self, _: &mut super::Context) -> crate::error::Result<()> {
        Err(crate::error::Error::new("not built yet"))
    }
}
