//! The one table of driver functions, from which every hook is made.
//!
//! A row names exact symbols, since versions of a function differ in their arguments. A function
//! may be listed if it takes no floating-point argument, and no more than fourteen words of others.
//! One that takes more than six is in `words.rs` too. One that is not listed is never touched.

use super::role::CopyShape::{self, Batch, Rectangle, Volume};
use super::role::End::{self, Any, Device};
use super::role::Handle::{Given, OfDevice, Written, WrittenWithArea, WrittenWithSize};
use super::role::Resource::*;
use super::role::Role::{self, *};
use super::role::{Argument, Awaited};

/// Each function has this many hooks, and each hook leads to one definition. The first is the
/// exported one. Others are needed since another preloaded library may define the function too, and
/// look up the driver's: that look-up must not lead back to it.
pub const HOOKS_OF_A_FUNCTION: usize = 4;
pub const HOOKS: usize = COUNT * HOOKS_OF_A_FUNCTION;

/// Hands the table to the macro `$then`.
macro_rules! driver_functions {
    ($then:ident) => {
        $then! {
            Resolve => cuGetProcAddress cuGetProcAddress_v2;
            Getter =>
                cuCtxGetCurrent cuCtxSetCurrent cuCtxPushCurrent_v2 cuCtxPopCurrent_v2
                cuCtxGetDevice cuCtxGetDevice_v2 cuCtxGetId cuCtxGetApiVersion cuCtxGetFlags
                cuCtxGetLimit cuCtxGetStreamPriorityRange cuDriverGetVersion cuDeviceGet
                cuDeviceGetCount cuKernelGetAttribute cuDevicePrimaryCtxGetState cuGetErrorName
                cuGetErrorString cuPointerGetAttribute cuPointerGetAttributes
                cuMemGetAddressRange_v2 cuMemHostGetDevicePointer_v2 cuMemHostGetFlags cuEventQuery
                cuThreadExchangeStreamCaptureMode cuFuncGetName cuKernelGetName
                cuTensorMapEncodeTiled cuTensorMapReplaceAddress
                cuStreamQuery cuStreamQuery_ptsz cuStreamIsCapturing cuStreamIsCapturing_ptsz
                cuStreamGetCaptureInfo cuStreamGetCaptureInfo_ptsz cuStreamGetCaptureInfo_v2
                cuStreamGetCaptureInfo_v2_ptsz cuStreamGetCaptureInfo_v3
                cuStreamGetCaptureInfo_v3_ptsz cuStreamGetCtx cuStreamGetCtx_ptsz cuStreamGetCtx_v2
                cuStreamGetCtx_v2_ptsz cuStreamGetDevice cuStreamGetDevice_ptsz cuStreamGetFlags
                cuStreamGetFlags_ptsz cuStreamGetId cuStreamGetId_ptsz cuStreamGetPriority
                cuStreamGetPriority_ptsz cuStreamGetAttribute cuStreamGetAttribute_ptsz;

            Copy(linear(Any(0), Any(1), 2), None) => cuMemcpy cuMemcpy_ptds;
            Copy(linear(Any(0), Any(1), 2), Some(3)) => cuMemcpyAsync cuMemcpyAsync_ptsz;
            Copy(linear(Device(0), Any(1), 2), None) => cuMemcpyHtoD_v2 cuMemcpyHtoD_v2_ptds;
            Copy(linear(Device(0), Any(1), 2), Some(3)) =>
                cuMemcpyHtoDAsync_v2 cuMemcpyHtoDAsync_v2_ptsz;
            Copy(linear(Any(0), Device(1), 2), None) => cuMemcpyDtoH_v2 cuMemcpyDtoH_v2_ptds;
            Copy(linear(Any(0), Device(1), 2), Some(3)) =>
                cuMemcpyDtoHAsync_v2 cuMemcpyDtoHAsync_v2_ptsz;
            Copy(linear(Device(0), Device(1), 2), None) => cuMemcpyDtoD_v2 cuMemcpyDtoD_v2_ptds;
            Copy(linear(Device(0), Device(1), 2), Some(3)) =>
                cuMemcpyDtoDAsync_v2 cuMemcpyDtoDAsync_v2_ptsz;
            Copy(linear(Device(0), Device(2), 4), None) =>
                cuMemcpyPeer cuMemcpyPeer_ptds cuMemcpyAtoA_v2 cuMemcpyAtoA_v2_ptds;
            Copy(linear(Device(0), Device(2), 4), Some(5)) =>
                cuMemcpyPeerAsync cuMemcpyPeerAsync_ptsz;
            Copy(linear(Device(0), Any(2), 3), None) => cuMemcpyHtoA_v2 cuMemcpyHtoA_v2_ptds;
            Copy(linear(Device(0), Any(2), 3), Some(4)) =>
                cuMemcpyHtoAAsync_v2 cuMemcpyHtoAAsync_v2_ptsz;
            Copy(linear(Any(0), Device(1), 3), None) => cuMemcpyAtoH_v2 cuMemcpyAtoH_v2_ptds;
            Copy(linear(Any(0), Device(1), 3), Some(4)) =>
                cuMemcpyAtoHAsync_v2 cuMemcpyAtoHAsync_v2_ptsz;
            Copy(linear(Device(0), Device(2), 3), None) => cuMemcpyDtoA_v2 cuMemcpyDtoA_v2_ptds;
            Copy(linear(Device(0), Device(1), 3), None) => cuMemcpyAtoD_v2 cuMemcpyAtoD_v2_ptds;
            Copy(Rectangle, None) =>
                cuMemcpy2D_v2 cuMemcpy2D_v2_ptds cuMemcpy2DUnaligned_v2 cuMemcpy2DUnaligned_v2_ptds;
            Copy(Rectangle, Some(1)) => cuMemcpy2DAsync_v2 cuMemcpy2DAsync_v2_ptsz;
            Copy(Volume, None) =>
                cuMemcpy3D_v2 cuMemcpy3D_v2_ptds cuMemcpy3DPeer cuMemcpy3DPeer_ptds;
            Copy(Volume, Some(1)) =>
                cuMemcpy3DAsync_v2 cuMemcpy3DAsync_v2_ptsz cuMemcpy3DPeerAsync
                cuMemcpy3DPeerAsync_ptsz;
            Copy(Batch, Some(8)) => cuMemcpyBatchAsync cuMemcpyBatchAsync_ptsz;
            Copy(Batch, Some(7)) => cuMemcpyBatchAsync_v2 cuMemcpyBatchAsync_v2_ptsz;

            Launch(8) =>
                cuLaunchKernel cuLaunchKernel_ptsz cuLaunchCooperativeKernel
                cuLaunchCooperativeKernel_ptsz;
            LaunchWithConfig => cuLaunchKernelEx cuLaunchKernelEx_ptsz;
            Enqueue(None) =>
                cuMemsetD8_v2 cuMemsetD8_v2_ptds cuMemsetD16_v2 cuMemsetD16_v2_ptds cuMemsetD32_v2
                cuMemsetD32_v2_ptds cuMemsetD2D8_v2 cuMemsetD2D8_v2_ptds cuMemsetD2D16_v2
                cuMemsetD2D16_v2_ptds cuMemsetD2D32_v2 cuMemsetD2D32_v2_ptds;
            Enqueue(Some(1)) => cuGraphLaunch cuGraphLaunch_ptsz;
            Enqueue(Some(3)) =>
                cuMemsetD8Async cuMemsetD8Async_ptsz cuMemsetD16Async cuMemsetD16Async_ptsz
                cuMemsetD32Async cuMemsetD32Async_ptsz cuMemPrefetchAsync cuMemPrefetchAsync_ptsz
                cuMemcpy3DBatchAsync_v2 cuMemcpy3DBatchAsync_v2_ptsz;
            Enqueue(Some(4)) =>
                cuMemPrefetchAsync_v2 cuMemPrefetchAsync_v2_ptsz cuMemcpy3DBatchAsync
                cuMemcpy3DBatchAsync_ptsz;
            Enqueue(Some(5)) =>
                cuMemsetD2D8Async cuMemsetD2D8Async_ptsz cuMemsetD2D16Async cuMemsetD2D16Async_ptsz
                cuMemsetD2D32Async cuMemsetD2D32Async_ptsz;
            RecordEvent =>
                cuEventRecord cuEventRecord_ptsz cuEventRecordWithFlags cuEventRecordWithFlags_ptsz;
            Wait(Awaited::Stream) => cuStreamSynchronize cuStreamSynchronize_ptsz;
            Wait(Awaited::Event) => cuEventSynchronize;
            Wait(Awaited::Context) => cuCtxSynchronize cuCtxSynchronize_v2;
            BeginCapture =>
                cuStreamBeginCapture cuStreamBeginCapture_ptsz cuStreamBeginCapture_v2
                cuStreamBeginCapture_v2_ptsz cuStreamBeginCaptureToGraph
                cuStreamBeginCaptureToGraph_ptsz;
            EndCapture => cuStreamEndCapture cuStreamEndCapture_ptsz;
            FindKernel => cuModuleGetFunction cuLibraryGetKernel;

            Acquire(DeviceMemory, WrittenWithSize) => cuMemAlloc_v2 cuMemCreate;
            Acquire(DeviceMemory, WrittenWithArea) => cuMemAllocPitch_v2;
            Acquire(DeviceMemory, Written) => cuArrayCreate_v2 cuArray3DCreate_v2;
            Acquire(ManagedMemory, WrittenWithSize) => cuMemAllocManaged;
            Release(DeviceMemory) => cuMemFree_v2 cuMemRelease cuArrayDestroy;
            Acquire(PooledMemory, WrittenWithSize) =>
                cuMemAllocAsync cuMemAllocAsync_ptsz cuMemAllocFromPoolAsync
                cuMemAllocFromPoolAsync_ptsz;
            Release(PooledMemory) => cuMemFreeAsync cuMemFreeAsync_ptsz;
            Acquire(PinnedMemory, WrittenWithSize) => cuMemHostAlloc cuMemAllocHost_v2;
            Acquire(PinnedMemory, Given) => cuMemHostRegister cuMemHostRegister_v2;
            Release(PinnedMemory) => cuMemFreeHost cuMemHostUnregister;
            Acquire(Context, Written) =>
                cuCtxCreate_v2 cuCtxCreate_v3 cuCtxCreate_v4 cuGreenCtxCreate;
            Acquire(Context, OfDevice) => cuDevicePrimaryCtxRetain;
            Release(Context) =>
                cuCtxDestroy_v2 cuGreenCtxDestroy cuDevicePrimaryCtxRelease
                cuDevicePrimaryCtxRelease_v2 cuDevicePrimaryCtxReset cuDevicePrimaryCtxReset_v2;
            Acquire(Stream, Written) => cuStreamCreate cuStreamCreateWithPriority;
            Release(Stream) => cuStreamDestroy_v2;
            Acquire(Module, Written) =>
                cuModuleLoad cuModuleLoadData cuModuleLoadDataEx cuModuleLoadFatBinary
                cuLibraryLoadData cuLibraryLoadFromFile;
            Release(Module) => cuModuleUnload cuLibraryUnload;
            Acquire(Graph, Written) =>
                cuGraphInstantiate cuGraphInstantiate_v2 cuGraphInstantiateWithFlags
                cuGraphInstantiateWithParams cuGraphInstantiateWithParams_ptsz;
            Release(Graph) => cuGraphExecDestroy;

            Other =>
                cuInit cuDeviceGetName cuDeviceGetUuid cuDeviceGetUuid_v2 cuDeviceTotalMem_v2
                cuDeviceGetPCIBusId cuDeviceGetByPCIBusId cuDeviceCanAccessPeer
                cuDeviceGetP2PAttribute cuDevicePrimaryCtxSetFlags cuDevicePrimaryCtxSetFlags_v2
                cuCtxSetLimit cuCtxSetCacheConfig cuCtxEnablePeerAccess cuCtxDisablePeerAccess
                cuCtxRecordEvent cuCtxWaitEvent cuCtxFromGreenCtx cuGreenCtxStreamCreate;
            Other =>
                cuModuleGetGlobal_v2 cuModuleGetLoadingMode cuLibraryGetModule cuLibraryGetGlobal
                cuKernelGetFunction cuDeviceGetAttribute cuKernelSetAttribute cuFuncGetAttribute
                cuFuncSetAttribute cuFuncSetCacheConfig cuFuncLoad cuLinkCreate_v2 cuLinkAddData_v2
                cuLinkAddFile_v2 cuLinkComplete cuLinkDestroy
                cuOccupancyMaxActiveBlocksPerMultiprocessor
                cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags cuOccupancyMaxActiveClusters
                cuOccupancyMaxPotentialBlockSize cuOccupancyMaxPotentialBlockSizeWithFlags
                cuOccupancyAvailableDynamicSMemPerBlock;
            Other =>
                cuMemGetInfo_v2 cuMemAdvise cuMemAdvise_v2 cuMemRangeGetAttribute
                cuPointerSetAttribute cuMemAddressReserve cuMemAddressFree cuMemMap cuMemUnmap
                cuMemSetAccess cuMemGetAllocationGranularity cuMemRetainAllocationHandle
                cuMemExportToShareableHandle cuMemImportFromShareableHandle
                cuMemGetHandleForAddressRange cuDeviceGetDefaultMemPool cuDeviceGetMemPool
                cuDeviceSetMemPool cuMemPoolCreate cuMemPoolDestroy cuMemPoolTrimTo
                cuMemPoolGetAttribute cuMemPoolSetAttribute cuMemPoolSetAccess cuMulticastCreate
                cuMulticastAddDevice cuMulticastBindMem cuMulticastBindAddr cuMulticastUnbind
                cuIpcGetMemHandle cuIpcOpenMemHandle cuIpcOpenMemHandle_v2 cuIpcCloseMemHandle
                cuIpcGetEventHandle cuIpcOpenEventHandle cuImportExternalMemory
                cuExternalMemoryGetMappedBuffer cuDestroyExternalMemory cuTexObjectCreate
                cuTexObjectDestroy cuSurfObjectCreate cuSurfObjectDestroy cuMemPrefetchBatchAsync
                cuMemPrefetchBatchAsync_ptsz cuStreamAttachMemAsync cuStreamAttachMemAsync_ptsz
                cuGraphicsMapResources cuGraphicsMapResources_ptsz cuGraphicsUnmapResources
                cuGraphicsUnmapResources_ptsz;
            Other =>
                cuEventCreate cuEventDestroy_v2 cuEventElapsedTime cuEventElapsedTime_v2
                cuStreamWaitEvent cuStreamWaitEvent_ptsz cuStreamAddCallback
                cuStreamAddCallback_ptsz cuLaunchHostFunc cuLaunchHostFunc_ptsz cuStreamSetAttribute
                cuStreamSetAttribute_ptsz cuStreamWaitValue32 cuStreamWaitValue32_ptsz
                cuStreamWaitValue32_v2 cuStreamWaitValue32_v2_ptsz cuStreamWaitValue64
                cuStreamWaitValue64_ptsz cuStreamWaitValue64_v2 cuStreamWaitValue64_v2_ptsz
                cuStreamWriteValue32 cuStreamWriteValue32_ptsz cuStreamWriteValue32_v2
                cuStreamWriteValue32_v2_ptsz cuStreamWriteValue64 cuStreamWriteValue64_ptsz
                cuStreamWriteValue64_v2 cuStreamWriteValue64_v2_ptsz cuStreamBatchMemOp
                cuStreamBatchMemOp_ptsz cuStreamBatchMemOp_v2 cuStreamBatchMemOp_v2_ptsz
                cuSignalExternalSemaphoresAsync cuSignalExternalSemaphoresAsync_ptsz
                cuWaitExternalSemaphoresAsync cuWaitExternalSemaphoresAsync_ptsz;
            Other =>
                cuGraphCreate cuGraphClone cuGraphDestroy cuGraphGetNodes cuGraphAddNode
                cuGraphAddNode_v2 cuGraphAddKernelNode cuGraphAddKernelNode_v2 cuGraphAddMemcpyNode
                cuGraphAddMemsetNode cuGraphAddHostNode cuGraphAddEmptyNode cuGraphAddChildGraphNode
                cuGraphAddDependencies cuGraphAddDependencies_v2 cuGraphExecUpdate
                cuGraphExecUpdate_v2 cuGraphExecKernelNodeSetParams
                cuGraphExecKernelNodeSetParams_v2 cuGraphExecMemcpyNodeSetParams
                cuGraphExecMemsetNodeSetParams cuGraphExecNodeSetParams cuGraphDebugDotPrint
                cuGraphUpload cuGraphUpload_ptsz;
            Other =>
                cuGraphAddBatchMemOpNode cuGraphAddEventRecordNode cuGraphAddEventWaitNode
                cuGraphAddExternalSemaphoresSignalNode cuGraphAddExternalSemaphoresWaitNode
                cuGraphAddMemAllocNode cuGraphAddMemFreeNode cuGraphBatchMemOpNodeGetParams
                cuGraphBatchMemOpNodeSetParams cuGraphChildGraphNodeGetGraph
                cuGraphConditionalHandleCreate cuGraphDestroyNode cuGraphEventRecordNodeGetEvent
                cuGraphEventRecordNodeSetEvent cuGraphEventWaitNodeGetEvent
                cuGraphEventWaitNodeSetEvent cuGraphExecBatchMemOpNodeSetParams
                cuGraphExecChildGraphNodeSetParams cuGraphExecEventRecordNodeSetEvent
                cuGraphExecEventWaitNodeSetEvent cuGraphExecExternalSemaphoresSignalNodeSetParams
                cuGraphExecExternalSemaphoresWaitNodeSetParams cuGraphExecGetFlags
                cuGraphExecHostNodeSetParams cuGraphExternalSemaphoresSignalNodeGetParams
                cuGraphExternalSemaphoresSignalNodeSetParams
                cuGraphExternalSemaphoresWaitNodeGetParams
                cuGraphExternalSemaphoresWaitNodeSetParams cuGraphGetEdges cuGraphGetEdges_v2
                cuGraphGetRootNodes cuGraphHostNodeGetParams cuGraphHostNodeSetParams
                cuGraphKernelNodeCopyAttributes cuGraphKernelNodeGetAttribute
                cuGraphKernelNodeGetParams cuGraphKernelNodeGetParams_v2
                cuGraphKernelNodeSetAttribute cuGraphKernelNodeSetParams
                cuGraphKernelNodeSetParams_v2 cuGraphMemAllocNodeGetParams
                cuGraphMemFreeNodeGetParams cuGraphMemcpyNodeGetParams cuGraphMemcpyNodeSetParams
                cuGraphMemsetNodeGetParams cuGraphMemsetNodeSetParams cuGraphNodeFindInClone
                cuGraphNodeGetDependencies cuGraphNodeGetDependencies_v2
                cuGraphNodeGetDependentNodes cuGraphNodeGetDependentNodes_v2 cuGraphNodeGetEnabled
                cuGraphNodeGetType cuGraphNodeSetEnabled cuGraphNodeSetParams
                cuGraphReleaseUserObject cuGraphRemoveDependencies cuGraphRemoveDependencies_v2
                cuGraphRetainUserObject cuUserObjectCreate cuUserObjectRelease cuUserObjectRetain;
            Other =>
                cuArray3DGetDescriptor_v2 cuArrayGetDescriptor_v2 cuArrayGetMemoryRequirements
                cuArrayGetPlane cuArrayGetSparseProperties cuCtxGetCacheConfig cuCtxGetDevResource
                cuCtxGetExecAffinity cuCtxGetSharedMemConfig cuCtxResetPersistingL2Cache
                cuCtxSetFlags cuCtxSetSharedMemConfig cuDestroyExternalSemaphore
                cuDevResourceGenerateDesc cuDevSmResourceSplitByCount cuDeviceComputeCapability
                cuDeviceGetDevResource cuDeviceGetExecAffinitySupport cuDeviceGetGraphMemAttribute
                cuDeviceGetHostAtomicCapabilities cuDeviceGetLuid cuDeviceGetNvSciSyncAttributes
                cuDeviceGetP2PAtomicCapabilities cuDeviceGetProperties
                cuDeviceGetTexture1DLinearMaxWidth cuDeviceGraphMemTrim
                cuDeviceRegisterAsyncNotification cuDeviceSetGraphMemAttribute
                cuDeviceUnregisterAsyncNotification cuExternalMemoryGetMappedMipmappedArray
                cuFlushGPUDirectRDMAWrites cuFuncGetModule cuFuncGetParamInfo cuFuncIsLoaded
                cuFuncSetSharedMemConfig cuGraphicsResourceGetMappedMipmappedArray
                cuGraphicsResourceGetMappedPointer_v2 cuGraphicsResourceSetMapFlags_v2
                cuGraphicsSubResourceGetMappedArray cuGraphicsUnregisterResource
                cuGreenCtxGetDevResource cuGreenCtxGetId cuGreenCtxRecordEvent cuGreenCtxWaitEvent
                cuImportExternalSemaphore cuKernelGetLibrary cuKernelGetParamInfo
                cuKernelSetCacheConfig cuLaunchCooperativeKernelMultiDevice
                cuLibraryEnumerateKernels cuLibraryGetKernelCount cuLibraryGetManaged
                cuLibraryGetUnifiedFunction cuMemBatchDecompressAsync cuMemBatchDecompressAsync_ptsz
                cuMemDiscardAndPrefetchBatchAsync cuMemDiscardAndPrefetchBatchAsync_ptsz
                cuMemDiscardBatchAsync cuMemDiscardBatchAsync_ptsz cuMemGetAccess
                cuMemGetAllocationPropertiesFromHandle cuMemGetDefaultMemPool cuMemGetMemPool
                cuMemMapArrayAsync cuMemMapArrayAsync_ptsz cuMemPoolExportPointer
                cuMemPoolExportToShareableHandle cuMemPoolGetAccess
                cuMemPoolImportFromShareableHandle cuMemPoolImportPointer cuMemRangeGetAttributes
                cuMemSetMemPool cuMipmappedArrayCreate cuMipmappedArrayDestroy
                cuMipmappedArrayGetLevel cuMipmappedArrayGetMemoryRequirements
                cuMipmappedArrayGetSparseProperties cuModuleEnumerateFunctions
                cuModuleGetFunctionCount cuMulticastGetGranularity
                cuOccupancyMaxPotentialClusterSize cuStreamCopyAttributes
                cuStreamCopyAttributes_ptsz cuStreamGetGreenCtx cuStreamUpdateCaptureDependencies
                cuStreamUpdateCaptureDependencies_ptsz cuStreamUpdateCaptureDependencies_v2
                cuStreamUpdateCaptureDependencies_v2_ptsz cuSurfObjectGetResourceDesc
                cuTexObjectGetResourceDesc
                cuTexObjectGetResourceViewDesc cuTexObjectGetTextureDesc;
        }
    };
}

