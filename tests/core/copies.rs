use doorbell::driver::{Rect, Version};

use crate::support::{every_gpu, gpu, random_bytes};
use crate::{assert_fails, read};

#[test]
fn copies_go_each_way_between_slices() {
    for gpu in every_gpu() {
        let (stream, a, b) =
            (gpu.stream().unwrap(), gpu.alloc(1000).unwrap(), gpu.alloc(1000).unwrap());
        let (input, mut output) =
            (gpu.pinned_from(&random_bytes(1000, 3)).unwrap(), gpu.pinned(301).unwrap());
        gpu.scope(|s| {
            let q = s.queue(&stream);
            q.upload(input.slice(1..501)?, a.slice(499..999)?)?;
            q.copy(a.slice(500..801)?, b.slice(3..304)?)?;
            let (front, back) = output.split_mut(100)?;
            q.download(b.slice(3..103)?, front)?;
            q.download(b.slice(103..304)?, back)
        })
        .unwrap();
        assert_eq!(output[..], input[2..303]);
    }
}

#[test]
fn mismatched_or_overlapping_copies_are_refused() {
    let gpu = gpu();
    let (stream, buffer, mut host) =
        (gpu.stream().unwrap(), gpu.alloc::<u8>(8).unwrap(), gpu.pinned(7).unwrap());
    assert_fails(
        gpu.scope(|s| s.queue(&stream).upload(&host, &buffer)),
        "source has 7 items and the destination 8",
    );
    assert_fails(
        gpu.scope(|s| s.queue(&stream).download(&buffer, &mut host)),
        "source has 8 items and the destination 7",
    );
    assert_fails(gpu.scope(|s| s.queue(&stream).batch().upload(&host, &buffer)), "source has 7");
    assert_fails(
        gpu.scope(|s| s.queue(&stream).copy(buffer.slice(..5)?, buffer.slice(3..)?)),
        "overlap",
    );
    gpu.scope(|s| s.queue(&stream).copy(buffer.slice(..4)?, buffer.slice(4..)?)).unwrap();
}

#[test]
fn fill_takes_any_value_that_memset_can_repeat() {
    fn filled<T: bytemuck::Pod + PartialEq + std::fmt::Debug>(
        gpu: &doorbell::Gpu,
        value: T,
    ) -> doorbell::Result<()> {
        let (stream, buffer) = (gpu.stream()?, gpu.alloc::<T>(5)?);
        gpu.scope(|s| {
            s.queue(&stream)
                .fill(&buffer, T::zeroed())
                .and(s.queue(&stream).fill(buffer.slice(1..4)?, value))
        })?;
        assert_eq!(read(&buffer), [T::zeroed(), value, value, value, T::zeroed()]);
        Ok(())
    }
    let gpu = gpu();
    filled(&gpu, 7u8).and(filled(&gpu, 0x0102u16)).and(filled(&gpu, 1.5f32)).unwrap();
    filled(&gpu, u64::MAX).and(filled(&gpu, [2.5f32; 3])).and(filled(&gpu, [9u8; 3])).unwrap();
    assert_fails(filled(&gpu, 1.5f64), "no such pattern");
    assert_fails(filled(&gpu, [1u8, 2, 1]), "no such pattern");

    let (stream, bytes) = (gpu.stream().unwrap(), gpu.alloc::<u8>(9).unwrap());
    let pixels = bytes.slice(1..).unwrap().cast::<[u8; 4]>().unwrap();
    let fill = |pixel| gpu.scope(|s| s.queue(&stream).fill(pixels, pixel));
    assert_fails(fill([1, 2, 3, 4]), "only from a multiple of 4");
    assert_fails(fill([1, 2, 1, 2]), "only from a multiple of 2");
    fill([5; 4]).unwrap();
    assert_eq!(read(pixels), [[5; 4]; 2]);
}

#[test]
fn rectangles_move_between_pitches() {
    let gpu = gpu();
    let (stream, a, b) =
        (gpu.stream().unwrap(), gpu.alloc::<u32>(19).unwrap(), gpu.alloc::<u32>(9).unwrap());
    let (image, mut output) =
        (gpu.pinned_from(&Vec::from_iter(0..20u32)).unwrap(), gpu.pinned_from(&[0; 11]).unwrap());
    let rect = Rect::new(3, 3);
    gpu.scope(|s| {
        let q = s.queue(&stream);
        q.upload_2d(image.slice(6..)?, &a, rect.source_pitch(5).destination_pitch(8))?;
        q.copy_2d(&a, &b, rect.source_pitch(8))?;
        assert_fails(q.copy_2d(&a, &b, rect.source_pitch(9)), "0..21 is not within a length of 19");
        assert_fails(q.copy_2d(&a, &b, rect.source_pitch(2)), "less than the width");
        assert_fails(q.copy_2d(&a, &b, rect.destination_pitch(usize::MAX)), "not within");
        q.copy_2d(&a, &b, Rect::new(3, 1).source_pitch(usize::MAX))?;
        q.download_2d(&b, &mut output, rect.destination_pitch(4))
    })
    .unwrap();
    assert_eq!(output[..], [6, 7, 8, 0, 11, 12, 13, 0, 16, 17, 18]);
}

#[test]
fn a_batch_copies_each_way_where_the_driver_has_it() {
    for gpu in every_gpu() {
        let (stream, a, b) =
            (gpu.stream().unwrap(), gpu.alloc::<u8>(4).unwrap(), gpu.alloc::<u8>(6).unwrap());
        stream.upload_sync(&[5, 6, 7, 8], &a).unwrap();
        let (input, mut output) = (gpu.pinned_from(&[1, 2, 3, 4]).unwrap(), gpu.pinned(4).unwrap());
        let result = gpu.scope(|s| {
            let mut batch = s.queue(&stream).batch();
            for (piece, at) in input.pieces(2).zip([2, 0]) {
                batch.upload(piece, b.slice(at..at + 2)?)?;
            }
            batch.copy(a.slice(..2)?, b.slice(4..)?)?;
            batch.download(&a, &mut output)?;
            batch.submit()
        });
        if gpu.driver().version() < Version::new(12, 8) {
            assert_fails(result, "cuMemcpyBatchAsync needs CUDA 12.8");
        } else {
            result.unwrap();
            assert_eq!((read(&b), &output[..]), (vec![3, 4, 1, 2, 5, 6], &[5, 6, 7, 8][..]));
        }
    }
}
