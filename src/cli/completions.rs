//! `ckpt completions`.

#[derive(clap::Args)]
pub struct Completions {}

impl Completions {
    pub fn run(self, _: &mut super::Context) -> crate::error::Result<()> {
        Err(crate::error::Error::new("not built yet"))
    }
}
