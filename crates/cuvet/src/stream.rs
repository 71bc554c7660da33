//! Streams, events, and copies that run in the background.

use std::ffi::c_void;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, mem, ptr};

use bytemuck::Pod;
use cuvet_rules::usage;
use cuvet_sys::{CU_EVENT_DEFAULT, CU_EVENT_DISABLE_TIMING, CU_STREAM_DEFAULT, CUcontext, CUevent, CUstream};
use cuvet_sys::{CallError, Table};

use crate::error::refuse;
use crate::{Context, Pinned, Result, View, ViewMut};

/// A queue of launches and copies that run in order, beside those of other streams.
///
/// Clones share the stream. Work already queued goes on after the last one is dropped.
#[derive(Clone)]
pub struct Stream(Arc<Queue>);

struct Queue {
    context: Context,
    handle: CUstream,
    owned: bool,
}

impl Stream {
    /// A new stream. Copies that wait, such as [`Buffer::to_vec`](crate::Buffer::to_vec), and launches that
    /// name no stream start only once its earlier work is done.
    pub fn new(context: &Context) -> Result<Self> {
        let entered = context.enter()?;
        let mut handle = CUstream::NULL;
        // SAFETY: the pointer is to a local.
        entered.check(unsafe { entered.calls.cuStreamCreate(&mut handle, CU_STREAM_DEFAULT) })?;
        Ok(Self(Arc::new(Queue { context: context.clone(), handle, owned: true })))
    }

    /// The context's default stream, on which launches that name no stream run.
    pub fn default_of(context: &Context) -> Self {
        Self(Arc::new(Queue { context: context.clone(), handle: CUstream::NULL, owned: false }))
    }

    /// Borrows a `CUstream` or `cudaStream_t` of other code, such as PyTorch's current stream.
    ///
    /// If it is a non-blocking stream, as PyTorch's side streams are, then copies that wait do not wait for it:
    /// [`synchronize`](Self::synchronize) first.
    ///
    /// # Errors
    ///
    /// `foreign-context` if it belongs to another context.
    ///
    /// # Safety
    ///
    /// `raw` must be null, or a stream that is not destroyed while this value or a clone lives. It must not be
    /// captured into a graph during an [`upload`](Self::upload) or [`download`](Self::download).
    pub unsafe fn from_raw(context: &Context, raw: *mut c_void) -> Result<Self> {
        let entered = context.enter()?;
        let (handle, mut owner) = (CUstream(raw.expose_provenance()), CUcontext::NULL);
        // SAFETY: the caller vouches for the stream.
        entered.check(unsafe { entered.calls.cuStreamGetCtx(handle, &mut owner) })?;
        context.require_raw(owner, &format!("stream {raw:p}"))?;
        if !handle.is_null() {
            context.suspects().note_foreign_stream();
        }
        Ok(Self(Arc::new(Queue { context: context.clone(), handle, owned: false })))
    }

