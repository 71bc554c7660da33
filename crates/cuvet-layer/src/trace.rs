//! Calls as text, and for `--trace` the latest ones.

use std::collections::VecDeque;
use std::sync::Mutex;

use crate::calls::Call;
use crate::exports::parameter_types;
use crate::os;
use crate::plan::{Role, handle_kind, output_kind};
use crate::report::Kind;
use crate::table::lock;

const CALLS_KEPT: usize = 24;

/// Each line with how often it came in a row.
#[derive(Default)]
pub(crate) struct Trace(Mutex<VecDeque<(String, u64)>>);

impl Trace {
    /// Leaves out queries that worked: a training step makes twenty for each launch.
    pub(crate) fn record(&self, call: &Call) {
        let name = call.entry.name();
        let query = matches!(call.plan.role, Role::Plain | Role::ProcAddress | Role::Reveal(_))
            && ["Get", "Is", "Query", "Exchange"].iter().any(|word| name.contains(word));
        let Some(status) = call.status.filter(|status| !(query && status.is_success())) else { return };
        let result = if status.is_success() { String::new() } else { format!(" = {status}") };
        let line = format!("[{}] {}{result}", call.thread.id(), decode(call));
        let mut lines = lock(&self.0);
        match lines.back_mut() {
            Some((last, count)) if *last == line => *count += 1,
            _ => lines.push_back((line, 1)),
        }
        if lines.len() > CALLS_KEPT {
            lines.pop_front();
        }
    }

    pub(crate) fn lines(&self) -> Vec<String> {
        let line = |(line, count): &(String, u64)| match count {
            1 => line.clone(),
            _ => format!("{line} ({count} times)"),
        };
        lock(&self.0).iter().map(line).collect()
    }
}

/// `cuMemAlloc(dptr -> 0x7f0000000000, bytes: 1024)`.
pub(crate) fn decode(call: &Call) -> String {
    let argument = |((name, &kind), &value): ((&&str, &&str), &u64)| {
        let kind = &*kind.replace(char::is_whitespace, "");
        let output = output_kind(kind).is_some() || ["*mutCUdeviceptr", "*mut*mutc_void"].contains(&kind);
        let written = call.succeeded() && !matches!(call.plan.role, Role::Launch | Role::Access);
        let kernel = || call.thread.process.objects.get(value, Kind::Function)?.name.clone();
        match kind {
            _ if output && written && os::is_readable(value) => {
                // SAFETY: the driver has just written through it.

                format!("{name} -> {:#x}", unsafe { (value as *const u64).read_unaligned() })
            }
            "*constc_char" if let Some(text) = os::c_string(value) => format!("{name}: {text:?}"),
            "CUfunction" | "CUkernel" if let Some(symbol) = kernel() => format!("{name}: {symbol}"),
            "i32" | "CUdevice" => format!("{name}: {}", value as i32),
            "f32" => format!("{name}: {}", f32::from_bits(value as u32)),
            _ if value != 0
                && (kind.starts_with('*') || kind == "CUdeviceptr" || handle_kind(kind).is_some()) =>
            {
                format!("{name}: {value:#x}")
            }
            _ => format!("{name}: {value}"),
        }
    };
    let arguments = call.entry.parameters().iter().zip(parameter_types(call.entry)).zip(call.args);
    format!("{}({})", call.entry.name(), arguments.map(argument).collect::<Vec<_>>().join(", "))
}
