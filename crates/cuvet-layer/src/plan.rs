//! What the layer does about each entry point, worked out once from its name and parameters.

use cuvet_sys::Entry;

use crate::exports::parameter_types;
use crate::report::{Kind, Memory};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// Only its handles and its result are looked at.
    Plain,
    Init,
    DriverVersion,
    ProcAddress,
    ExportTable,
    CreateContext,
    RetainContext,
    EndContext,
    SwitchContext,
    EnablePeer,
    /// Its first parameter receives a new object.
    Create(Kind),
    /// It hands out an existing object through this parameter.
    Reveal(usize),
    Destroy,
    Load(Kind),
    FindKernel(Kind),
    FindGlobal,
    Derive(Kind),
    Allocate(Memory),
    Free,
    /// It reads or writes memory.
    Access,
    /// It asks about the pointer in this parameter.
    Ask(usize),
    Launch,
    Synchronize,
    BeginCapture,
    EndCapture,
    Instantiate,
    UpdateGraph,
    LaunchGraph,
}

pub(crate) struct Plan {
    pub(crate) role: Role,
    /// The parameters that are handles.
    pub(crate) handles: Box<[(usize, Kind)]>,
    pub(crate) stream: Option<usize>,
}

pub(crate) fn handle_kind(type_name: &str) -> Option<Kind> {
    Some(match type_name {
        "CUcontext" => Kind::Context,
        "CUmodule" => Kind::Module,
        "CUlibrary" => Kind::Library,
        "CUfunction" => Kind::Function,
        "CUkernel" => Kind::Kernel,
        "CUstream" => Kind::Stream,
        "CUevent" => Kind::Event,
        "CUgraph" => Kind::Graph,
        "CUgraphExec" => Kind::GraphExec,
        _ => return None,
    })
}

/// The kind of handle that a parameter of this type receives.
pub(crate) fn output_kind(type_name: &str) -> Option<Kind> {
    handle_kind(type_name.strip_prefix('*')?.trim_start().strip_prefix("mut")?.trim_start())
}

/// Whether this is a signature from before CUDA 3.2, whose pointers and sizes have 32 bits.
pub fn is_legacy(entry: Entry) -> bool {
    Entry::ALL
        .get(entry as usize + 1)
        .is_some_and(|next| next.since() == 3020 && next.name() == entry.symbol())
}

impl Plan {
    pub(crate) fn of(entry: Entry) -> Self {
        let types = parameter_types(entry).iter().enumerate();
        let handles: Box<[_]> = types.filter_map(|(at, name)| Some((at, handle_kind(name)?))).collect();
        let stream = handles.iter().find(|(_, kind)| *kind == Kind::Stream).map(|(at, _)| *at);
        Self { role: role(entry.ordinary()), handles, stream }
    }
}

