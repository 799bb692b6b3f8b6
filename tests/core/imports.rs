//! Memory that arrives as a descriptor or an EGLImage.

use std::fs::File;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use doorbell::Gpu;
use doorbell::driver::{Access, Attribute, DeviceBuffer, ExternalKind, Location, PhysicalMemory};
use doorbell::sys::{self, CUeglFrame};
use nix::fcntl::{FcntlArg, fcntl};

use crate::support::{TestGpu, every_gpu, gpu, profile, random_bytes};
use crate::{assert_fails, is_own_process, read, while_held};

fn mapped(gpu: &Gpu, memory: &PhysicalMemory) -> doorbell::Result<DeviceBuffer<u8>> {
    let mut range = gpu.reserve(memory.size())?;
    range.map(0, memory)?;
    range.set_access(.., Access::ReadWrite)?;
    Ok(range.into_buffer()?)
}

/// A descriptor that alone keeps two granules of random bytes alive.
fn exported(gpu: &Gpu) -> (OwnedFd, Vec<u8>) {
    let data = random_bytes(2 * gpu.granularity(Location::Device).unwrap(), 1);
    let memory = gpu.create_shareable(data.len(), Location::Device).unwrap();
    gpu.stream().unwrap().upload_sync(&data, &mapped(gpu, &memory).unwrap()).unwrap();
    (memory.export().unwrap(), data)
}

#[test]
fn both_imports_outlive_the_exporter_and_the_descriptor_and_share_its_bytes() {
    for gpu in every_gpu() {
        if !gpu.device().has(Attribute::HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED).unwrap() {
            assert_fails(
                gpu.create_shareable(2 << 20, Location::Device),
                "does not support sharing",
            );
            continue;
        }
        let (descriptor, data) = exported(&gpu);
        assert_eq!(fcntl(&descriptor, FcntlArg::F_GETFD), Ok(libc::FD_CLOEXEC));
        let physical =
            mapped(&gpu, &gpu.import_physical(&descriptor, data.len()).unwrap()).unwrap();
        let external = gpu.import_external(descriptor, ExternalKind::Opaque, data.len()).unwrap();
        assert!(read(&physical) == data && read(&external) == data);
        let words = external.cast::<u16>().unwrap().part(1..2).unwrap();
        drop(external);
        gpu.stream().unwrap().upload_sync(&[0x0707], &words).unwrap();
        assert_eq!(read(physical.slice(1..5).unwrap()), [data[1], 7, 7, data[4]]);
    }
}

#[test]
fn a_wrong_descriptor_or_size_is_an_error_and_no_descriptor_is_lost_or_leaked() {
    if !is_own_process() {
        return;
    }
    let gpu = gpu();
    let ((descriptor, data), null) = (exported(&gpu), File::open("/dev/null").unwrap());
    let (size, open) = (data.len(), || std::fs::read_dir("/proc/self/fd").unwrap().count());
    let try_all = || {
        let private = gpu.create_physical(size, Location::Device).unwrap();
        assert_fails(private.export(), "create_shareable");
        assert_fails(gpu.import_physical(&null, size), "must come from `PhysicalMemory::export`");
        assert_fails(gpu.import_physical(&descriptor, size + 1), "granularity");
        for wrong in [size / 2, size * 2] {
            let refused = mapped(&gpu, &gpu.import_physical(&descriptor, wrong).unwrap());
            assert!(refused.as_ref().is_err_and(|error| !error.is_unsupported()));
            assert_fails(refused, "its exporter's size");
        }
        assert_fails(gpu.import_external(&null, ExternalKind::Opaque, size), "of that kind");
        for wrong in [0, size * 2] {
            assert_fails(gpu.import_external(&descriptor, ExternalKind::Opaque, wrong), "the size");
        }
        assert!(
            read(&gpu.import_external(&descriptor, ExternalKind::Opaque, size).unwrap()) == data
        );
    };
    try_all();
    let before = open();
    try_all();
    assert_eq!(open(), before);
}

#[test]
fn a_forgotten_ticket_keeps_an_import_mapped() {
    let gpu = gpu();
    let ((descriptor, data), stream) = (exported(&gpu), gpu.stream().unwrap());
    let import = || gpu.import_external(&descriptor, ExternalKind::Opaque, data.len()).unwrap();
    let (written, seen) = (import(), import());
    while_held(&stream, || std::mem::forget(stream.submit(written, |q, to| q.fill(to, 3))));
    stream.wait().unwrap();
    assert!(read(&seen).iter().all(|&byte| byte == 3));
    gpu.allow_leaks();
}

