//! `cuvet doctor`.

#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) fn run(_: Args) -> anyhow::Result<u8> {
    anyhow::bail!("this build has no `doctor`")
}

pub(crate) fn probe() -> anyhow::Result<u8> {
    cuvet_host::probe::answer(&mut std::io::stdout())?;
    Ok(0)
}
