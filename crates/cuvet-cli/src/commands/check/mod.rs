//! `cuvet check`.

#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) fn run(_: Args) -> anyhow::Result<u8> {
    anyhow::bail!("this build has no `check`")
}
