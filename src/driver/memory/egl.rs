//! EGLImages, which are how a Jetson's camera, decoder and display buffers reach CUDA.

use std::any::Any;
use std::ffi::c_void;
use std::sync::Arc;
use std::{fmt, mem};

use super::DeviceBuffer;
use crate::driver::call::release;
use crate::driver::{Attribute, Error, Gpu, Handle, Result};
use crate::sys;

/// A pitch-linear EGLImage that the GPU can use in place: see [`Gpu::register_egl_image`]. It is
/// unregistered when it and all its planes are gone.
#[derive(Clone)]
#[doc(alias = "CUeglFrame", alias = "CUgraphicsResource")]
pub struct EglImage {
    resource: Arc<Resource>,
    planes: Vec<sys::CUdeviceptr>,
    width: usize,
    height: usize,
    pitch: usize,
    color_format: sys::CUeglColorFormat,
}

struct Resource {
    gpu: Gpu,
    raw: Handle<sys::CUgraphicsResource_st>,
    /// Leaked if the image stays registered.
    owner: Option<Box<dyn Any + Send + Sync>>,
}

impl Gpu {
    /// `cuGraphicsEGLRegisterImage`: maps an `EGLImageKHR`, as `NvBufSurfaceMapEglImage` or
    /// `eglCreateImageKHR` makes it, with no copy. Only Jetsons can. Register each buffer of a ring
    /// once, and not each frame.
    ///
    /// `owner` is dropped once the image is unregistered, or at once after an error. Nothing orders
    /// this GPU's work with the camera's: wait for one before the other starts.
    ///
    /// # Safety
    /// `image` must stay valid until `owner` is dropped, and no Rust reference may point into its
    /// memory while the GPU uses it.
    #[doc(alias = "cuGraphicsEGLRegisterImage", alias = "cuGraphicsResourceGetMappedEglFrame")]
    pub unsafe fn register_egl_image(
        &self,
        image: *mut c_void,
        owner: impl Send + Sync + 'static,
    ) -> Result<EglImage> {
        self.device().require(Attribute::INTEGRATED, "EGLImages")?;
        let (mut raw, mut frame) = (Handle::null(), sys::CUeglFrame::default());
        // SAFETY: passed on to the caller. No flag means reading and writing.
        unsafe { call!(self => cuGraphicsEGLRegisterImage(&mut raw.0, image, 0)) }?;
        let resource = Resource { gpu: self.clone(), raw, owner: Some(Box::new(owner)) };
        // SAFETY: the resource is alive, and the pointer is to a local.
        unsafe {
            call!(self => cuGraphicsResourceGetMappedEglFrame(&mut frame, resource.raw.0, 0, 0))
        }?;
        if frame.frameType != sys::CU_EGL_FRAME_TYPE_PITCH {
            return Err(Error::Invalid(
                "the EGLImage is block-linear, which only a texture or a surface can read. Allocate \
                 its buffer with NVBUF_LAYOUT_PITCH."
                    .into(),
            ));
        }
        // SAFETY: a pitch-linear frame has this side of the union.
        let planes = unsafe { frame.frame.pPitch }.into_iter().take(frame.planeCount as usize);
        Ok(EglImage {
            resource: Arc::new(resource),
            planes: planes.map(|plane| plane as sys::CUdeviceptr).collect(),
            width: frame.width as usize,
            height: frame.height as usize,
            pitch: frame.pitch as usize,
            color_format: frame.eglColorFormat,
        })
    }
}

impl EglImage {
    /// The pixels in a row of the first plane.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The rows of the first plane.
    pub fn height(&self) -> usize {
        self.height
    }

    /// How many bytes apart the first plane's rows start.
    pub fn pitch(&self) -> usize {
        self.pitch
    }

    /// One of the `CU_EGL_COLOR_FORMAT_` constants.
    pub fn color_format(&self) -> sys::CUeglColorFormat {
        self.color_format
    }

    /// How many planes it has: one for RGBA, two for NV12.
    pub fn plane_count(&self) -> usize {
        self.planes.len()
    }

    /// The first plane, all `pitch × height` bytes of it, as device memory.
    pub fn first_plane(&self) -> Result<DeviceBuffer<u8>> {
        // SAFETY: the driver has said how large that one is.
        unsafe { self.plane(0, self.pitch * self.height) }
    }

    /// Any plane. The driver tells the size of the first alone; an `NvBufSurface` has the others'
    /// in `planeParams.psize`.
    ///
    /// # Safety
    /// The plane must have `size` bytes.
    pub unsafe fn plane(&self, index: usize, size: usize) -> Result<DeviceBuffer<u8>> {
        let &address = self.planes.get(index).ok_or_else(|| {
            Error::Invalid(format!(
                "there is no plane {index}: the image has {}, numbered from 0",
                self.planes.len()
            ))
        })?;
        // SAFETY: the count keeps it registered, and the caller vouches for the size.
        Ok(unsafe {
            DeviceBuffer::with_owner(&self.resource.gpu, address, size, self.resource.clone())
        })
    }

    /// The raw resource.
    pub fn as_raw(&self) -> sys::CUgraphicsResource {
        self.resource.raw.0
    }
}

impl Drop for Resource {
    fn drop(&mut self) {
        // SAFETY: queued work would hold a count on a plane, so none is left.
        if !release(|| unsafe { call!(self.gpu => cuGraphicsUnregisterResource(self.raw.0)) }) {
            mem::forget(self.owner.take());
        }
    }
}

impl fmt::Debug for EglImage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "EglImage({} × {}, {} planes)", self.width, self.height, self.planes.len())
    }
}
