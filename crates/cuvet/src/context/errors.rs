//! What is said when a context is the trouble.

use cuvet_rules::{Finding, history};
use cuvet_sys::{CUcontext, CallError};

use super::{Context, Kind};
use crate::{Error, Result};

impl Context {
    /// The cause of a failed call in this context.
    #[cold]
    pub(crate) fn explain(&self, error: CallError) -> Error {
        match error {
            CallError::Failed(call, code) if code.is_fault() => {
                Error::new(self.0.suspects.blame(call, code)).with_code(code)
            }
            CallError::Failed(_, code) if !self.is_alive() => self.dead().with_code(code),
            _ => self.driver().explain(error),
        }
    }

    #[cold]
    pub(super) fn dead(&self) -> Error {
        if let Some(error) = self.driver().forked() {
            return error;
        }
        let device = self.device().ordinal();
        Error::new(match self.0.kind {
            Kind::Primary => history::DEVICE_RESET
                .finding(format!("other code has reset device {device}, which destroyed {self}"))
                .note("all its buffers, modules, streams and events are gone; cuvet never resets a device")
                .help("remove the call of `cudaDeviceReset`; `cuvet run` shows which library makes it")
                .help(format!("or start afresh with `Context::primary({device})`")),
            Kind::Created(_) | Kind::Adopted => history::DESTROYED_CONTEXT
                .finding(format!("other code has destroyed {self}"))
                .note("all its buffers, modules, streams and events are gone")
                .help("drop them before the context's owner calls `cuCtxDestroy`; `cuvet run` shows where it does"),
        })
    }

    /// `object` belongs to `owner`, and is used with `partner`, which belongs to this context.
    #[cold]
    pub(crate) fn foreign(&self, owner: &Self, (object, partner): (String, &str)) -> Error {
        if let Some(dead) = [owner, self].into_iter().find(|context| !context.is_alive()) {
            let lost = if dead == owner { &object } else { partner };
            return dead.dead().with_notes([format!("{lost} was in that context")]);
        }
        let help = match owner.device() == self.device() {
            true => "make both from one `Context`",
            false => "make both from one `Context`; data reaches another device by way of the host",
        };
        Error::new(mismatch(&object, &owner.to_string(), &format!("{partner} belongs to {self}")).help(help))
    }

    /// Fails unless `owner`, the handle of `object`'s context, is this context's.
    pub(crate) fn require_raw(&self, owner: CUcontext, object: &str) -> Result<()> {
        if owner == self.handle() {
            return Ok(());
        }
        let owner =
            self.driver().adopt(owner).map_or(format!("context {:#x}", owner.0), |known| known.to_string());
        let finding = mismatch(object, &owner, &format!("it is borrowed for {self}"));
        Err(Error::new(finding.help("work in its owner's context: `Context::current()` gives the caller's")))
    }

    /// Fails unless the memory at `address`, of this `device` and `owner`, is this context's to use.
    pub(crate) fn require_memory(&self, address: u64, device: u32, owner: CUcontext) -> Result<()> {
        let object = format!("the memory at {address:#x}");
        if device != self.device().ordinal() {
            let finding =
                mismatch(&object, &format!("device {device}"), &format!("it is borrowed for {self}"));
            return Err(Error::new(
                finding.help(format!("work on the memory's device: `Context::primary({device})`")),
            ));
        }
        if owner.is_null() { Ok(()) } else { self.require_raw(owner, &object) }
    }
}

fn mismatch(object: &str, owner: &str, but: &str) -> Finding {
    history::FOREIGN_CONTEXT.finding(format!("{object} belongs to {owner}, but {but}"))
}
