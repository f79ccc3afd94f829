//! `ckpt blame`, and `ckpt log -- PATH`.

pub fn log_paths(
    _: &mut super::Context,
    _: Option<&str>,
    _: &[std::path::PathBuf],
) -> crate::error::Result<()> {
    Err(crate::error::Error::new("not built yet"))
}

#[derive(clap::Args)]
pub struct Blame {}

impl Blame {
    pub fn run(self, _: &mut super::Context) -> crate::error::Result<()> {
        Err(crate::error::Error::new("not built yet"))
    }
}
