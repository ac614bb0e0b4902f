//! k-means on three clouds of points, seeded by k-means++.

use tercet::{Distances, FixedDimensions, Metric, Multinomial, Result};

const CLOUDS: [[f32; 2]; 3] = [[0.0, 0.0], [4.0, 1.0], [1.0, 5.0]];

fn main() -> Result<()> {
    let mut random = fastrand::Rng::with_seed(0);
    let around = |centre: [f32; 2]| centre.map(|value| value + random.f32() - random.f32());
    let points: Vec<[f32; 2]> = CLOUDS.into_iter().cycle().take(30_000).map(around).collect();

    let squared = Distances::new().metric(Metric::Sqeuclidean);
    let (mut gaps, mut owners) = (vec![1.0f32; points.len()], vec![0; points.len()]);

    // Each centre is drawn in proportion to its squared distance from the centres so far.
    let mut centres = Vec::new();
    for step in 0..CLOUDS.len() as u64 {
        let drawn = Multinomial::new(1).seed(7).step(step).draw::<usize>(&gaps)?.into_vector()?;
        centres.push(points[drawn[0]]);
        squared.nearest_into(&points, &centres, 1, &mut gaps, &mut owners)?;
    }

    for round in 1..=5 {
        for (number, centre) in centres.iter_mut().enumerate() {
            let members = || points.iter().zip(&owners).filter(|&(_, &owner)| owner == number);
            let mean =
                |axis: usize| members().map(|(point, _)| point[axis]).sum::<f32>() / members().count() as f32;
            *centre = [mean(0), mean(1)];
        }
        squared.nearest_into(&points, &centres, 1, &mut gaps, &mut owners)?;
        println!("round {round}: mean squared distance {:.3}", gaps.iter().sum::<f32>() / gaps.len() as f32);
    }
    println!("centres: {centres:.2?}");
    Ok(())
}
