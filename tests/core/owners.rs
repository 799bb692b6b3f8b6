//! Registering memory that something other than a `Vec` owns.

use std::io::{Read, Seek};
use std::sync::Arc;

use doorbell::driver::Attribute;
use doorbell::sys::CUDA_ERROR_UNKNOWN;
use memmap2::{MmapMut, MmapOptions};

use crate::support::{TestGpu, every_gpu, gpu, profile, random_bytes};
use crate::{read, while_held};

const SIZE: usize = 64 << 10;

#[test]
fn a_ring_of_shared_mappings_goes_through_tickets_and_comes_back() {
    for gpu in every_gpu() {
        let (stream, mut file) = (gpu.stream().unwrap(), in_memory_file(3 * SIZE));
        let map = |slot| unsafe {
            MmapOptions::new().offset((slot * SIZE) as u64).len(SIZE).map_mut(&file)
        };
        let ring = (0..3).map(|slot| gpu.register_owner(map(slot).unwrap()));
        let ring = match ring.collect::<Result<Vec<_>, _>>() {
            Ok(ring) => ring,
            Err(refused) => {
                assert!(!gpu.device().has(Attribute::HOST_REGISTER_SUPPORTED).unwrap());
                assert!(
                    refused.error().is_unsupported() && refused.into_inner().unwrap().len() == SIZE
                );
                continue;
            }
        };
        let tickets = Vec::from_iter((1..).zip(ring).map(|(value, frame)| {
            stream.submit(frame, |q, frame| q.fill(frame.mapped_mut(q.gpu())?, value)).unwrap()
        }));
        for ticket in tickets {
            let mapping: MmapMut = ticket.wait().unwrap().unregister().unwrap();
            assert!(!gpu.is_pinned(&mapping).unwrap());
        }
        let mut bytes = Vec::new();
        file.rewind().and(file.read_to_end(&mut bytes)).unwrap();
        assert!(bytes == [[1; SIZE], [2; SIZE], [3; SIZE]].concat());
    }
}

fn in_memory_file(size: usize) -> std::fs::File {
    let flags = nix::sys::memfd::MFdFlags::MFD_CLOEXEC;
    let file = std::fs::File::from(nix::sys::memfd::memfd_create(c"ring", flags).unwrap());
    file.set_len(size as u64).map(|()| file).unwrap()
}

#[test]
fn boxed_slices_and_read_only_mappings_are_owners() {
    let gpu = gpu();
    let (stream, on_gpu, data) =
        (gpu.stream().unwrap(), gpu.alloc(SIZE).unwrap(), random_bytes(SIZE, 1));
    let mut input = MmapMut::map_anon(SIZE).unwrap();
    input.copy_from_slice(&data);
    let input = gpu.register_owner_read_only(input.make_read_only().unwrap()).unwrap();
    let output = gpu.register_owner(vec![0; SIZE].into_boxed_slice()).unwrap();
    let ticket = stream.submit((input, on_gpu, output), |q, (input, on_gpu, output)| {
        q.upload(input, on_gpu).and(q.download(on_gpu, output))
    });
    assert!(*ticket.unwrap().wait().unwrap().2.unregister().unwrap() == *data);
    assert!(gpu.register_owner(Box::<[u8]>::default()).unwrap().is_empty());
}

/// Its items are its own bytes, and each time that it is asked it gives others.
struct Shifty {
    items: [u8; 64],
    asked: usize,
    _alive: Arc<()>,
}

impl AsMut<[u8]> for Shifty {
    fn as_mut(&mut self) -> &mut [u8] {
        self.asked += 1;
        &mut self.items[self.asked..]
    }
}

fn shifty() -> (Shifty, Arc<()>) {
    let alive = Arc::new(());
    (Shifty { items: [0; 64], asked: 0, _alive: alive.clone() }, alive)
}

#[test]
fn an_owner_is_asked_once_and_stays_put_however_it_is_moved() {
    let gpu = gpu();
    let (stream, registered) = (gpu.stream().unwrap(), gpu.register_owner(shifty().0).unwrap());
    let ticket = while_held(&stream, || {
        let ticket = stream.submit(registered, |q, items| q.fill(items.mapped_mut(q.gpu())?, 5));
        std::thread::spawn(move || Box::new(ticket.unwrap())).join().unwrap()
    });
    let owner = ticket.wait().unwrap().unregister().unwrap();
    assert_eq!((owner.asked, owner.items[0], &owner.items[1..]), (1, 0, &[5; 63][..]));
}

#[test]
fn an_owner_is_leaked_by_a_forgotten_ticket() {
    let gpu = gpu();
    let (stream, on_gpu) = (gpu.stream().unwrap(), gpu.alloc(SIZE).unwrap());
    let mut mapping = MmapMut::map_anon(SIZE).unwrap();
    mapping.fill(8);
    let held = (gpu.register_owner(mapping).unwrap(), on_gpu.clone());
    while_held(&stream, || {
        std::mem::forget(stream.submit(held, |q, (from, to)| q.upload(from, to)))
    });
    stream.wait().unwrap();
    assert!(read(&on_gpu) == [8; SIZE]);
    gpu.allow_leaks();
}

#[test]
fn an_owner_is_dropped_only_once_the_driver_has_let_go() {
    let gpu = TestGpu::fake(profile::DISCRETE);
    for (refusals, owners_left) in [(0, 0), (1, 0), (100, 1)] {
        let (owner, alive) = shifty();
        let registered = gpu.register_owner(owner).unwrap();
        gpu.fake.as_ref().unwrap().fail("Unregister", 0, refusals, CUDA_ERROR_UNKNOWN);
        drop(registered);
        assert_eq!(Arc::strong_count(&alive) - 1, owners_left);
    }
    gpu.allow_leaks();
    std::mem::forget(gpu.clone());
}
