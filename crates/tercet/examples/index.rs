//! Exact search of embeddings, with a filter, and rows that come and go.

use tercet::{Distances, Metric, Result, View};

const WIDTH: usize = 128;
const ROWS: usize = 50_000;

fn main() -> Result<()> {
    let mut random = fastrand::Rng::with_seed(0);
    let embeddings: Vec<f32> = (0..ROWS * WIDTH).map(|_| random.f32() - 0.5).collect();
    let index =
        Distances::new().metric(Metric::Cosine).index(View::row_major(&embeddings, &[ROWS, WIDTH])?)?;

    let query = &embeddings[42 * WIDTH..][..WIDTH];
    let found = index.search().nearest::<f32>(query, 3)?;
    println!("nearest: rows {} at {:.3}", found.indices, found.distances);

    let is_odd: Vec<bool> = (0..ROWS).map(|row| row % 2 == 1).collect();
    println!("among odd rows: {}", index.search().y_mask(&is_odd).nearest::<f32>(query, 3)?.indices);

    // A row keeps its number for good.
    index.remove(&[42])?;
    let added = index.add(View::row_major(query, &[1, WIDTH])?)?;
    println!("added {added:?}; within 0.1: {:?}", index.search().within::<f32>(query, 0.1)?.indices);
    Ok(())
}