    /// The `CUstream`, which is also a `cudaStream_t`. It is valid while this value lives.
    pub fn as_raw(&self) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.0.handle.0)
    }

    /// The context that it lives in.
    #[inline]
    pub fn context(&self) -> &Context {
        &self.0.context
    }

    #[inline]
    pub(crate) fn handle(&self) -> CUstream {
        self.0.handle
    }

    /// Waits for all its work.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is alive.
        self.call(|calls| unsafe { calls.cuStreamSynchronize(self.0.handle) })
    }

    /// Whether all its work is done.
    pub fn is_done(&self) -> Result<bool> {
        let entered = self.context().enter()?;
        // SAFETY: the stream is alive.
        entered.is_done(unsafe { entered.calls.cuStreamQuery(self.0.handle) })
    }

    /// Marks the present end of its work.
    pub fn record(&self) -> Result<Event> {
        let event = Event::new(self.context(), CU_EVENT_DEFAULT)?;
        // SAFETY: both are alive, and of one context.
        self.call(|calls| unsafe { calls.cuEventRecord(event.handle, self.0.handle) })?;
        Ok(event)
    }

    /// Makes its later work wait for `event`, which may be of any context or device. The host does not wait.
    pub fn wait_for(&self, event: &Event) -> Result<()> {
        drop(event.context.enter()?);
        // SAFETY: both are alive.
        self.call(|calls| unsafe { calls.cuStreamWaitEvent(self.0.handle, event.handle, 0) })
    }

    /// Queues a copy to device memory of the same length. The result gives the host memory back.
    ///
    /// ```no_run
    /// # use cuvet::{Buffer, Context, Pinned, Stream};
    /// # let context = Context::primary(0)?;
    /// let stream = Stream::new(&context)?;
    /// let mut buffer = Buffer::zeroed(&context, 4)?;
    /// let upload = stream.upload(Pinned::from_slice(&context, &[1, 2, 3, 4])?, &mut buffer)?;
    /// let download = stream.download(&buffer, Pinned::zeroed(&context, 4)?)?;
    /// assert_eq!(*download.wait()?, *upload.wait()?);
    /// # Ok::<(), cuvet::Error>(())
    /// ```
    pub fn upload<'a, T: Pod>(
        &self,
        source: Pinned<T>,
        destination: impl Into<ViewMut<'a, T>>,
    ) -> Result<Pending<T>> {
        let destination = destination.into();
        refuse(usage::unequal_lengths(source.len(), destination.len()))?;
        self.transfer(source, destination.view(), |calls, host, device, bytes| {
            // SAFETY: both sides have this many bytes, and `Pending` keeps the host side until the copy is done.
            unsafe { calls.cuMemcpyHtoDAsync_v2(device, host, bytes, self.0.handle) }
        })
    }

    /// Queues a copy to host memory of the same length. The result gives that memory back, filled.
    pub fn download<'a, T: Pod>(
        &self,
        source: impl Into<View<'a, T>>,
        destination: Pinned<T>,
    ) -> Result<Pending<T>> {
        let source = source.into();
        refuse(usage::unequal_lengths(source.len(), destination.len()))?;
        self.transfer(destination, source, |calls, host, device, bytes| {
            // SAFETY: as in `upload`.
            unsafe { calls.cuMemcpyDtoHAsync_v2(host, device, bytes, self.0.handle) }
        })
    }

    /// Queues a copy between device memory of the same length.
    pub fn copy<'a, 'b, T: Pod>(
        &self,
        source: impl Into<View<'a, T>>,
        destination: impl Into<ViewMut<'b, T>>,
    ) -> Result<()> {
        let (source, destination) = (source.into(), destination.into());
        refuse(usage::unequal_lengths(source.len(), destination.len()))?;
        self.context().require(source.context(), || ("the source of a copy".into(), "the stream"))?;
        self.context()
            .require(destination.view().context(), || ("the destination of a copy".into(), "the stream"))?;
        let [to, from] = [destination.as_ptr(), source.as_ptr()].map(u64::from);
        self.call(|calls| match source.bytes() {
            0 => Ok(()),
            // SAFETY: both sides have this many bytes, and freeing either waits for the copy.
            bytes => unsafe { calls.cuMemcpyDtoDAsync_v2(to, from, bytes, self.0.handle) },
        })
    }

    fn transfer<T: Pod>(
        &self,
        host: Pinned<T>,
        device: View<'_, T>,
        copy: impl FnOnce(&Table, *mut c_void, u64, usize) -> Result<(), CallError>,
    ) -> Result<Pending<T>> {
        self.context().require(device.context(), || ("the device memory of a copy".into(), "the stream"))?;
        let entered = self.context().enter()?;
        let done = Event::new(self.context(), CU_EVENT_DISABLE_TIMING)?;
        if device.bytes() > 0 {
            entered.check(copy(
                entered.calls,
                host.start().cast(),
                device.as_ptr().address(),
                device.bytes(),
            ))?;
        }
        // SAFETY: both are alive, and of one context.
        match entered.check(unsafe { entered.calls.cuEventRecord(done.handle, self.0.handle) }) {
            Ok(()) => Ok(Pending { host: Some(host), done }),
            Err(error) => {
                // Nothing can tell when the copy ends, so its memory must never be reused.
                mem::forget(host);
                Err(error)
            }
        }
    }

    fn call(&self, call: impl FnOnce(&Table) -> Result<(), CallError>) -> Result<()> {
        let entered = self.context().enter()?;
        entered.check(call(entered.calls))
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if self.owned
            && let Ok(entered) = self.context.enter()
        {
            // SAFETY: the stream is ours; the driver lets its work finish.
            let _ = unsafe { entered.calls.cuStreamDestroy_v2(self.handle) };
        }
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stream({:p})", self.as_raw())
    }
}

