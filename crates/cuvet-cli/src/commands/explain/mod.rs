//! `cuvet explain`.

use cuvet_rules::Rule;

use crate::render::{self, BOLD, paint};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A rule's name
    query: String,
}

pub(crate) fn run(args: Args) -> anyhow::Result<u8> {
    let rule = Rule::named(&args.query);
    render::print_text(|out| match rule {
        Some(rule) => {
            writeln!(out, "{} ({})\n\n{}", paint(BOLD, rule.name), rule.severity, rule.manual())
        }
        None => writeln!(out, "Nothing here is recognised."),
    })?;
    Ok(u8::from(rule.is_none()))
}
