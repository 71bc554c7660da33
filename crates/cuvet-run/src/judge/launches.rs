//! Launches: refused ones, accepted ones with doubtful pointers, and those under way at a fault.

use cuvet_image::Param;
use cuvet_image::names::{Name, Shape};
use cuvet_layer::report::{Argument, Launch, Memory, Request};
use cuvet_rules::history::{self, Use};
use cuvet_rules::usage::{self, Api, Geometry, Limits, Signature};
use cuvet_rules::{Finding, Severity};
use cuvet_sys::*;

use super::{Judge, facts};
use crate::places::Origin;

fn signature(symbol: Option<&str>, params: &[(u32, u32)]) -> Signature {
    let params: Vec<Param> =
        params.iter().map(|&(offset, size)| Param { offset, size, pointer: false }).collect();
    Signature::new(
        Name::of(symbol.filter(|symbol| !symbol.is_empty()).unwrap_or("an unnamed kernel")),
        &params,
    )
}

/// Whether the parameter is a pointer to data, if its type is known. The address of a device function is a small number.
fn is_pointer(signature: &Signature, argument: &Argument) -> Option<bool> {
    let ty =
        signature.params.get(argument.index as usize)?.ty.as_ref().filter(|_| argument.field.is_none())?;
    match ty.shape {
        Shape::Opaque => None,
        Shape::Pointer(_) => Some(!ty.text.contains("(*")),
        _ => Some(false),
    }
}

/// The kernels of template libraries have names that fill a screen.
fn brief(name: &Name) -> String {
    const LONGEST: usize = 120;
    let shortened = || {
        let cut = name.name().char_indices().nth(LONGEST).map(|(end, _)| format!("{}…", &name.name()[..end]));
        cut.unwrap_or_else(|| name.name().to_owned())
    };
    if name.signature().len() <= LONGEST { name.signature().to_owned() } else { shortened() }
}

/// The two ends of a range have one type.
fn ends_a_range(signature: &Signature, argument: &Argument) -> bool {
    let ty = |index: u32| Some(&signature.params.get(index as usize)?.ty.as_ref()?.text);
    argument.after_range
        && (argument.field.is_some() || ty(argument.index) == ty(argument.index.wrapping_sub(1)))
}

