//! `ckpt cleanup`.

#[derive(clap::Args)]
pub struct Cleanup {}

impl Cleanup {
    pub fn run(self, _: &mut super::Context) -> crate::error::Result<()> {
        Err(crate::error::Error::new("not built yet"))
    }
}

#[derive(clap::Args)]
pub struct Pin {}

impl Pin {
    pub fn run(self, _: &mut super::Context) -> crate::error::Result<()> {
        Err(crate::error::Error::new("not built yet"))
    }
}

#[derive(clap::Args)]
pub struct Unpin {}

impl Unpin {
    pub fn run(self, _: &mut super::Context) -> crate::error::Result<()> {
        Err(crate::error::Error::new("not built yet"))
    }
}
