//! Sends chosen rows of a table to the GPU in one submission, as an embedding lookup does.

use doorbell::{Copier, Gpu};

const WIDTH: usize = 256;

fn main() -> doorbell::Result<()> {
    let gpu = Gpu::open(0)?;
    let (copier, stream) = (Copier::new(&gpu)?, gpu.stream()?);
    let mut table = doorbell::transfer::pin::<f32>(&gpu, 10_000 * WIDTH)?;
    table.chunks_mut(WIDTH).enumerate().for_each(|(row, items)| items.fill(row as f32));

    let rows = [9_999, 3, 512, 3, 77];
    let batch = gpu.alloc::<f32>(rows.len() * WIDTH)?;
    let mut pieces = Vec::new();
    for (place, row) in rows.into_iter().enumerate() {
        pieces.push((
            &table[row * WIDTH..][..WIDTH],
            batch.slice(place * WIDTH..(place + 1) * WIDTH)?,
        ));
    }
    copier.gather(&stream, pieces)?;

    let mut found = vec![0.0; batch.len()];
    copier.download(&stream, &batch, &mut found)?;
    assert!(found.chunks(WIDTH).zip(rows).all(|(items, row)| items == [row as f32; WIDTH]));
    println!("Rows {rows:?} are on the GPU, side by side.");
    Ok(())
}
