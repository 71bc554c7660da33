//! Modules and libraries, their kernels and their globals.

use std::ptr::null_mut;
use std::sync::Arc;

use cuvet_sys::{CUlibrary, CUmodule, Entry};

use super::{Call, context};
use crate::driver::ask;
use crate::image::{self, Kept};
use crate::report::{Allocation, Detail, Kind, Memory, Object};
use crate::table::{lock, mix_text};
use crate::{os, stack};

pub(super) fn load(call: &mut Call, kind: Kind) {
    let loaded = call.forward();
    let source = call.args[1];
    let path =
        matches!(call.entry, Entry::cuModuleLoad | Entry::cuLibraryLoadFromFile).then(|| os::c_path(source));
    let read = |limit| match &path {
        Some(path) => image::from_file(path.as_ref()?, limit),
        None => stack::with_loader(|| image::from_memory(source, limit)),
    };
    let name = path.iter().flatten().map(|path| path.to_string_lossy().into_owned()).next();
    if !loaded {
        let key = name.as_deref().map_or(0, mix_text);
        return call.failed(key, |_| Detail::Image((name, read(image::ONE_REFUSED).map(Arc::new))));
    }
    let context = (kind == Kind::Module).then(|| context::working(call.process)).flatten();
    let mut module = Object { name, ..Object::new(kind, call.output(0), Some(call.site()), context) };
    module.local.0.image = Kept::new(read);
    call.process.objects.add(module);
}

fn lookup_failed(call: &mut Call, symbol: Option<String>, holder: Option<Arc<Object>>) {
    let key = symbol.as_deref().map_or(0, mix_text);
    call.failed(key, |_| {
        Detail::Image((symbol, holder.and_then(|holder| holder.local.0.image.as_ref()?.get())))
    });
}

/// The module, library or kernel that a lookup starts from.
fn holder(call: &Call) -> Option<Arc<Object>> {
    let (at, kind) = call.plan.handles[0];
    if call.succeeded() {
        call.process.objects.revive(call.args[at]);
    }
    call.process.objects.live(call.args[at], kind)
}

/// Records the handle that a lookup gave. It has no site of its own: frameworks look up kernels all the time.
fn add_member(
    call: &mut Call,
    kind: Kind,
    holder: Option<Arc<Object>>,
    name: impl FnOnce() -> Option<String>,
) {
    let (process, handle) = (call.process, call.output(0));
    if process.objects.live(handle, kind).is_some() {
        return;
    }
    let context = match (kind, holder.as_ref().and_then(|holder| holder.context.clone())) {
        (Kind::Kernel, _) => None,
        (_, Some(context)) => Some(context),
        _ => holder.as_ref().and_then(|_| context::working(process)),
    };
    let made = holder.as_ref().and_then(|holder| holder.made.clone());
    let mut member = Object { name: name(), ..Object::new(kind, handle, made, context) };
    member.name.iter().for_each(|name| process.shared.add_name(handle, name));
    if let Some(holder) = holder {
        member.local.0.image = holder.local.0.image.clone();
        member.local.0.holder = Arc::downgrade(&holder);
    }
    process.objects.add(member);
}

pub(super) fn find_kernel(call: &mut Call, kind: Kind) {
    let (found, holder, name) = (call.forward(), holder(call), call.args[2]);
    if found {
        add_member(call, kind, holder, || os::c_string(name))
    } else {
        lookup_failed(call, os::c_string(name), holder)
    }
}

/// A library's kernel or module, as it is in the current context.
pub(super) fn derive(call: &mut Call, kind: Kind) {
    let found = call.forward();
    // Libraries ask for the same function at every step.
    if found && call.process.objects.live(call.output(0), kind).is_some() {
        return;
    }
    let holder = holder(call);
    let name = holder.as_ref().and_then(|holder| holder.name.clone());
    if found {
        add_member(call, kind, holder, || name)
    } else {
        lookup_failed(call, name.filter(|_| kind == Kind::Function), holder)
    }
}

pub(super) fn find_global(call: &mut Call) {
    let (found, holder, name) = (call.forward(), holder(call), call.args[3]);
    if !found {
        return lookup_failed(call, os::c_string(name), holder);
    }
    let (base, allocations) = (call.output(0), &call.process.allocations);
    if base == 0
        || allocations.recorded(base).is_some_and(|known| known.base == base && known.ended.is_none())
    {
        return;
    }
    // The program need not have asked for the size.
    let (from, symbol) = (call.args[2] as usize, name as *const _);
    let size: Option<usize> = match call.entry {
        Entry::cuLibraryGetGlobal => {
            ask!(out => cuLibraryGetGlobal(null_mut(), out, CUlibrary(from), symbol))
        }
        Entry::cuLibraryGetManaged => {
            ask!(out => cuLibraryGetManaged(null_mut(), out, CUlibrary(from), symbol))
        }
        _ => ask!(out => cuModuleGetGlobal_v2(null_mut(), out, CUmodule(from), symbol)),
    };
    let (Some(size @ 1..), Some(mut holder)) = (size, holder) else { return };
    // A library's module goes when the library is unloaded.
    holder = holder.local.0.holder.upgrade().unwrap_or(holder);
    lock(&holder.local.0.globals).push(base);
    allocations.add(Allocation {
        base,
        size: size as u64,
        kind: Memory::Global,
        name: os::c_string(name).map(Arc::new),
        made: call.site(),
        context: context::working(call.process).filter(|_| call.entry != Entry::cuLibraryGetManaged),
        ended: None,
        freed_on: None,
    });
}
