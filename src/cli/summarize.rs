//! `ckpt summarize`.

#[derive(clap::Args)]
pub struct Summarize {}

impl Summarize {
    pub fn run(self, _: &mut super::Context) -> crate::error::Result<()> {
        Err(crate::error::Error::new("not built yet"))
    }
}
