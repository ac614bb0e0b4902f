//! The Rust API of the CUDA back end, with the driver's own memory. `tests/gpu` checks the kernels in depth.

use ndarray::{Array2, ArrayD, array};
use tercet::cuda::{DeviceIntegral, DeviceOptions, DeviceView, Gpu, Rule};
use tercet::{Distances, ElementType, Error, Integral, Logprobs, Metric, Multinomial, Result, SampleLogits};

#[test]
fn a_missing_driver_or_device_is_an_error() {
    let error = Gpu::new(1000).unwrap_err();
    assert!(matches!(error, Error::Gpu(_) | Error::Value { .. }), "{error}");
    assert_eq!(Gpu::name(1000).unwrap_err().to_string(), error.to_string());
}

#[test]
#[ignore = "needs a GPU, or the emulation"]
fn each_family_gives_the_cpus_results() -> Result<()> {
    let values = Array2::from_shape_fn((5, 300), |(row, column)| ((row + 1) * column % 7) as f32);
    let gpu = Gpu::new(0)?;
    let x = gpu.upload(&values)?;

    let cityblock = Distances::new().p(1.0);
    let distances = gpu.cdist(&cityblock, &x, &x, ElementType::F32)?;
    assert_eq!(gpu.download::<f32>(&distances)?, cityblock.cdist::<f32>(&values, &values)?);

    let found = gpu.nearest(&cityblock, &x, None, 1, ElementType::F32)?;
    let expected = cityblock.nearest_others::<f32>(&values, 1)?;
    assert_eq!(gpu.download::<f32>(&found.distances)?, expected.distances);
    let found = gpu.cdist_backward(&cityblock, &x, &x, &distances, &distances)?;
    let matrix = gpu.download::<f32>(&distances)?;
    let expected = cityblock.cdist_backward::<f32>(&values, &values, &matrix, &matrix)?;
    assert_eq!([gpu.download::<f32>(&found.x)?, gpu.download(&found.y)?], [expected.x, expected.y]);

    let options = Multinomial::new(4).replacement(false).seed(9);
    let drawn = gpu.multinomial(&options, &x, &DeviceOptions::default(), ElementType::I64)?;
    assert_eq!(gpu.download::<i64>(&drawn)?, options.draw::<i64>(&values)?);

    let options = SampleLogits::new().top_k(9).num_samples(3).seed(9);
    let drawn = gpu.sample_logits_with_logprobs(
        &options,
        &x,
        &DeviceOptions::default(),
        Logprobs::Raw,
        ElementType::F32,
    )?;
    assert_eq!(gpu.download::<i64>(&drawn.indices)?, options.draw(&values)?.mapv(|token| token as i64));

    let few = cityblock.x_mask(&[true, false, true, true, false]).radius(700.0);
    let found = gpu.nearest(&few, &x, None, 3, ElementType::F32)?;
    assert_eq!(gpu.download::<f32>(&found.distances)?, few.nearest_others::<f32>(&values, 3)?.distances);

    let areas = gpu.integrate(Rule::Trapezoid, &DeviceIntegral::of(&x).dx(0.5), ElementType::F64)?;
    assert_eq!(gpu.download::<f64>(&areas)?, Integral::of(&values).dx(0.5).trapezoid::<f64>()?);
    Ok(())
}

#[test]
#[ignore = "needs a GPU, or the emulation"]
fn any_strides_go_up_and_come_down() -> Result<()> {
    let (gpu, values) = (Gpu::new(0)?, array![[1u16, 2, 3], [4, 5, 6]]);
    let uploaded = gpu.upload(values.t())?;
    assert_eq!(gpu.download::<u16>(&uploaded)?, values.t().into_dyn());
    // SAFETY: these are the uploaded elements again, transposed.
    let back =
        unsafe { DeviceView::from_raw_parts(0, uploaded.address(), ElementType::U16, &[2, 3], &[2, 4]) };
    assert_eq!(gpu.download::<u16>(back)?, values.into_dyn());
    Ok(())
}

#[test]
#[ignore = "needs a GPU, or the emulation"]
fn refusals_name_their_cause() -> Result<()> {
    let gpu = Gpu::new(0)?;
    let x = gpu.upload(&ArrayD::<f32>::zeros(vec![1 << 20, 1]))?;
    let refusal = |options, y, result| gpu.cdist(&options, &x, y, result).unwrap_err().to_string();
    assert!(
        refusal(Distances::new(), x.view(), ElementType::F32)
            .contains("too little free memory for an array of 4.0 TiB")
    );
    assert!(refusal(Distances::new(), x.view(), ElementType::I32).contains("must be float32 or float64"));
    assert!(
        refusal(Distances::new().metric(Metric::Canberra), x.view(), ElementType::F32).contains("to the CPU")
    );
    let plain = Distances::new;
    for (options, cause) in
        [(plain().metric(Metric::Correlation), "correlation"), (plain().boxsize(&[1.0]), "boxsize")]
    {
        let error = gpu.nearest(&options, &x, None, 1, ElementType::F32).unwrap_err().to_string();
        assert!(error.contains(&format!("{cause} has no GPU kernel")), "{error}");
    }
    // SAFETY: it has no elements.
    let elsewhere = unsafe { DeviceView::from_raw_parts(1, 0, ElementType::F32, &[0, 1], &[4, 4]) };
    assert!(refusal(Distances::new(), elsewhere, ElementType::F32).contains("is on GPU 1, not on GPU 0"));
    assert!(gpu.download::<f64>(&x).unwrap_err().to_string().contains("holds float32, not float64"));
    Ok(())
}

#[test]
#[ignore = "needs a GPU, or the emulation"]
fn the_drivers_pool_keeps_memory_between_calls() -> Result<()> {
    const RELEASE_THRESHOLD: i32 = 4;
    Gpu::new(0)?.upload(&[1.0])?;
    let (mut pool, mut bytes) = (0, 0);
    // SAFETY: these are the driver's functions, with their signatures.
    unsafe {
        let driver = libloading::Library::new("libcuda.so.1").unwrap();
        driver.get::<unsafe extern "C" fn(&mut usize, i32) -> i32>("cuDeviceGetMemPool").unwrap()(
            &mut pool, 0,
        );
        let attribute =
            driver.get::<unsafe extern "C" fn(usize, i32, &mut u64) -> i32>("cuMemPoolGetAttribute");
        attribute.unwrap()(pool, RELEASE_THRESHOLD, &mut bytes);
    }
    assert!(bytes >= 4 << 20);
    Ok(())
}