fn role(entry: Entry) -> Role {
    match entry.name() {
        "cuCtxCreate" => Role::CreateContext,
        _ if is_legacy(entry) => Role::Plain,
        "cuInit" => Role::Init,
        "cuDriverGetVersion" => Role::DriverVersion,
        "cuGetProcAddress" => Role::ProcAddress,
        "cuGetExportTable" => Role::ExportTable,
        "cuDevicePrimaryCtxRetain" | "cuCtxFromGreenCtx" => Role::RetainContext,
        "cuCtxDestroy" | "cuDevicePrimaryCtxRelease" | "cuDevicePrimaryCtxReset" => Role::EndContext,
        "cuCtxSetCurrent" | "cuCtxPushCurrent" | "cuCtxPopCurrent" => Role::SwitchContext,
        "cuCtxEnablePeerAccess" => Role::EnablePeer,
        "cuStreamCreate" | "cuStreamCreateWithPriority" | "cuGreenCtxStreamCreate" => {
            Role::Create(Kind::Stream)
        }
        "cuEventCreate" | "cuIpcOpenEventHandle" => Role::Create(Kind::Event),
        "cuGraphCreate" | "cuGraphClone" => Role::Create(Kind::Graph),
        "cuStreamDestroy" | "cuEventDestroy" | "cuGraphDestroy" | "cuGraphExecDestroy" | "cuModuleUnload"
        | "cuLibraryUnload" => Role::Destroy,
        "cuModuleGetFunction" => Role::FindKernel(Kind::Function),
        "cuLibraryGetKernel" => Role::FindKernel(Kind::Kernel),
        "cuModuleGetGlobal" | "cuLibraryGetGlobal" | "cuLibraryGetManaged" => Role::FindGlobal,
        "cuKernelGetFunction" => Role::Derive(Kind::Function),
        "cuLibraryGetModule" => Role::Derive(Kind::Module),
        "cuMemAlloc" | "cuMemAllocPitch" => Role::Allocate(Memory::Device),
        "cuMemAllocManaged" => Role::Allocate(Memory::Managed),
        "cuMemAllocHost" | "cuMemHostAlloc" => Role::Allocate(Memory::Pinned),
        "cuMemHostRegister" => Role::Allocate(Memory::Registered),
        "cuMemAllocAsync" | "cuMemAllocFromPoolAsync" | "cuMemPoolImportPointer" => {
            Role::Allocate(Memory::StreamOrdered)
        }
        "cuMemAddressReserve" => Role::Allocate(Memory::Reserved),
        "cuMemMap" => Role::Allocate(Memory::Mapped),
        "cuIpcOpenMemHandle" => Role::Allocate(Memory::Ipc),
        "cuMemFree"
        | "cuMemFreeAsync"
        | "cuMemFreeHost"
        | "cuMemHostUnregister"
        | "cuMemUnmap"
        | "cuMemAddressFree"
        | "cuIpcCloseMemHandle" => Role::Free,
        "cuMemGetAddressRange" | "cuPointerGetAttribute" | "cuPointerSetAttribute" => Role::Ask(2),
        "cuIpcGetMemHandle" | "cuMemHostGetDevicePointer" | "cuMemHostGetFlags" => Role::Ask(1),
        "cuMemPrefetchAsync" | "cuMemAdvise" => Role::Access,
        "cuLaunchKernel" | "cuLaunchKernelEx" | "cuLaunchCooperativeKernel" => Role::Launch,
        "cuCtxSynchronize" | "cuStreamSynchronize" => Role::Synchronize,
        "cuStreamBeginCapture" | "cuStreamBeginCaptureToGraph" => Role::BeginCapture,
        "cuStreamEndCapture" => Role::EndCapture,
        "cuGraphLaunch" => Role::LaunchGraph,
        "cuGraphExecUpdate" | "cuGraphNodeSetEnabled" => Role::UpdateGraph,
        // The one query that programs make all the time needs nothing.
        "cuCtxGetCurrent" => Role::Plain,
        name if name.starts_with("cuGraphExec") && name.ends_with("SetParams") => Role::UpdateGraph,
        name if name.starts_with("cuGraphInstantiate") => Role::Instantiate,
        name if name.starts_with("cuModuleLoad") => Role::Load(Kind::Module),
        name if name.starts_with("cuLibraryLoad") => Role::Load(Kind::Library),
        name if name.starts_with("cuMemcpy") || name.starts_with("cuMemset") => Role::Access,
        name if name.contains("Enumerate") || name.starts_with("cuStreamGet") => Role::Plain,
        _ => parameter_types(entry)
            .iter()
            .position(|name| output_kind(name).is_some())
            .map_or(Role::Plain, Role::Reveal),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plans_follow_from_the_list() {
        let copy = Plan::of(Entry::cuMemcpyPeerAsync_ptsz);
        assert_eq!((copy.role, copy.stream), (Role::Access, Some(5)));
        assert_eq!(*copy.handles, [(1, Kind::Context), (3, Kind::Context), (5, Kind::Stream)]);
        assert_eq!(Plan::of(Entry::cuMemAlloc).role, Role::Plain);
        assert_eq!(Plan::of(Entry::cuMemAlloc_v2).role, Role::Allocate(Memory::Device));
        assert_eq!(Plan::of(Entry::cuFuncGetModule).role, Role::Reveal(0));
    }
}
