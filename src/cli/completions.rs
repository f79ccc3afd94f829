//! `ckpt completions` and `man`.

use clap::{Args, Command};
use clap_complete::Shell;

use super::Context;
use crate::error::Result;

/// Print a shell's completion script
#[derive(Args)]
#[command(after_help = "Examples:
  ckpt completions bash > ~/.local/share/bash-completion/completions/ckpt
  ckpt completions fish > ~/.config/fish/completions/ckpt.fish")]
pub struct Completions {
    /// The shell
    #[arg(ignore_case = true)]
    shell: Shell,
}

/// Print the man page
#[derive(Args)]
#[command(after_help = "Example:\n  ckpt man > ~/.local/share/man/man1/ckpt.1")]
pub struct Man {}

impl Completions {
    pub fn run(self, cx: &mut Context, mut ckpt: Command) -> Result<()> {
        // The generator panics if a write fails, as on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut ckpt, "ckpt", &mut script);
        Ok(cx.out.write_all(&script)?)
    }
}

impl Man {
    pub fn run(self, cx: &mut Context, ckpt: Command) -> Result<()> {
        let mut ckpt = ckpt.disable_help_subcommand(true);
        ckpt.build();
        let page = clap_mangen::Man::new(ckpt.clone());
        page.render_title(&mut cx.out)?;
        page.render_name_section(&mut cx.out)?;
        page.render_synopsis_section(&mut cx.out)?;
        page.render_description_section(&mut cx.out)?;
        page.render_options_section(&mut cx.out)?;
        // One page holds every command, each as a section with its own help.
        for command in ckpt.get_subcommands().filter(|command| !command.is_hide_set()) {
            let help = command
                .clone()
                .term_width(90)
                .mut_args(|arg| if arg.is_global_set() { arg.hide(true) } else { arg })
                .render_long_help()
                .to_string();
            let mut section = clap_mangen::roff::Roff::new();
            section
                .control("SH", [format!("CKPT {}", command.get_name().to_uppercase()).as_str()])
                .control("nf", []);
            for line in help.lines() {
                section.text([clap_mangen::roff::roman(line)]);
            }
            cx.out.write_all(section.control("fi", []).to_roff().as_bytes())?;
        }
        Ok(())
    }
}
