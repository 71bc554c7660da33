//! The one list of the driver's entry points.

/// Calls the macro `$callback` with every entry point that cuvet knows.
///
/// Each has its exact exported symbol, its parameters, the CUDA version that introduced it, and the symbol of its
/// twin for per-thread default streams. All return [`CUresult`](crate::CUresult). C enums are `u32`, and structs
/// that cuvet never looks into are `c_void`. Type names resolve where the macro is called.
///
/// ```
/// use cuvet_sys::*;
///
/// macro_rules! symbols {
///     ($($name:ident($($arg:ident: $ty:ty),*) since $since:literal $(per_thread $twin:ident)?;)*) => {
///         [$(stringify!($name), $(stringify!($twin),)?)*]
///     };
/// }
/// assert!(entry_points!(symbols).contains(&"cuLaunchKernel_ptsz"));
/// ```
#[macro_export]
macro_rules! entry_points {
    ($callback:ident) => {
        $callback! {
            // Versions, errors and lookup
            cuGetErrorString(error: CUresult, str: *mut *const c_char) since 6000;
            cuGetErrorName(error: CUresult, str: *mut *const c_char) since 6000;
            cuInit(flags: u32) since 2000;
            cuDriverGetVersion(driver_version: *mut i32) since 2020;
            cuGetProcAddress(symbol: *const c_char, pfn: *mut *mut c_void, cuda_version: i32, flags: u64) since 11030;
            cuGetProcAddress_v2(symbol: *const c_char, pfn: *mut *mut c_void, cuda_version: i32, flags: u64, symbol_status: *mut u32) since 12000;
            cuGetExportTable(export_table: *mut *const c_void, export_table_id: *const CUuuid) since 3000;
            cuLogsRegisterCallback(callback_func: CUlogsCallback, user_data: *mut c_void, callback: *mut CUlogsCallbackHandle) since 12090;
            cuLogsUnregisterCallback(callback: CUlogsCallbackHandle) since 12090;
            cuLogsCurrent(iterator: *mut u32, flags: u32) since 12090;
            cuLogsDumpToFile(iterator: *mut u32, path_to_file: *const c_char, flags: u32) since 12090;
            cuLogsDumpToMemory(iterator: *mut u32, buffer: *mut c_char, size: *mut usize, flags: u32) since 12090;

            // Devices
            cuDeviceGet(device: *mut CUdevice, ordinal: i32) since 2000;
            cuDeviceGetCount(count: *mut i32) since 2000;
            cuDeviceGetName(name: *mut c_char, len: i32, dev: CUdevice) since 2000;
            cuDeviceGetUuid(uuid: *mut CUuuid, dev: CUdevice) since 9020;
            cuDeviceGetUuid_v2(uuid: *mut CUuuid, dev: CUdevice) since 11040;
            cuDeviceTotalMem(bytes: *mut u32, dev: CUdevice) since 2000;
            cuDeviceTotalMem_v2(bytes: *mut usize, dev: CUdevice) since 3020;
            cuDeviceGetAttribute(pi: *mut i32, attrib: u32, dev: CUdevice) since 2000;
            cuDeviceGetMemPool(pool: *mut CUmemoryPool, dev: CUdevice) since 11020;
            cuDeviceGetDefaultMemPool(pool: *mut CUmemoryPool, dev: CUdevice) since 11020;
            cuDeviceComputeCapability(major: *mut i32, minor: *mut i32, dev: CUdevice) since 2000;
            cuDeviceGetByPCIBusId(dev: *mut CUdevice, pci_bus_id: *const c_char) since 4010;
            cuDeviceGetPCIBusId(pci_bus_id: *mut c_char, len: i32, dev: CUdevice) since 4010;
            cuDeviceCanAccessPeer(can_access_peer: *mut i32, dev: CUdevice, peer_dev: CUdevice) since 4000;

            // Contexts
            cuDevicePrimaryCtxRetain(ctx: *mut CUcontext, dev: CUdevice) since 7000;
            cuDevicePrimaryCtxRelease(dev: CUdevice) since 7000;
            cuDevicePrimaryCtxRelease_v2(dev: CUdevice) since 11000;
            cuDevicePrimaryCtxSetFlags(dev: CUdevice, flags: u32) since 7000;
            cuDevicePrimaryCtxSetFlags_v2(dev: CUdevice, flags: u32) since 11000;
            cuDevicePrimaryCtxGetState(dev: CUdevice, flags: *mut u32, active: *mut i32) since 7000;
            cuDevicePrimaryCtxReset(dev: CUdevice) since 7000;
            cuDevicePrimaryCtxReset_v2(dev: CUdevice) since 11000;
            cuCtxCreate(ctx: *mut CUcontext, flags: u32, dev: CUdevice) since 2000;
            cuCtxCreate_v2(ctx: *mut CUcontext, flags: u32, dev: CUdevice) since 3020;
            cuCtxCreate_v3(ctx: *mut CUcontext, params_array: *mut c_void, num_params: i32, flags: u32, dev: CUdevice) since 11040;
            cuCtxCreate_v4(ctx: *mut CUcontext, ctx_create_params: *mut c_void, flags: u32, dev: CUdevice) since 12050;
            cuCtxDestroy(ctx: CUcontext) since 2000;
            cuCtxDestroy_v2(ctx: CUcontext) since 4000;
            cuCtxPushCurrent(ctx: CUcontext) since 2000;
            cuCtxPushCurrent_v2(ctx: CUcontext) since 4000;
            cuCtxPopCurrent(ctx: *mut CUcontext) since 2000;
            cuCtxPopCurrent_v2(ctx: *mut CUcontext) since 4000;
            cuCtxSetCurrent(ctx: CUcontext) since 4000;
            cuCtxGetCurrent(ctx: *mut CUcontext) since 4000;
            cuCtxGetDevice(device: *mut CUdevice) since 2000;
            cuCtxGetDevice_v2(device: *mut CUdevice, ctx: CUcontext) since 13000;
            cuCtxGetFlags(flags: *mut u32) since 7000;
            cuCtxGetId(ctx: CUcontext, ctx_id: *mut u64) since 12000;
            cuCtxSynchronize() since 2000;
            cuCtxSynchronize_v2(ctx: CUcontext) since 13000;
            cuCtxSetLimit(limit: u32, value: usize) since 3010;
            cuCtxGetLimit(pvalue: *mut usize, limit: u32) since 3010;
            cuCtxGetApiVersion(ctx: CUcontext, version: *mut u32) since 3020;
            cuCtxGetStreamPriorityRange(least_priority: *mut i32, greatest_priority: *mut i32) since 5050;
            cuCtxRecordEvent(ctx: CUcontext, event: CUevent) since 12050;
            cuCtxWaitEvent(ctx: CUcontext, event: CUevent) since 12050;
            cuCtxAttach(ctx: *mut CUcontext, flags: u32) since 2000;
            cuCtxDetach(ctx: CUcontext) since 2000;
            cuCtxEnablePeerAccess(peer_context: CUcontext, flags: u32) since 4000;
            cuCtxDisablePeerAccess(peer_context: CUcontext) since 4000;
            cuGreenCtxCreate(ctx: *mut CUgreenCtx, desc: *mut c_void, dev: CUdevice, flags: u32) since 12040;
            cuGreenCtxDestroy(ctx: CUgreenCtx) since 12040;
            cuCtxFromGreenCtx(context: *mut CUcontext, ctx: CUgreenCtx) since 12040;
            cuGreenCtxStreamCreate(stream: *mut CUstream, green_ctx: CUgreenCtx, flags: u32, priority: i32) since 12050;

            // Modules, libraries and kernels
            cuModuleLoad(module: *mut CUmodule, fname: *const c_char) since 2000;
            cuModuleLoadData(module: *mut CUmodule, image: *const c_void) since 2000;
            cuModuleLoadDataEx(module: *mut CUmodule, image: *const c_void, num_options: u32, options: *mut u32, option_values: *mut *mut c_void) since 2010;
            cuModuleLoadFatBinary(module: *mut CUmodule, fat_cubin: *const c_void) since 2000;
            cuModuleUnload(module: CUmodule) since 2000;
            cuModuleGetLoadingMode(mode: *mut u32) since 11070;
            cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char) since 2000;
            cuModuleGetFunctionCount(count: *mut u32, module: CUmodule) since 12040;
            cuModuleEnumerateFunctions(functions: *mut CUfunction, num_functions: u32, module: CUmodule) since 12040;
            cuModuleGetGlobal(dptr: *mut u32, bytes: *mut u32, module: CUmodule, name: *const c_char) since 2000;
            cuModuleGetGlobal_v2(dptr: *mut CUdeviceptr, bytes: *mut usize, module: CUmodule, name: *const c_char) since 3020;
            cuLinkCreate(num_options: u32, options: *mut u32, option_values: *mut *mut c_void, state: *mut CUlinkState) since 5050;
            cuLinkCreate_v2(num_options: u32, options: *mut u32, option_values: *mut *mut c_void, state: *mut CUlinkState) since 6050;
            cuLinkAddData(state: CUlinkState, kind: u32, data: *mut c_void, size: usize, name: *const c_char, num_options: u32, options: *mut u32, option_values: *mut *mut c_void) since 5050;
            cuLinkAddData_v2(state: CUlinkState, kind: u32, data: *mut c_void, size: usize, name: *const c_char, num_options: u32, options: *mut u32, option_values: *mut *mut c_void) since 6050;
            cuLinkAddFile(state: CUlinkState, kind: u32, path: *const c_char, num_options: u32, options: *mut u32, option_values: *mut *mut c_void) since 5050;
            cuLinkAddFile_v2(state: CUlinkState, kind: u32, path: *const c_char, num_options: u32, options: *mut u32, option_values: *mut *mut c_void) since 6050;
            cuLinkComplete(state: CUlinkState, cubin: *mut *mut c_void, size: *mut usize) since 5050;
            cuLinkDestroy(state: CUlinkState) since 5050;
            cuLibraryLoadData(library: *mut CUlibrary, code: *const c_void, jit_options: *mut u32, jit_options_values: *mut *mut c_void, num_jit_options: u32, library_options: *mut u32, library_option_values: *mut *mut c_void, num_library_options: u32) since 12000;
            cuLibraryLoadFromFile(library: *mut CUlibrary, file_name: *const c_char, jit_options: *mut u32, jit_options_values: *mut *mut c_void, num_jit_options: u32, library_options: *mut u32, library_option_values: *mut *mut c_void, num_library_options: u32) since 12000;
            cuLibraryUnload(library: CUlibrary) since 12000;
            cuLibraryGetKernel(kernel: *mut CUkernel, library: CUlibrary, name: *const c_char) since 12000;
            cuLibraryGetKernelCount(count: *mut u32, lib: CUlibrary) since 12040;
            cuLibraryEnumerateKernels(kernels: *mut CUkernel, num_kernels: u32, lib: CUlibrary) since 12040;
            cuLibraryGetModule(module: *mut CUmodule, library: CUlibrary) since 12000;
            cuKernelGetFunction(func: *mut CUfunction, kernel: CUkernel) since 12000;
            cuKernelGetLibrary(lib: *mut CUlibrary, kernel: CUkernel) since 12050;
            cuLibraryGetGlobal(dptr: *mut CUdeviceptr, bytes: *mut usize, library: CUlibrary, name: *const c_char) since 12000;
            cuLibraryGetManaged(dptr: *mut CUdeviceptr, bytes: *mut usize, library: CUlibrary, name: *const c_char) since 12000;
            cuLibraryGetUnifiedFunction(fptr: *mut *mut c_void, library: CUlibrary, symbol: *const c_char) since 12000;
            cuKernelGetAttribute(pi: *mut i32, attrib: u32, kernel: CUkernel, dev: CUdevice) since 12000;
            cuKernelSetAttribute(attrib: u32, val: i32, kernel: CUkernel, dev: CUdevice) since 12000;
            cuKernelSetCacheConfig(kernel: CUkernel, config: u32, dev: CUdevice) since 12000;
            cuKernelGetName(name: *mut *const c_char, function: CUkernel) since 12030;
            cuKernelGetParamInfo(kernel: CUkernel, param_index: usize, param_offset: *mut usize, param_size: *mut usize) since 12040;
            cuKernelGetParamCount(kernel: CUkernel, param_count: *mut usize) since 13020;
            cuFuncGetAttribute(pi: *mut i32, attrib: u32, function: CUfunction) since 2020;
            cuFuncSetAttribute(function: CUfunction, attrib: u32, value: i32) since 9000;
            cuFuncSetCacheConfig(function: CUfunction, config: u32) since 3000;
            cuFuncGetModule(module: *mut CUmodule, function: CUfunction) since 11000;
            cuFuncGetName(name: *mut *const c_char, function: CUfunction) since 12030;
            cuFuncGetParamInfo(func: CUfunction, param_index: usize, param_offset: *mut usize, param_size: *mut usize) since 12040;
            cuFuncLoad(function: CUfunction) since 12040;
            cuOccupancyMaxActiveBlocksPerMultiprocessor(num_blocks: *mut i32, func: CUfunction, block_size: i32, dynamic_smem_size: usize) since 6050;
            cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(num_blocks: *mut i32, func: CUfunction, block_size: i32, dynamic_smem_size: usize, flags: u32) since 7000;
            cuOccupancyMaxPotentialBlockSize(min_grid_size: *mut i32, block_size: *mut i32, func: CUfunction, block_size_to_dynamic_smem_size: *mut c_void, dynamic_smem_size: usize, block_size_limit: i32) since 6050;

            // Allocations
            cuMemGetInfo(free: *mut u32, total: *mut u32) since 2000;
            cuMemGetInfo_v2(free: *mut usize, total: *mut usize) since 3020;
            cuMemAlloc(dptr: *mut u32, bytes: u32) since 2000;
            cuMemAlloc_v2(dptr: *mut CUdeviceptr, bytes: usize) since 3020;
            cuMemAllocPitch(dptr: *mut u32, pitch: *mut u32, width_in_bytes: u32, height: u32, element_size_bytes: u32) since 2000;
            cuMemAllocPitch_v2(dptr: *mut CUdeviceptr, pitch: *mut usize, width_in_bytes: usize, height: usize, element_size_bytes: u32) since 3020;
            cuMemFree(dptr: u32) since 2000;
            cuMemFree_v2(dptr: CUdeviceptr) since 3020;
            cuMemGetAddressRange(pbase: *mut u32, psize: *mut u32, dptr: u32) since 2000;
            cuMemGetAddressRange_v2(pbase: *mut CUdeviceptr, psize: *mut usize, dptr: CUdeviceptr) since 3020;
            cuMemAllocHost(pp: *mut *mut c_void, bytes: u32) since 2000;
            cuMemAllocHost_v2(pp: *mut *mut c_void, bytes: usize) since 3020;
            cuMemFreeHost(p: *mut c_void) since 2000;
            cuMemHostAlloc(pp: *mut *mut c_void, bytes: usize, flags: u32) since 2020;
            cuMemHostGetDevicePointer(pdptr: *mut u32, p: *mut c_void, flags: u32) since 2020;
            cuMemHostGetDevicePointer_v2(pdptr: *mut CUdeviceptr, p: *mut c_void, flags: u32) since 3020;
            cuMemHostGetFlags(flags: *mut u32, p: *mut c_void) since 2030;
            cuMemAllocManaged(dptr: *mut CUdeviceptr, bytes: usize, flags: u32) since 6000;
            cuIpcGetEventHandle(handle: *mut CUipcEventHandle, event: CUevent) since 4010;
            cuIpcOpenEventHandle(event: *mut CUevent, handle: CUipcEventHandle) since 4010;
            cuIpcGetMemHandle(handle: *mut CUipcMemHandle, dptr: CUdeviceptr) since 4010;
            cuIpcOpenMemHandle(pdptr: *mut CUdeviceptr, handle: CUipcMemHandle, flags: u32) since 4010;
            cuIpcOpenMemHandle_v2(pdptr: *mut CUdeviceptr, handle: CUipcMemHandle, flags: u32) since 11000;
            cuIpcCloseMemHandle(dptr: CUdeviceptr) since 4010;
            cuMemHostRegister(p: *mut c_void, bytes: usize, flags: u32) since 4000;
            cuMemHostRegister_v2(p: *mut c_void, bytes: usize, flags: u32) since 6050;
            cuMemHostUnregister(p: *mut c_void) since 4000;
            cuArrayCreate(handle: *mut CUarray, allocate_array: *const c_void) since 2000;
            cuArrayCreate_v2(handle: *mut CUarray, allocate_array: *const CUDA_ARRAY_DESCRIPTOR) since 3020;
            cuArrayDestroy(array: CUarray) since 2000;
            cuArray3DCreate(handle: *mut CUarray, allocate_array: *const c_void) since 2000;
            cuArray3DCreate_v2(handle: *mut CUarray, allocate_array: *const CUDA_ARRAY3D_DESCRIPTOR) since 3020;
            cuMemAddressReserve(ptr: *mut CUdeviceptr, size: usize, alignment: usize, addr: CUdeviceptr, flags: u64) since 10020;
            cuMemAddressFree(ptr: CUdeviceptr, size: usize) since 10020;
            cuMemCreate(handle: *mut u64, size: usize, prop: *const CUmemAllocationProp, flags: u64) since 10020;
            cuMemRelease(handle: u64) since 10020;
            cuMemMap(ptr: CUdeviceptr, size: usize, offset: usize, handle: u64, flags: u64) since 10020;
            cuMemUnmap(ptr: CUdeviceptr, size: usize) since 10020;
            cuMemSetAccess(ptr: CUdeviceptr, size: usize, desc: *const CUmemAccessDesc, count: usize) since 10020;
            cuMemGetAccess(flags: *mut u64, location: *const CUmemLocation, ptr: CUdeviceptr) since 10020;
            cuMemExportToShareableHandle(shareable_handle: *mut c_void, handle: u64, handle_type: u32, flags: u64) since 10020;
            cuMemImportFromShareableHandle(handle: *mut u64, os_handle: *mut c_void, sh_handle_type: u32) since 10020;
            cuMemGetAllocationGranularity(granularity: *mut usize, prop: *const CUmemAllocationProp, option: u32) since 10020;
            cuMemRetainAllocationHandle(handle: *mut u64, addr: *mut c_void) since 11000;
            cuMemFreeAsync(dptr: CUdeviceptr, stream: CUstream) since 11020 per_thread cuMemFreeAsync_ptsz;
            cuMemAllocAsync(dptr: *mut CUdeviceptr, bytes: usize, stream: CUstream) since 11020 per_thread cuMemAllocAsync_ptsz;
            cuMemPoolTrimTo(pool: CUmemoryPool, min_bytes_to_keep: usize) since 11020;
            cuMemPoolSetAttribute(pool: CUmemoryPool, attr: u32, value: *mut c_void) since 11020;
            cuMemPoolGetAttribute(pool: CUmemoryPool, attr: u32, value: *mut c_void) since 11020;
            cuMemPoolCreate(pool: *mut CUmemoryPool, pool_props: *const CUmemPoolProps) since 11020;
            cuMemPoolDestroy(pool: CUmemoryPool) since 11020;
            cuMemAllocFromPoolAsync(dptr: *mut CUdeviceptr, bytes: usize, pool: CUmemoryPool, stream: CUstream) since 11020 per_thread cuMemAllocFromPoolAsync_ptsz;
            cuMemPoolImportPointer(ptr: *mut CUdeviceptr, pool: CUmemoryPool, share_data: *mut c_void) since 11020;
            cuPointerGetAttribute(data: *mut c_void, attribute: u32, ptr: CUdeviceptr) since 4000;
            cuMemPrefetchAsync(dev_ptr: CUdeviceptr, count: usize, dst_device: CUdevice, stream: CUstream) since 8000 per_thread cuMemPrefetchAsync_ptsz;
            cuMemPrefetchAsync_v2(dev_ptr: CUdeviceptr, count: usize, location: CUmemLocation, flags: u32, stream: CUstream) since 12020 per_thread cuMemPrefetchAsync_v2_ptsz;
            cuMemAdvise(dev_ptr: CUdeviceptr, count: usize, advice: u32, device: CUdevice) since 8000;
            cuMemAdvise_v2(dev_ptr: CUdeviceptr, count: usize, advice: u32, location: CUmemLocation) since 12020;
            cuPointerSetAttribute(value: *const c_void, attribute: u32, ptr: CUdeviceptr) since 6000;
            cuPointerGetAttributes(num_attributes: u32, attributes: *mut u32, data: *mut *mut c_void, ptr: CUdeviceptr) since 7000;
            cuExternalMemoryGetMappedBuffer(dev_ptr: *mut CUdeviceptr, ext_mem: *mut c_void, buffer_desc: *const CUDA_EXTERNAL_MEMORY_BUFFER_DESC) since 10000;
            cuGraphicsResourceGetMappedPointer(dev_ptr: *mut u32, size: *mut u32, resource: *mut c_void) since 3000;
            cuGraphicsResourceGetMappedPointer_v2(dev_ptr: *mut CUdeviceptr, size: *mut usize, resource: *mut c_void) since 3020;

            // Copies and memsets
            cuMemcpy(dst: CUdeviceptr, src: CUdeviceptr, bytes: usize) since 4000 per_thread cuMemcpy_ptds;
            cuMemcpyPeer(dst_device: CUdeviceptr, dst_context: CUcontext, src_device: CUdeviceptr, src_context: CUcontext, bytes: usize) since 4000 per_thread cuMemcpyPeer_ptds;
            cuMemcpyHtoD(dst_device: u32, src_host: *const c_void, bytes: u32) since 2000;
            cuMemcpyHtoD_v2(dst_device: CUdeviceptr, src_host: *const c_void, bytes: usize) since 3020 per_thread cuMemcpyHtoD_v2_ptds;
            cuMemcpyDtoH(dst_host: *mut c_void, src_device: u32, bytes: u32) since 2000;
            cuMemcpyDtoH_v2(dst_host: *mut c_void, src_device: CUdeviceptr, bytes: usize) since 3020 per_thread cuMemcpyDtoH_v2_ptds;
            cuMemcpyDtoD(dst_device: u32, src_device: u32, bytes: u32) since 2000;
            cuMemcpyDtoD_v2(dst_device: CUdeviceptr, src_device: CUdeviceptr, bytes: usize) since 3020 per_thread cuMemcpyDtoD_v2_ptds;
            cuMemcpyDtoA(dst_array: CUarray, dst_offset: u32, src_device: u32, bytes: u32) since 2000;
            cuMemcpyDtoA_v2(dst_array: CUarray, dst_offset: usize, src_device: CUdeviceptr, bytes: usize) since 3020 per_thread cuMemcpyDtoA_v2_ptds;
            cuMemcpyAtoD(dst_device: u32, src_array: CUarray, src_offset: u32, bytes: u32) since 2000;
            cuMemcpyAtoD_v2(dst_device: CUdeviceptr, src_array: CUarray, src_offset: usize, bytes: usize) since 3020 per_thread cuMemcpyAtoD_v2_ptds;
            cuMemcpyHtoA(dst_array: CUarray, dst_offset: u32, src_host: *const c_void, bytes: u32) since 2000;
            cuMemcpyHtoA_v2(dst_array: CUarray, dst_offset: usize, src_host: *const c_void, bytes: usize) since 3020 per_thread cuMemcpyHtoA_v2_ptds;
            cuMemcpyAtoH(dst_host: *mut c_void, src_array: CUarray, src_offset: u32, bytes: u32) since 2000;
            cuMemcpyAtoH_v2(dst_host: *mut c_void, src_array: CUarray, src_offset: usize, bytes: usize) since 3020 per_thread cuMemcpyAtoH_v2_ptds;
            cuMemcpyAtoA(dst_array: CUarray, dst_offset: u32, src_array: CUarray, src_offset: u32, bytes: u32) since 2000;
            cuMemcpyAtoA_v2(dst_array: CUarray, dst_offset: usize, src_array: CUarray, src_offset: usize, bytes: usize) since 3020 per_thread cuMemcpyAtoA_v2_ptds;
            cuMemcpy2D(copy: *const c_void) since 2000;
            cuMemcpy2D_v2(copy: *const CUDA_MEMCPY2D) since 3020 per_thread cuMemcpy2D_v2_ptds;
            cuMemcpy2DUnaligned(copy: *const c_void) since 2000;
            cuMemcpy2DUnaligned_v2(copy: *const CUDA_MEMCPY2D) since 3020 per_thread cuMemcpy2DUnaligned_v2_ptds;
            cuMemcpy3D(copy: *const c_void) since 2000;
            cuMemcpy3D_v2(copy: *const CUDA_MEMCPY3D) since 3020 per_thread cuMemcpy3D_v2_ptds;
            cuMemcpy3DPeer(copy: *const CUDA_MEMCPY3D_PEER) since 4000 per_thread cuMemcpy3DPeer_ptds;
            cuMemcpyAsync(dst: CUdeviceptr, src: CUdeviceptr, bytes: usize, stream: CUstream) since 4000 per_thread cuMemcpyAsync_ptsz;
            cuMemcpyPeerAsync(dst_device: CUdeviceptr, dst_context: CUcontext, src_device: CUdeviceptr, src_context: CUcontext, bytes: usize, stream: CUstream) since 4000 per_thread cuMemcpyPeerAsync_ptsz;
            cuMemcpyHtoDAsync(dst_device: u32, src_host: *const c_void, bytes: u32, stream: CUstream) since 2000;
            cuMemcpyHtoDAsync_v2(dst_device: CUdeviceptr, src_host: *const c_void, bytes: usize, stream: CUstream) since 3020 per_thread cuMemcpyHtoDAsync_v2_ptsz;
            cuMemcpyDtoHAsync(dst_host: *mut c_void, src_device: u32, bytes: u32, stream: CUstream) since 2000;
            cuMemcpyDtoHAsync_v2(dst_host: *mut c_void, src_device: CUdeviceptr, bytes: usize, stream: CUstream) since 3020 per_thread cuMemcpyDtoHAsync_v2_ptsz;
            cuMemcpyDtoDAsync(dst_device: u32, src_device: u32, bytes: u32, stream: CUstream) since 3000;
            cuMemcpyDtoDAsync_v2(dst_device: CUdeviceptr, src_device: CUdeviceptr, bytes: usize, stream: CUstream) since 3020 per_thread cuMemcpyDtoDAsync_v2_ptsz;
            cuMemcpyHtoAAsync(dst_array: CUarray, dst_offset: u32, src_host: *const c_void, bytes: u32, stream: CUstream) since 2000;
            cuMemcpyHtoAAsync_v2(dst_array: CUarray, dst_offset: usize, src_host: *const c_void, bytes: usize, stream: CUstream) since 3020 per_thread cuMemcpyHtoAAsync_v2_ptsz;
            cuMemcpyAtoHAsync(dst_host: *mut c_void, src_array: CUarray, src_offset: u32, bytes: u32, stream: CUstream) since 2000;
            cuMemcpyAtoHAsync_v2(dst_host: *mut c_void, src_array: CUarray, src_offset: usize, bytes: usize, stream: CUstream) since 3020 per_thread cuMemcpyAtoHAsync_v2_ptsz;
            cuMemcpy2DAsync(copy: *const c_void, stream: CUstream) since 2000;
            cuMemcpy2DAsync_v2(copy: *const CUDA_MEMCPY2D, stream: CUstream) since 3020 per_thread cuMemcpy2DAsync_v2_ptsz;
            cuMemcpy3DAsync(copy: *const c_void, stream: CUstream) since 2000;
            cuMemcpy3DAsync_v2(copy: *const CUDA_MEMCPY3D, stream: CUstream) since 3020 per_thread cuMemcpy3DAsync_v2_ptsz;
            cuMemcpy3DPeerAsync(copy: *const CUDA_MEMCPY3D_PEER, stream: CUstream) since 4000 per_thread cuMemcpy3DPeerAsync_ptsz;
            cuMemcpyBatchAsync(dsts: *mut CUdeviceptr, srcs: *mut CUdeviceptr, sizes: *mut usize, count: usize, attrs: *mut c_void, attrs_idxs: *mut usize, num_attrs: usize, fail_idx: *mut usize, stream: CUstream) since 12080 per_thread cuMemcpyBatchAsync_ptsz;
            cuMemcpyBatchAsync_v2(dsts: *mut CUdeviceptr, srcs: *mut CUdeviceptr, sizes: *mut usize, count: usize, attrs: *mut c_void, attrs_idxs: *mut usize, num_attrs: usize, stream: CUstream) since 13000 per_thread cuMemcpyBatchAsync_v2_ptsz;
            cuMemcpy3DBatchAsync(num_ops: usize, op_list: *mut c_void, fail_idx: *mut usize, flags: u64, stream: CUstream) since 12080 per_thread cuMemcpy3DBatchAsync_ptsz;
            cuMemcpy3DBatchAsync_v2(num_ops: usize, op_list: *mut c_void, flags: u64, stream: CUstream) since 13000 per_thread cuMemcpy3DBatchAsync_v2_ptsz;
            cuMemcpyWithAttributesAsync(dst: CUdeviceptr, src: CUdeviceptr, size: usize, attr: *mut c_void, stream: CUstream) since 13020 per_thread cuMemcpyWithAttributesAsync_ptsz;
            cuMemcpy3DWithAttributesAsync(op: *mut c_void, flags: u64, stream: CUstream) since 13020 per_thread cuMemcpy3DWithAttributesAsync_ptsz;
            cuMemsetD8(dst_device: u32, value: u8, n: u32) since 2000;
            cuMemsetD8_v2(dst_device: CUdeviceptr, value: u8, n: usize) since 3020 per_thread cuMemsetD8_v2_ptds;
            cuMemsetD16(dst_device: u32, value: u16, n: u32) since 2000;
            cuMemsetD16_v2(dst_device: CUdeviceptr, value: u16, n: usize) since 3020 per_thread cuMemsetD16_v2_ptds;
            cuMemsetD32(dst_device: u32, value: u32, n: u32) since 2000;
            cuMemsetD32_v2(dst_device: CUdeviceptr, value: u32, n: usize) since 3020 per_thread cuMemsetD32_v2_ptds;
            cuMemsetD2D8(dst_device: u32, dst_pitch: u32, value: u8, width: u32, height: u32) since 2000;
            cuMemsetD2D8_v2(dst_device: CUdeviceptr, dst_pitch: usize, value: u8, width: usize, height: usize) since 3020 per_thread cuMemsetD2D8_v2_ptds;
            cuMemsetD2D16(dst_device: u32, dst_pitch: u32, value: u16, width: u32, height: u32) since 2000;
            cuMemsetD2D16_v2(dst_device: CUdeviceptr, dst_pitch: usize, value: u16, width: usize, height: usize) since 3020 per_thread cuMemsetD2D16_v2_ptds;
            cuMemsetD2D32(dst_device: u32, dst_pitch: u32, value: u32, width: u32, height: u32) since 2000;
            cuMemsetD2D32_v2(dst_device: CUdeviceptr, dst_pitch: usize, value: u32, width: usize, height: usize) since 3020 per_thread cuMemsetD2D32_v2_ptds;
            cuMemsetD8Async(dst_device: CUdeviceptr, value: u8, n: usize, stream: CUstream) since 3020 per_thread cuMemsetD8Async_ptsz;
            cuMemsetD16Async(dst_device: CUdeviceptr, value: u16, n: usize, stream: CUstream) since 3020 per_thread cuMemsetD16Async_ptsz;
            cuMemsetD32Async(dst_device: CUdeviceptr, value: u32, n: usize, stream: CUstream) since 3020 per_thread cuMemsetD32Async_ptsz;
            cuMemsetD2D8Async(dst_device: CUdeviceptr, dst_pitch: usize, value: u8, width: usize, height: usize, stream: CUstream) since 3020 per_thread cuMemsetD2D8Async_ptsz;
            cuMemsetD2D16Async(dst_device: CUdeviceptr, dst_pitch: usize, value: u16, width: usize, height: usize, stream: CUstream) since 3020 per_thread cuMemsetD2D16Async_ptsz;
            cuMemsetD2D32Async(dst_device: CUdeviceptr, dst_pitch: usize, value: u32, width: usize, height: usize, stream: CUstream) since 3020 per_thread cuMemsetD2D32Async_ptsz;

            // Streams, capture and events
            cuStreamCreate(stream: *mut CUstream, flags: u32) since 2000;
            cuStreamCreateWithPriority(stream: *mut CUstream, flags: u32, priority: i32) since 5050;
            cuStreamGetPriority(stream: CUstream, priority: *mut i32) since 5050 per_thread cuStreamGetPriority_ptsz;
            cuStreamGetDevice(stream: CUstream, device: *mut CUdevice) since 12080 per_thread cuStreamGetDevice_ptsz;
            cuStreamGetFlags(stream: CUstream, flags: *mut u32) since 5050 per_thread cuStreamGetFlags_ptsz;
            cuStreamGetId(stream: CUstream, stream_id: *mut u64) since 12000 per_thread cuStreamGetId_ptsz;
            cuStreamGetCtx(stream: CUstream, ctx: *mut CUcontext) since 9020 per_thread cuStreamGetCtx_ptsz;
            cuStreamGetCtx_v2(stream: CUstream, ctx: *mut CUcontext, green_ctx: *mut CUgreenCtx) since 12050 per_thread cuStreamGetCtx_v2_ptsz;
            cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: u32) since 3020 per_thread cuStreamWaitEvent_ptsz;
            cuStreamAddCallback(stream: CUstream, callback: CUstreamCallback, user_data: *mut c_void, flags: u32) since 5000 per_thread cuStreamAddCallback_ptsz;
            cuStreamBeginCapture(stream: CUstream) since 10000 per_thread cuStreamBeginCapture_ptsz;
            cuStreamBeginCapture_v2(stream: CUstream, mode: u32) since 10010 per_thread cuStreamBeginCapture_v2_ptsz;
            cuStreamBeginCaptureToGraph(stream: CUstream, graph: CUgraph, dependencies: *const CUgraphNode, dependency_data: *const c_void, num_dependencies: usize, mode: u32) since 12030 per_thread cuStreamBeginCaptureToGraph_ptsz;
            cuThreadExchangeStreamCaptureMode(mode: *mut u32) since 10010;
            cuStreamEndCapture(stream: CUstream, graph: *mut CUgraph) since 10000 per_thread cuStreamEndCapture_ptsz;
            cuStreamIsCapturing(stream: CUstream, capture_status: *mut u32) since 10000 per_thread cuStreamIsCapturing_ptsz;
            cuStreamGetCaptureInfo(stream: CUstream, capture_status: *mut u32, id: *mut u64) since 10010 per_thread cuStreamGetCaptureInfo_ptsz;
            cuStreamGetCaptureInfo_v2(stream: CUstream, capture_status: *mut u32, id: *mut u64, graph: *mut CUgraph, dependencies: *mut *const CUgraphNode, num_dependencies: *mut usize) since 11030 per_thread cuStreamGetCaptureInfo_v2_ptsz;
            cuStreamGetCaptureInfo_v3(stream: CUstream, capture_status: *mut u32, id: *mut u64, graph: *mut CUgraph, dependencies: *mut *const CUgraphNode, edge_data: *mut *const c_void, num_dependencies: *mut usize) since 12030 per_thread cuStreamGetCaptureInfo_v3_ptsz;
            cuStreamAttachMemAsync(stream: CUstream, dptr: CUdeviceptr, length: usize, flags: u32) since 6000 per_thread cuStreamAttachMemAsync_ptsz;
            cuStreamQuery(stream: CUstream) since 2000 per_thread cuStreamQuery_ptsz;
            cuStreamSynchronize(stream: CUstream) since 2000 per_thread cuStreamSynchronize_ptsz;
            cuStreamDestroy(stream: CUstream) since 2000;
            cuStreamDestroy_v2(stream: CUstream) since 4000;
            cuEventCreate(event: *mut CUevent, flags: u32) since 2000;
            cuEventRecord(event: CUevent, stream: CUstream) since 2000 per_thread cuEventRecord_ptsz;
            cuEventRecordWithFlags(event: CUevent, stream: CUstream, flags: u32) since 11010 per_thread cuEventRecordWithFlags_ptsz;
            cuEventQuery(event: CUevent) since 2000;
            cuEventSynchronize(event: CUevent) since 2000;
            cuEventDestroy(event: CUevent) since 2000;
            cuEventDestroy_v2(event: CUevent) since 4000;
            cuEventElapsedTime(milliseconds: *mut f32, start: CUevent, end: CUevent) since 2000;
            cuEventElapsedTime_v2(milliseconds: *mut f32, start: CUevent, end: CUevent) since 12080;
            cuStreamWaitValue32(stream: CUstream, addr: CUdeviceptr, value: u32, flags: u32) since 8000 per_thread cuStreamWaitValue32_ptsz;
            cuStreamWaitValue32_v2(stream: CUstream, addr: CUdeviceptr, value: u32, flags: u32) since 11070 per_thread cuStreamWaitValue32_v2_ptsz;
            cuStreamWaitValue64(stream: CUstream, addr: CUdeviceptr, value: u64, flags: u32) since 9000 per_thread cuStreamWaitValue64_ptsz;
            cuStreamWaitValue64_v2(stream: CUstream, addr: CUdeviceptr, value: u64, flags: u32) since 11070 per_thread cuStreamWaitValue64_v2_ptsz;
            cuStreamWriteValue32(stream: CUstream, addr: CUdeviceptr, value: u32, flags: u32) since 8000 per_thread cuStreamWriteValue32_ptsz;
            cuStreamWriteValue32_v2(stream: CUstream, addr: CUdeviceptr, value: u32, flags: u32) since 11070 per_thread cuStreamWriteValue32_v2_ptsz;
            cuStreamWriteValue64(stream: CUstream, addr: CUdeviceptr, value: u64, flags: u32) since 9000 per_thread cuStreamWriteValue64_ptsz;
            cuStreamWriteValue64_v2(stream: CUstream, addr: CUdeviceptr, value: u64, flags: u32) since 11070 per_thread cuStreamWriteValue64_v2_ptsz;

            // Launches
            cuLaunchKernel(f: CUfunction, grid_dim_x: u32, grid_dim_y: u32, grid_dim_z: u32, block_dim_x: u32, block_dim_y: u32, block_dim_z: u32, shared_mem_bytes: u32, stream: CUstream, kernel_params: *mut *mut c_void, extra: *mut *mut c_void) since 4000 per_thread cuLaunchKernel_ptsz;
            cuLaunchKernelEx(config: *const CUlaunchConfig, f: CUfunction, kernel_params: *mut *mut c_void, extra: *mut *mut c_void) since 11060 per_thread cuLaunchKernelEx_ptsz;
            cuLaunchCooperativeKernel(f: CUfunction, grid_dim_x: u32, grid_dim_y: u32, grid_dim_z: u32, block_dim_x: u32, block_dim_y: u32, block_dim_z: u32, shared_mem_bytes: u32, stream: CUstream, kernel_params: *mut *mut c_void) since 9000 per_thread cuLaunchCooperativeKernel_ptsz;
            cuLaunchHostFunc(stream: CUstream, callback: CUhostFn, user_data: *mut c_void) since 10000 per_thread cuLaunchHostFunc_ptsz;
            cuLaunchHostFunc_v2(stream: CUstream, callback: CUhostFn, user_data: *mut c_void, sync_mode: u32) since 13010 per_thread cuLaunchHostFunc_v2_ptsz;
            cuLaunch(f: CUfunction) since 2000;
            cuLaunchGrid(f: CUfunction, grid_width: i32, grid_height: i32) since 2000;
            cuLaunchGridAsync(f: CUfunction, grid_width: i32, grid_height: i32, stream: CUstream) since 2000;

            // Graphs
            cuGraphCreate(graph: *mut CUgraph, flags: u32) since 10000;
            cuGraphAddKernelNode(graph_node: *mut CUgraphNode, graph: CUgraph, dependencies: *const CUgraphNode, num_dependencies: usize, node_params: *const CUDA_KERNEL_NODE_PARAMS_v1) since 10000;
            cuGraphAddKernelNode_v2(graph_node: *mut CUgraphNode, graph: CUgraph, dependencies: *const CUgraphNode, num_dependencies: usize, node_params: *const CUDA_KERNEL_NODE_PARAMS) since 12000;
            cuGraphKernelNodeGetParams(node: CUgraphNode, node_params: *mut CUDA_KERNEL_NODE_PARAMS_v1) since 10000;
            cuGraphKernelNodeGetParams_v2(node: CUgraphNode, node_params: *mut CUDA_KERNEL_NODE_PARAMS) since 12000;
            cuGraphKernelNodeSetParams(node: CUgraphNode, node_params: *const CUDA_KERNEL_NODE_PARAMS_v1) since 10000;
            cuGraphKernelNodeSetParams_v2(node: CUgraphNode, node_params: *const CUDA_KERNEL_NODE_PARAMS) since 12000;
            cuGraphAddMemcpyNode(graph_node: *mut CUgraphNode, graph: CUgraph, dependencies: *const CUgraphNode, num_dependencies: usize, copy_params: *const CUDA_MEMCPY3D, ctx: CUcontext) since 10000;
            cuGraphMemcpyNodeGetParams(node: CUgraphNode, node_params: *mut CUDA_MEMCPY3D) since 10000;
            cuGraphMemcpyNodeSetParams(node: CUgraphNode, node_params: *const CUDA_MEMCPY3D) since 10000;
            cuGraphAddMemsetNode(graph_node: *mut CUgraphNode, graph: CUgraph, dependencies: *const CUgraphNode, num_dependencies: usize, memset_params: *const CUDA_MEMSET_NODE_PARAMS, ctx: CUcontext) since 10000;
            cuGraphMemsetNodeGetParams(node: CUgraphNode, node_params: *mut CUDA_MEMSET_NODE_PARAMS) since 10000;
            cuGraphMemsetNodeSetParams(node: CUgraphNode, node_params: *const CUDA_MEMSET_NODE_PARAMS) since 10000;
            cuGraphAddChildGraphNode(graph_node: *mut CUgraphNode, graph: CUgraph, dependencies: *const CUgraphNode, num_dependencies: usize, child_graph: CUgraph) since 10000;
            cuGraphChildGraphNodeGetGraph(node: CUgraphNode, graph: *mut CUgraph) since 10000;
            cuGraphAddEmptyNode(graph_node: *mut CUgraphNode, graph: CUgraph, dependencies: *const CUgraphNode, num_dependencies: usize) since 10000;
            cuGraphAddMemAllocNode(graph_node: *mut CUgraphNode, graph: CUgraph, dependencies: *const CUgraphNode, num_dependencies: usize, node_params: *mut CUDA_MEM_ALLOC_NODE_PARAMS) since 11040;
            cuGraphMemAllocNodeGetParams(node: CUgraphNode, params: *mut CUDA_MEM_ALLOC_NODE_PARAMS) since 11040;
            cuGraphAddMemFreeNode(graph_node: *mut CUgraphNode, graph: CUgraph, dependencies: *const CUgraphNode, num_dependencies: usize, dptr: CUdeviceptr) since 11040;
            cuGraphMemFreeNodeGetParams(node: CUgraphNode, dptr: *mut CUdeviceptr) since 11040;
            cuGraphClone(graph_clone: *mut CUgraph, original_graph: CUgraph) since 10000;
            cuGraphNodeGetType(node: CUgraphNode, kind: *mut u32) since 10000;
            cuGraphGetNodes(graph: CUgraph, nodes: *mut CUgraphNode, num_nodes: *mut usize) since 10000;
            cuGraphDestroyNode(node: CUgraphNode) since 10000;
            cuGraphInstantiateWithFlags(graph_exec: *mut CUgraphExec, graph: CUgraph, flags: u64) since 11040;
            cuGraphInstantiateWithParams(graph_exec: *mut CUgraphExec, graph: CUgraph, instantiate_params: *mut CUDA_GRAPH_INSTANTIATE_PARAMS) since 12000 per_thread cuGraphInstantiateWithParams_ptsz;
            cuGraphExecKernelNodeSetParams(graph_exec: CUgraphExec, node: CUgraphNode, node_params: *const CUDA_KERNEL_NODE_PARAMS_v1) since 10010;
            cuGraphExecKernelNodeSetParams_v2(graph_exec: CUgraphExec, node: CUgraphNode, node_params: *const CUDA_KERNEL_NODE_PARAMS) since 12000;
            cuGraphExecMemcpyNodeSetParams(graph_exec: CUgraphExec, node: CUgraphNode, copy_params: *const CUDA_MEMCPY3D, ctx: CUcontext) since 10020;
            cuGraphExecMemsetNodeSetParams(graph_exec: CUgraphExec, node: CUgraphNode, memset_params: *const CUDA_MEMSET_NODE_PARAMS, ctx: CUcontext) since 10020;
            cuGraphExecChildGraphNodeSetParams(graph_exec: CUgraphExec, node: CUgraphNode, child_graph: CUgraph) since 11010;
            cuGraphNodeSetEnabled(graph_exec: CUgraphExec, node: CUgraphNode, is_enabled: u32) since 11060;
            cuGraphUpload(graph: CUgraphExec, stream: CUstream) since 11010 per_thread cuGraphUpload_ptsz;
            cuGraphLaunch(graph: CUgraphExec, stream: CUstream) since 10000 per_thread cuGraphLaunch_ptsz;
            cuGraphExecDestroy(graph_exec: CUgraphExec) since 10000;
            cuGraphDestroy(graph: CUgraph) since 10000;
            cuGraphExecUpdate(graph_exec: CUgraphExec, graph: CUgraph, error_node: *mut CUgraphNode, update_result: *mut u32) since 10020;
            cuGraphExecUpdate_v2(graph_exec: CUgraphExec, graph: CUgraph, result_info: *mut c_void) since 12000;
            cuGraphAddNode(graph_node: *mut CUgraphNode, graph: CUgraph, dependencies: *const CUgraphNode, num_dependencies: usize, node_params: *mut CUgraphNodeParams) since 12020;
            cuGraphAddNode_v2(graph_node: *mut CUgraphNode, graph: CUgraph, dependencies: *const CUgraphNode, dependency_data: *const c_void, num_dependencies: usize, node_params: *mut CUgraphNodeParams) since 12030;
            cuGraphAddNode_v3(graph_node: *mut CUgraphNode, graph: CUgraph, dependencies: *const CUgraphNode, dependency_data: *const c_void, num_dependencies: usize, node_params: *mut CUgraphNodeParams) since 13040;
            cuGraphNodeSetParams(node: CUgraphNode, node_params: *mut CUgraphNodeParams) since 12020;
            cuGraphNodeSetParams_v2(node: CUgraphNode, node_params: *mut CUgraphNodeParams) since 13040;
            cuGraphExecNodeSetParams(graph_exec: CUgraphExec, node: CUgraphNode, node_params: *mut CUgraphNodeParams) since 12020;
            cuGraphInstantiate(graph_exec: *mut CUgraphExec, graph: CUgraph, error_node: *mut CUgraphNode, log_buffer: *mut c_char, buffer_size: usize) since 10000;
            cuGraphInstantiate_v2(graph_exec: *mut CUgraphExec, graph: CUgraph, error_node: *mut CUgraphNode, log_buffer: *mut c_char, buffer_size: usize) since 11000;
        }
    };
}