impl Judge<'_> {
    pub(super) fn request(&mut self, request: &Request) -> Option<Finding> {
        let symbol = request.symbol.as_deref();
        let signature = signature(symbol, request.params.as_deref().unwrap_or_default());
        let code = self.incident.status?;
        if let Some(finding) = self.image(code, symbol, request.image.as_deref()) {
            return Some(finding);
        }
        if !matches!(
            code,
            CUresult::SUCCESS
                | CUresult::INVALID_VALUE
                | CUresult::LAUNCH_OUT_OF_RESOURCES
                | CUresult::INVALID_CLUSTER_SIZE
        ) {
            return None;
        }
        let sizes =
            |sizes: &[u32]| std::array::from_fn(|axis| sizes.get(axis).map_or(1, |&size| size.into()));
        let geometry = Geometry {
            grid: sizes(&request.grid),
            block: sizes(&request.block),
            shared: request.shared_memory.into(),
        };
        let refused =
            || usage::check_launch(signature.name.signature(), &geometry, &self.limits(request), Api::Driver);
        let packed = request.packed.filter(|_| request.params.is_some());
        (!code.is_success())
            .then(refused)
            .flatten()
            .or_else(|| usage::packed_size(&signature, packed? as usize))
    }

    fn limits(&self, request: &Request) -> Limits {
        let of_kernel = |id| facts::attribute(&request.attributes, id);
        let mut limits = Limits {
            kernel_threads: of_kernel(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK).map(u64::from),
            registers: of_kernel(CU_FUNC_ATTRIBUTE_NUM_REGS),
            static_shared: of_kernel(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES).unwrap_or(0).into(),
            dynamic_shared: of_kernel(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES).map(u64::from),
            opt_in_shared: self
                .gpu_attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)
                .map(u64::from),
            ..Limits::default()
        };
        if let Some(kernel) =
            request.symbol.as_deref().and_then(|symbol| self.declared(symbol, request.image.as_deref()?))
        {
            limits = limits.declared_by(&kernel);
        }
        limits
    }

    /// The kernel might not use a pointer, so these are warnings; what libraries pass must be stronger evidence still.
    pub(super) fn accepted_launches(&mut self, launches: &[Launch]) -> Vec<Finding> {
        let mut findings = Vec::new();
        for launch in launches {
            let signature = signature(launch.symbol.as_deref(), &launch.params);
            for argument in &launch.arguments {
                if self.is_worth_a_warning(&signature, argument)
                    && let Some(finding) = self.suspicion(launch, &signature, argument)
                {
                    // A graph's copy surely uses its pointers.
                    let sure = launch.in_graph && launch.symbol.is_none();
                    let unsaid = !argument.foreign && finding.rule != usage::ARGUMENT_TYPE.name;
                    findings.push(match sure {
                        true => finding,
                        false => finding.with_severity(Severity::Warning).notes(unsaid.then_some(
                            "the driver accepts this launch, and the kernel may corrupt memory or fault",
                        )),
                    });
                }
            }
        }
        findings
    }

    fn is_worth_a_warning(&mut self, signature: &Signature, argument: &Argument) -> bool {
        let (pointer, typed) = (&argument.pointer, is_pointer(signature, argument));
        let freed = pointer.allocation.as_ref().filter(|allocation| allocation.ended.is_some());
        if self.caller.origin != Origin::User {
            // Libraries leave stale pointers in the unused parts of their structs, and pass the ends of buffers.
            let at_an_end =
                pointer.below.as_ref().is_some_and(|below| below.base + below.size == pointer.address);
            return freed.is_some_and(|freed| {
                let users =
                    freed.base == pointer.address && self.places.caller(&freed.made).origin == Origin::User;
                !ends_a_range(signature, argument) && (users || argument.field.is_none() && !at_an_end)
            });
        }
        match typed {
            _ if freed.is_some() || argument.foreign => !ends_a_range(signature, argument),
            Some(true) => pointer.readable || pointer.address < 1 << 16,
            // A smaller value may be a size that happens to be an address too.
            None => pointer.readable && pointer.address >= 1 << 32 && !signature.typed,
            Some(false) => false,
        }
    }

    /// What is wrong with an argument, if it is a pointer that the kernel uses.
    fn suspicion(&mut self, launch: &Launch, signature: &Signature, argument: &Argument) -> Option<Finding> {
        let (found, index, typed) =
            (&argument.pointer, argument.index as usize, is_pointer(signature, argument));
        let what = match (argument.field, &launch.symbol) {
            (_, None) if launch.in_graph => {
                format!("the {} of a copy or memset", ["destination", "source"][index % 2])
            }
            (Some(offset), _) => format!("the field at offset {offset} of {}", signature.argument(index)),
            _ => signature.argument(index),
        };
        let what = if launch.in_graph { format!("{what}, replayed in a graph,") } else { what };
        let pointer = Use { what, address: found.address };
        match &found.allocation {
            Some(recorded) if argument.foreign => {
                let allocation = facts::allocation(self.places, recorded);
                let (owner, current) =
                    (self.object(recorded.context.as_ref()?), self.object(self.incident.context.as_ref()?));
                let finding = history::foreign_memory(&pointer, &allocation, &owner, &current)?;
                Some(self.with_switch(finding, &current))
            }
            Some(recorded) if recorded.kind != Memory::Reserved => {
                let finding = history::freed_pointer(&pointer, &facts::allocation(self.places, recorded))?;
                let order = recorded.freed_on.filter(|_| !launch.in_graph).map(|stream| {
                    match stream == launch.stream {
                        true => {
                            "it was freed earlier on the same stream, so it is gone before the kernel runs"
                        }
                        false => {
                            "it was freed earlier on another stream, so it may be gone before the kernel runs"
                        }
                    }
                });
                Some(finding.notes(order))
            }
            _ if typed == Some(false) => None,
            _ if found.readable => {
                let reachable = self.gpu_attribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS) == Some(1);
                (!reachable && (typed.is_some() || found.address >= 1 << 32))
                    .then(|| history::host_pointer(&pointer))
            }
            // Optional arguments are null all the time.
            _ if found.address == 0 => {
                let likely = self.memory.failed_allocation.is_some()
                    || typed.is_some() && self.caller.origin == Origin::User;
                self.null_pointer(&pointer).filter(|_| likely)
            }
            _ if typed.is_none() && found.allocation.is_none() => None,
            _ => usage::number_for_pointer(signature, index, found.address)
                .or_else(|| Some(self.unknown_pointer(&pointer, found))),
        }
    }

    pub(super) fn fault(&mut self, code: CUresult, launches: &[Launch], sync: bool) -> Finding {
        let addressing = matches!(
            code,
            CUresult::ILLEGAL_ADDRESS | CUresult::MISALIGNED_ADDRESS | CUresult::INVALID_ADDRESS_SPACE
        );
        let mut candidate = |launch: &Launch| {
            let signature = signature(launch.symbol.as_deref(), &launch.params);
            // Memory of another context on the same GPU works.
            let device = |argument: &Argument| argument.pointer.allocation.as_ref()?.context.as_ref()?.device;
            let here = self.incident.context.as_ref().and_then(|context| context.device);
            let arguments = launch
                .arguments
                .iter()
                .filter(|argument| addressing && !(argument.foreign && device(argument) == here));
            // A struct of a library's is full of leftovers from its stack.
            let users = self.caller.origin == Origin::User;
            let arguments = arguments.filter(|argument| {
                users || argument.field.is_none() || argument.pointer.allocation.is_some()
            });
            history::Launch {
                kernel: brief(&signature.name),
                place: launch.site.as_ref().map(|site| self.places.event(site).place).unwrap_or_default(),
                suspicions: arguments
                    .filter_map(|argument| self.suspicion(launch, &signature, argument))
                    .collect(),
            }
        };
        let candidates: Vec<_> = launches.iter().map(&mut candidate).collect();
        let launching = self.incident.call.name().contains("Launch");
        let finding = history::device_fault(
            &self.call,
            code,
            &candidates,
            launching && (sync || launches.len() == 1 && self.memory.blocking()),
        );
        finding.notes(self.incident.log.iter().map(|line| format!("the driver says: {line}")))
    }
}
