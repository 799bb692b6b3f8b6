//! Uploads a model's tensors as one list, saves them to a file, and loads them again.

use doorbell::{Copier, Gpu};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let gpu = Gpu::open(0)?;
    let (copier, stream) = (Copier::new(&gpu)?, gpu.stream()?);
    let lens = [3_000_000, 768, 589_824, 768, 1];
    let tensors = lens.map(|len| Vec::from_iter((0..len).map(|index| (index + len) as f32)));
    let allocate = || lens.iter().map(|&len| gpu.alloc(len)).collect::<Result<Vec<_>, _>>();
    let (trained, restored) = (allocate()?, allocate()?);
    copier
        .gather(&stream, tensors.iter().zip(&trained).map(|(from, to)| (&from[..], to.into())))?;

    let file = tempfile::tempfile()?;
    let offsets = Vec::from_iter(tensors.iter().scan(0, |end, tensor| {
        Some(std::mem::replace(end, *end + size_of_val(&tensor[..]) as u64))
    }));
    let saved = trained.iter().zip(&offsets).map(|(from, &at)| (from.as_slice(), &file, at));
    copier.save_ranges(&stream, saved)?;
    file.sync_data()?;
    let loaded = restored.iter().zip(&offsets).map(|(to, &at)| (&file, at, to.as_slice()));
    copier.load_ranges(&stream, loaded)?;

    let mut found = lens.map(|len| vec![0.0; len]);
    copier.scatter(
        &stream,
        restored.iter().zip(&mut found).map(|(from, to)| (from.into(), &mut to[..])),
    )?;
    assert!(found == tensors);
    println!("{} tensors came back whole from {} bytes.", lens.len(), file.metadata()?.len());
    Ok(())
}