const fn linear(to: End, from: End, bytes: Argument) -> CopyShape {
    CopyShape::Linear { to, from, bytes }
}

pub struct Function {
    pub symbol: Symbol,
    /// Its exact symbol, and a 0.
    c_name: &'static str,
    pub role: Role,
    /// Whether stream 0 means the thread's own stream to it, and not the legacy stream.
    pub per_thread: bool,
    /// How many words of arguments to pass on.
    pub words: u8,
}

macro_rules! declare {
    ($($role:expr => $($name:ident)+;)+) => {
        /// A function's place in [`FUNCTIONS`].
        #[allow(non_camel_case_types, clippy::enum_variant_names)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Symbol {
            $($($name,)+)+
        }

        pub const COUNT: usize = [$($(Symbol::$name,)+)+].len();

        pub static FUNCTIONS: [Function; COUNT] =
            [$($(Function::new(Symbol::$name, concat!(stringify!($name), "\0"), $role),)+)+];
    };
}
driver_functions!(declare);

impl Function {
    const fn new(symbol: Symbol, c_name: &'static str, role: Role) -> Self {
        let per_thread = matches!(c_name.as_bytes(), [.., b'_', b'p', b't', _, _, 0]);
        Self { symbol, c_name, role, per_thread, words: super::words::words(symbol) }
    }

    pub fn named(name: &[u8]) -> Option<&'static Self> {
        FUNCTIONS.iter().find(|function| function.name().as_bytes() == name)
    }

    pub fn name(&self) -> &'static str {
        &self.c_name[..self.c_name.len() - 1]
    }

    pub fn c_name(&self) -> *const core::ffi::c_char {
        self.c_name.as_ptr().cast()
    }

    /// Whether it may write a graph's descriptors to the GPU.
    pub fn sends_a_graph(&self) -> bool {
        ["cuGraphLaunch", "cuGraphUpload", "cuGraphInstantiateWithParams"]
            .contains(&self.base_name())
    }

    /// Its name in NVIDIA's manual, with no suffix for the version or the stream.
    pub fn base_name(&self) -> &'static str {
        self.name().split('_').next().unwrap_or_default()
    }
}

impl Symbol {
    pub fn function(self) -> &'static Function {
        &FUNCTIONS[self as usize]
    }
}
