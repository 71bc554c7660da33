//! What CUDA's errors mean, and how to find them in a log. Nothing here reads a file or calls the driver.
//!
//! The knowledge lies in `data/`. A log is cleaned (`clean`), searched for known errors (`scan`) and read for
//! clues (`facts`); the clues then choose and fill in the causes of the first real error (`answer`).
//!
//! Internal to cuvet: this interface changes without notice.

#![forbid(unsafe_code)]

mod answer;
pub mod api;
mod clean;
mod facts;
mod knowledge;
mod lookup;
mod scan;
mod template;
mod versions;

pub use answer::{Cause, Explanation, Name, Sighting, Step};
pub use lookup::{error_names, look_up};

use facts::Facts;

/// The first real error in a log or a message, whatever its encoding and decoration.
pub fn explain_log(log: &[u8]) -> Option<Explanation> {
    let text = clean::clean(log);
    let scan = scan::scan(&text);
    scan.hits.iter().find_map(|hit| {
        let facts = Facts::gather(&text, hit, &scan.clue_lines);
        facts.satisfy(hit.when).then(|| Explanation::in_log(&text, hit, &scan.hits, &facts))
    })
}

/// The ids of the messages that are recognised besides the numbered codes.
pub fn message_ids() -> impl Iterator<Item = &'static str> {
    knowledge::MESSAGES.iter().filter_map(|entry| entry.id.as_deref())
}
