//! What a major version of CUDA changed or removed in its headers.

/// Functions whose parameters changed.
pub(super) struct Signature {
    pub(super) functions: &'static [&'static str],
    /// The major version with the new parameters.
    pub(super) since: u16,
    /// A parameter type that only the new form has.
    pub(super) new_type: Option<&'static str>,
    /// What happened, after the function's name.
    pub(super) change: &'static str,
    /// How to call the new form.
    pub(super) call: &'static str,
}

pub(super) const SIGNATURES: &[Signature] = &[
    Signature {
        functions: &["cuCtxCreate"],
        since: 13,
        new_type: Some("CUctxCreateParams"),
        change: "takes four arguments, not three: `cuda.h` maps it to `cuCtxCreate_v4`",
        call: "pass NULL as the new second argument, `cuCtxCreate(&ctx, NULL, flags, dev)`",
    },
    Signature {
        functions: &["cudaMemPrefetchAsync", "cudaMemAdvise"],
        since: 13,
        new_type: Some("cudaMemLocation"),
        change: "takes a `cudaMemLocation` in place of a device number",
        call: "pass `cudaMemLocation{cudaMemLocationTypeDevice, device}`, and to a prefetch flags of 0 before \
               the stream",
    },
    Signature {
        functions: &["cuMemPrefetchAsync", "cuMemAdvise"],
        since: 13,
        new_type: Some("CUmemLocation"),
        change: "takes a `CUmemLocation` in place of a device",
        call: "pass `CUmemLocation{CU_MEM_LOCATION_TYPE_DEVICE, device}`, and to a prefetch flags of 0 before \
               the stream",
    },
    Signature {
        functions: &[
            "cudaGraphAddDependencies",
            "cudaGraphAddNode",
            "cudaGraphGetEdges",
            "cudaGraphNodeGetDependencies",
            "cudaGraphNodeGetDependentNodes",
            "cudaGraphRemoveDependencies",
            "cudaStreamGetCaptureInfo",
            "cudaStreamUpdateCaptureDependencies",
        ],
        since: 13,
        new_type: Some("cudaGraphEdgeData"),
        change: "has an extra parameter for edge data",
        call: "pass NULL for the edge data, just before the count",
    },
    Signature {
        functions: &[
            "cuGraphAddDependencies",
            "cuGraphAddNode",
            "cuGraphGetEdges",
            "cuGraphNodeGetDependencies",
            "cuGraphNodeGetDependentNodes",
            "cuGraphRemoveDependencies",
            "cuStreamGetCaptureInfo",
            "cuStreamUpdateCaptureDependencies",
        ],
        since: 13,
        new_type: Some("CUgraphEdgeData"),
        change: "has an extra parameter for edge data",
        call: "pass NULL for the edge data, just before the count",
    },
    Signature {
        functions: &[
            "cudaMemcpyBatchAsync",
            "cudaMemcpy3DBatchAsync",
            "cuMemcpyBatchAsync",
            "cuMemcpy3DBatchAsync",
        ],
        since: 13,
        new_type: None,
        change: "no longer has the `failIdx` parameter",
        call: "leave out `failIdx`",
    },
    Signature {
        functions: &["cuGetProcAddress"],
        since: 12,
        new_type: None,
        change: "takes a fifth argument, for the status of the search",
        call: "pass NULL as the last argument",
    },
    Signature {
        functions: &["cudaGraphInstantiate", "cuGraphInstantiate"],
        since: 12,
        new_type: None,
        change: "takes flags in place of the error node and the log buffer",
        call: "pass `(&exec, graph, 0)`",
    },
    Signature {
        functions: &["cudaGraphExecUpdate", "cuGraphExecUpdate"],
        since: 12,
        new_type: None,
        change: "reports through one result structure in place of two outputs",
        call: "pass `(exec, graph, &info)`",
    },
];

/// Names that are gone, the major version that removed them, and what replaces them.
pub(super) const REMOVED: &[(&[&str], u16, &str)] = &[
    (&["cudaThreadSynchronize"], 13, "`cudaDeviceSynchronize`"),
    (&["cudaThreadExit"], 13, "`cudaDeviceReset`"),
    (&["cudaThreadSetLimit", "cudaThreadGetLimit"], 13, "`cudaDeviceSetLimit` or `cudaDeviceGetLimit`"),
    (
        &["cudaThreadSetCacheConfig", "cudaThreadGetCacheConfig"],
        13,
        "`cudaDeviceSetCacheConfig` or `cudaDeviceGetCacheConfig`",
    ),
    (&["cudaLaunchCooperativeKernelMultiDevice"], 13, "one `cudaLaunchCooperativeKernel` for each device"),
    (&["cudaSetDoubleForDevice", "cudaSetDoubleForHost"], 13, "the value as it is"),
    (
        &[
            "cudaBindTexture",
            "cudaBindTexture2D",
            "cudaBindTextureToArray",
            "cudaBindTextureToMipmappedArray",
            "cudaUnbindTexture",
            "cudaGetTextureAlignmentOffset",
            "cudaGetTextureReference",
            "textureReference",
        ],
        12,
        "texture objects (`cudaCreateTextureObject`)",
    ),
    (
        &["cudaBindSurfaceToArray", "cudaGetSurfaceReference"],
        12,
        "surface objects (`cudaCreateSurfaceObject`)",
    ),
];

/// Fields that CUDA 13 removed from `cudaDeviceProp`, each with its `cudaDeviceGetAttribute` name.
pub(super) const REMOVED_PROPERTIES: &[(&str, &str)] = &[
    ("clockRate", "cudaDevAttrClockRate"),
    ("memoryClockRate", "cudaDevAttrMemoryClockRate"),
    ("computeMode", "cudaDevAttrComputeMode"),
    ("deviceOverlap", "cudaDevAttrAsyncEngineCount"),
    ("kernelExecTimeoutEnabled", "cudaDevAttrKernelExecTimeout"),
    ("maxTexture1DLinear", "cudaDevAttrMaxTexture1DLinearWidth"),
    ("singleToDoublePrecisionPerfRatio", "cudaDevAttrSingleToDoublePrecisionPerfRatio"),
    ("cooperativeMultiDeviceLaunch", "cudaDevAttrCooperativeLaunch"),
];
