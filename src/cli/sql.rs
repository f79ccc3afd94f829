//! `ckpt sql`.

#[derive(clap::Args)]
pub struct Sql {}

impl Sql {
    pub fn run(self, _: &mut super::Context) -> crate::error::Result<()> {
        Err(crate::error::Error::new("not built yet"))
    }
}