/// A point in a stream's work, made by [`Stream::record`].
pub struct Event {
    context: Context,
    handle: CUevent,
    owned: bool,
}

impl Event {
    fn new(context: &Context, flags: u32) -> Result<Self> {
        let entered = context.enter()?;
        let mut handle = CUevent::NULL;
        // SAFETY: the pointer is to a local.
        entered.check(unsafe { entered.calls.cuEventCreate(&mut handle, flags) })?;
        Ok(Self { context: context.clone(), handle, owned: true })
    }

    /// Borrows a `CUevent` or `cudaEvent_t` of other code.
    ///
    /// # Safety
    ///
    /// `raw` must be an event of `context` that is not destroyed while this value lives.
    pub unsafe fn from_raw(context: &Context, raw: *mut c_void) -> Self {
        Self { context: context.clone(), handle: CUevent(raw.expose_provenance()), owned: false }
    }

    /// The `CUevent`, which is also a `cudaEvent_t`. It is valid while this value lives.
    pub fn as_raw(&self) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.handle.0)
    }

    /// Waits for the work before it.
    pub fn synchronize(&self) -> Result<()> {
        let entered = self.context.enter()?;
        // SAFETY: the event is alive.
        entered.check(unsafe { entered.calls.cuEventSynchronize(self.handle) })
    }

    /// Whether the work before it is done.
    pub fn is_done(&self) -> Result<bool> {
        let entered = self.context.enter()?;
        // SAFETY: the event is alive.
        entered.is_done(unsafe { entered.calls.cuEventQuery(self.handle) })
    }

    /// Waits for both events, and gives the GPU's time between them: zero if `start` came later.
    pub fn elapsed_since(&self, start: &Self) -> Result<Duration> {
        self.context.require(&start.context, || ("the first event".into(), "the second"))?;
        let entered = self.context.enter()?;
        start.synchronize()?;
        self.synchronize()?;
        let mut milliseconds = 0.0;
        // SAFETY: both are alive, and the pointer is to a local.
        entered.check(unsafe {
            entered.calls.cuEventElapsedTime(&mut milliseconds, start.handle, self.handle)
        })?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        if self.owned
            && let Ok(entered) = self.context.enter()
        {
            // SAFETY: the event is ours; the driver keeps it for as long as streams wait for it.
            let _ = unsafe { entered.calls.cuEventDestroy_v2(self.handle) };
        }
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Event({:p})", self.as_raw())
    }
}

/// A copy in flight, which owns its host memory until it is done. Dropping it waits.
///
/// It owns that memory rather than borrowing it, so that even [`mem::forget`] cannot expose bytes that the GPU
/// is still writing.
#[must_use = "dropping a copy waits for it and frees its host memory"]
#[derive(Debug)]
pub struct Pending<T> {
    host: Option<Pinned<T>>,
    done: Event,
}

impl<T> Pending<T> {
    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_done(&self) -> Result<bool> {
        self.done.is_done()
    }

    /// Waits for the copy, and gives its host memory back.
    pub fn wait(mut self) -> Result<Pinned<T>> {
        self.done.synchronize()?;
        Ok(self.host.take().expect("only `wait` and `drop` take the memory"))
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        if self.host.is_some() && self.done.synchronize().is_err() && self.done.context.is_alive() {
            // The copy may still be running.
            mem::forget(self.host.take());
        }
    }
}
