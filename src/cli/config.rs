//! `ckpt config`.

#[derive(clap::Args)]
pub struct Config {}

impl Config {
    pub fn run(self, _: &mut super::Context) -> crate::error::Result<()> {
        Err(crate::error::Error::new("not built yet"))
    }
}