#[test]
fn a_dma_buf_is_imported_on_thor_and_unsupported_elsewhere() {
    for gpu in every_gpu() {
        let mut file = tempfile::tempfile().unwrap();
        file.set_len(4096).unwrap();
        let import = gpu.import_external(&file, ExternalKind::DmaBuf, 4096);
        if gpu.fake.as_ref().is_some_and(|fake| fake.profile.name == "thor") {
            gpu.stream()
                .unwrap()
                .upload_sync(&[4, 2], import.unwrap().slice(..2).unwrap())
                .unwrap();
            let mut start = [0; 2];
            file.read_exact(&mut start).unwrap();
            assert_eq!(start, [4, 2]);
        } else if gpu.device().has(Attribute::INTEGRATED).unwrap() && gpu.fake.is_none() {
            assert!(import.is_err(), "a plain file is no dma-buf");
        } else {
            assert_fails(import, "does not support importing a dma-buf");
        }
    }
}

/// What the fake takes for an NV12 EGLImage of 6 × 4 pixels, with the memory of its planes.
struct Image {
    frame: Box<CUeglFrame>,
    bytes: *mut [u8],
}

unsafe impl Send for Image {}
unsafe impl Sync for Image {}

impl Image {
    fn new(kind: sys::CUeglFrameType) -> Arc<Self> {
        let bytes = Box::into_raw(Box::<[u8]>::from([0; 48]));
        let (width, height, pitch) = (6, 4, 8);
        let mut frame = CUeglFrame {
            width,
            height,
            pitch,
            planeCount: 2,
            frameType: kind,
            ..Default::default()
        };
        frame.eglColorFormat = sys::CU_EGL_COLOR_FORMAT_YUV420_SEMIPLANAR;
        frame.frame.pPitch = [0, 32, 48].map(|at| bytes.cast::<u8>().wrapping_add(at).cast());
        Arc::new(Self { frame: Box::new(frame), bytes })
    }

    fn register(self: &Arc<Self>, gpu: &Gpu) -> doorbell::Result<doorbell::driver::EglImage> {
        unsafe {
            gpu.register_egl_image(std::ptr::from_ref(&*self.frame).cast_mut().cast(), self.clone())
        }
    }
}

#[test]
fn an_egl_images_planes_keep_it_registered_and_its_owner_alive() {
    for gpu in profile::JETSONS.map(TestGpu::fake) {
        let (stream, owner) = (gpu.stream().unwrap(), Image::new(sys::CU_EGL_FRAME_TYPE_PITCH));
        let image = owner.register(&gpu).unwrap();
        assert_eq!(
            (image.width(), image.height(), image.pitch(), image.plane_count()),
            (6, 4, 8, 2)
        );
        assert_eq!(image.color_format(), sys::CU_EGL_COLOR_FORMAT_YUV420_SEMIPLANAR);
        assert_fails(unsafe { image.plane(2, 1) }, "no plane 2: the image has 2");
        let planes = [image.first_plane().unwrap(), unsafe { image.plane(1, 16) }.unwrap()];
        drop(image);
        let ticket =
            stream.submit(planes, |q, [luma, chroma]| q.fill(luma, 1).and(q.fill(chroma, 2)));
        assert_eq!(Arc::strong_count(&owner), 2);
        drop(ticket.unwrap());
        assert_eq!(Arc::strong_count(&owner), 1);
        assert_eq!(unsafe { &*owner.bytes }, [&[1; 32][..], &[2; 16]].concat());
    }
}

#[test]
fn an_egl_image_that_cannot_be_used_says_why_and_one_that_stays_registered_is_leaked() {
    let (pitch, blocks) =
        (Image::new(sys::CU_EGL_FRAME_TYPE_PITCH), Image::new(sys::CU_EGL_FRAME_TYPE_ARRAY));
    assert_fails(pitch.register(&TestGpu::fake(profile::DISCRETE)), "does not support EGLImages");
    let gpu = TestGpu::fake(profile::ORIN);
    let fake = gpu.fake.as_ref().unwrap();
    assert_fails(blocks.register(&gpu), "NVBUF_LAYOUT_PITCH");
    for call in ["cuGraphicsEGLRegisterImage", "cuGraphicsResourceGetMappedEglFrame"] {
        fake.fail(call, 0, 1, sys::CUDA_ERROR_UNKNOWN);
        assert_fails(pitch.register(&gpu), call);
    }
    assert_eq!(
        (Arc::strong_count(&pitch), Arc::strong_count(&blocks), fake.live().len()),
        (1, 1, 1)
    );
    fake.fail("Unregister", 0, 100, sys::CUDA_ERROR_UNKNOWN);
    drop(pitch.register(&gpu).unwrap());
    assert_eq!(Arc::strong_count(&pitch), 2);
    gpu.allow_leaks();
    std::mem::forget(gpu.clone());
}
