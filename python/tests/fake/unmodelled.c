// Entry points that PyCUDA links and the test driver lacks.
#define UNSUPPORTED(name) int name(void) { return 801; }

// PyCUDA calls this before each launch, and then passes the block again.
int cuFuncSetBlockShape(void) { return 0; }

UNSUPPORTED(cuArray3DGetDescriptor_v2) UNSUPPORTED(cuArrayGetDescriptor_v2) UNSUPPORTED(cuCtxGetCacheConfig)
UNSUPPORTED(cuCtxGetSharedMemConfig) UNSUPPORTED(cuCtxSetCacheConfig) UNSUPPORTED(cuCtxSetSharedMemConfig)
UNSUPPORTED(cuFuncSetSharedSize) UNSUPPORTED(cuModuleGetSurfRef) UNSUPPORTED(cuModuleGetTexRef)
UNSUPPORTED(cuParamSetSize) UNSUPPORTED(cuParamSetTexRef) UNSUPPORTED(cuParamSetf) UNSUPPORTED(cuParamSeti)
UNSUPPORTED(cuParamSetv) UNSUPPORTED(cuProfilerInitialize) UNSUPPORTED(cuProfilerStart)
UNSUPPORTED(cuProfilerStop) UNSUPPORTED(cuSurfRefGetArray) UNSUPPORTED(cuSurfRefSetArray)
UNSUPPORTED(cuTexRefCreate) UNSUPPORTED(cuTexRefDestroy) UNSUPPORTED(cuTexRefGetAddressMode)
UNSUPPORTED(cuTexRefGetAddress_v2) UNSUPPORTED(cuTexRefGetArray) UNSUPPORTED(cuTexRefGetFilterMode)
UNSUPPORTED(cuTexRefGetFlags) UNSUPPORTED(cuTexRefGetFormat) UNSUPPORTED(cuTexRefSetAddress2D_v3)
UNSUPPORTED(cuTexRefSetAddressMode) UNSUPPORTED(cuTexRefSetAddress_v2) UNSUPPORTED(cuTexRefSetArray)
UNSUPPORTED(cuTexRefSetFilterMode) UNSUPPORTED(cuTexRefSetFlags) UNSUPPORTED(cuTexRefSetFormat)
