//! Other forms of the same input, options and results.

use tercet::ndarray::array;
use tercet::{Distances, FixedDimensions, Multinomial, Result, SampleLogits, View, ViewMut, WeightedSampler};

const POINTS: [[f32; 2]; 3] = [[0.0, 0.0], [3.0, 4.0], [0.0, 1.0]];

fn assert_holds_the_points(view: View) {
    assert_eq!(view.shape(), [3, 2]);
    assert_eq!(
        Distances::new().p(1.0).pdist::<f32>(view).unwrap().into_vector().unwrap(),
        array![7.0, 1.0, 6.0]
    );
}

#[test]
fn rows_come_in_any_container() -> Result<()> {
    let (owned, flat) = (POINTS.to_vec(), POINTS.as_flattened());
    [(&POINTS).into(), (&owned).into(), owned[..].into(), View::row_major(flat, &[3, 2])?]
        .into_iter()
        .for_each(assert_holds_the_points);
    for shape in [&[2, 2][..], &[4, 2], &[usize::MAX, 2]] {
        assert!(View::row_major(flat, shape).unwrap_err().to_string().contains("each place of shape"));
        assert!(ViewMut::row_major(&mut [0.0f32; 6], shape).is_err());
    }
    let mut out = [0.0f32; 3];
    Distances::new().cdist_into(&POINTS[..1], &POINTS, ViewMut::row_major(&mut out, &[1, 3])?)?;
    assert_eq!(out, [0.0, 5.0, 1.0]);
    Ok(())
}

#[test]
#[cfg(feature = "nalgebra")]
fn nalgebras_matrices_keep_their_rows() {
    let matrix = nalgebra::DMatrix::from_row_slice(3, 2, POINTS.as_flattened());
    assert_holds_the_points((&matrix).into());
    assert_holds_the_points((&matrix.clone().insert_row(0, 9.0).rows(1, 3)).into());
    assert_eq!(View::from(&matrix.column(1)).shape(), [3]);
    assert_eq!(View::from(&matrix.columns(1, 1)).shape(), [3, 1]);
}

#[test]
fn another_number_of_dimensions_is_an_error() -> Result<()> {
    let matrix = Distances::new().cdist::<f32>(&POINTS, &POINTS)?;
    assert!(matrix.clone().into_scalar().unwrap_err().to_string().contains("shape [3, 3], not 0 dimensions"));
    assert!(matrix.clone().into_vector().is_err());
    assert_eq!(matrix.into_matrix()?[(0, 1)], 5.0);
    Ok(())
}

#[test]
fn searches_fill_slices_as_they_do_arrays() -> Result<()> {
    let (mut distances, mut indices) = ([7.0f32; 6], [7; 6]);
    let options = Distances::new().radius(4.5f32).x_mask(&[true, true, false]);
    let index = Distances::new().index(&POINTS[..1])?;
    for (form, expected) in [
        options.nearest(&POINTS, &POINTS, 2)?,
        options.nearest_others(&POINTS, 2)?,
        index.search().nearest(&POINTS, 2)?,
    ]
    .into_iter()
    .enumerate()
    {
        match form {
            0 => options.nearest_into(&POINTS, &POINTS, 2, &mut distances, &mut indices),
            1 => options.nearest_others_into(&POINTS, 2, &mut distances, &mut indices),
            _ => index.search().nearest_into(&POINTS, 2, &mut distances, &mut indices),
        }?;
        assert_eq!(
            (expected.distances.as_slice(), expected.indices.as_slice()),
            (Some(&distances[..]), Some(&indices[..]))
        );
    }
    let before = distances;
    let error = options.nearest_into(&POINTS, &POINTS, 2, &mut distances, &mut indices[1..]).unwrap_err();
    assert_eq!(error.to_string(), "indices must have a value for each place of shape [3, 2], not 5");
    assert_eq!(distances, before);
    Ok(())
}

#[test]
fn options_may_be_single() -> Result<()> {
    let (singles, options) = ([0.3f32, 2.0, 9.0], SampleLogits::new().num_samples(50).seed(1));
    let doubles = singles.map(f64::from);
    let expected = options.clone().temperature(&doubles).top_p(f64::from(0.9f32)).draw(&POINTS)?;
    assert_eq!(options.clone().temperature_f32(&singles).top_p_f32(0.9).draw(&POINTS)?, expected);
    let error = options.min_p_f32(&singles).draw(&POINTS).unwrap_err().to_string();
    assert!(error.contains("not 2.0 in row 1"), "{error}");
    Ok(())
}

#[test]
fn an_option_tells_the_compiler_the_type_of_its_floats() -> Result<()> {
    let (top_p, temperatures) = (0.5, Vec::from_iter(["0", "0", "0"].map(|text| text.parse().unwrap())));
    let options = SampleLogits::new().temperature(&temperatures).top_p(top_p).seed(1);
    assert_eq!(options.draw(&POINTS)?, SampleLogits::new().top_p(top_p.min(0.01)).seed(1).draw(&POINTS)?);
    Ok(())
}

#[test]
fn a_samplers_clone_outlives_it() -> Result<()> {
    let (sampler, options) = (WeightedSampler::new(&[1.0, 2.0, 3.0])?, Multinomial::new(20).seed(3));
    let (clone, expected) = (sampler.clone(), options.draw_from::<usize>(&sampler)?);
    drop(sampler);
    assert_eq!(options.draw_from::<usize>(&clone)?, expected);
    Ok(())
}
