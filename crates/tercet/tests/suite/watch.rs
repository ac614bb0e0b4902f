//! Cancellation and progress. The inputs are broadcast views that would take hours.

use std::sync::mpsc;
use std::thread;

use ndarray::{Array2, ArrayView, Dimension, IntoDimension};
use tercet::{
    CancelToken, Distances, Error, Integral, Metric, Missing, Multinomial, Result, SampleLogits, Watch,
};

fn ones<D: IntoDimension>(shape: D) -> ArrayView<'static, f32, D::Dim> {
    let shape = shape.into_dimension();
    let strides = D::Dim::zeros(shape.ndim());
    ArrayView::from_shape(ndarray::ShapeBuilder::strides(shape, strides), &[1.0]).unwrap()
}

fn cancel_at_first_report<T>(call: impl FnOnce() -> Result<T>) -> Option<Error> {
    let token = CancelToken::new();
    Watch::new().cancelled_by(&token).progress(&mut |_, _| token.cancel()).run(call).err()
}

#[test]
fn every_long_loop_can_be_cancelled() {
    let (long, distances) = (1 << 42, Distances::new());
    let estimated = Distances::new().metric(Metric::Seuclidean);
    let errors = [
        cancel_at_first_report(|| distances.cdist::<f32>(ones((3, long)), ones((2, long)))),
        cancel_at_first_report(|| distances.paired::<f32>(ones((3, long)), ones((3, long)))),
        cancel_at_first_report(|| {
            distances.paired::<f32>(ones((1 << 20, 1 << 20)), ones((1 << 20, 1 << 20)))
        }),
        cancel_at_first_report(|| distances.nearest::<f32>(ones((2, 8)), ones((long, 8)), 1)),
        cancel_at_first_report(|| distances.nearest::<f32>(ones((100_000, 8)), ones((1 << 30, 8)), 1)),
        cancel_at_first_report(|| estimated.nearest::<f32>(ones((2, 8)), ones((long, 8)), 1)),
        cancel_at_first_report(|| Multinomial::new(2).replacement(false).draw::<i64>(ones(long))),
        cancel_at_first_report(|| Multinomial::new(1).draw::<i64>(ones((1 << 20, 1 << 22)))),
        cancel_at_first_report(|| SampleLogits::new().draw(ones((1 << 20, 1 << 20)))),
        cancel_at_first_report(|| Integral::of(ones(long)).trapezoid::<f32>()),
        cancel_at_first_report(|| Integral::of(ones((64, long))).simpson::<f32>()),
        cancel_at_first_report(|| Integral::of(ones(long)).missing(Missing::Drop).trapezoid::<f32>()),
        cancel_at_first_report(|| Integral::of(ones((512, long))).missing(Missing::Drop).trapezoid::<f32>()),
    ];
    assert_eq!(errors.iter().position(|error| *error != Some(Error::Cancelled)), None, "{errors:?}");
    assert_eq!(Integral::of(ones(1_000_001)).trapezoid::<f32>().unwrap()[[]], 1e6);
}

#[test]
fn a_call_does_not_wait_for_another_threads_call() {
    let (token, (started, has_started)) = (&CancelToken::new(), mpsc::channel());
    thread::scope(|scope| {
        let endless = scope.spawn(move || {
            let call = || Integral::of(ones(1 << 50)).trapezoid::<f32>();
            Watch::new().cancelled_by(token).progress(&mut |_, _| _ = started.send(())).run(call)
        });
        has_started.recv().unwrap();
        let area = Integral::of(ones(10_000_001)).trapezoid::<f32>();
        token.cancel();
        assert_eq!(area.unwrap()[[]], 1e7);
        assert_eq!(endless.join().unwrap(), Err(Error::Cancelled));
    });
}

#[test]
fn progress_rises_to_the_number_of_pairs() {
    let (x, distances) = (Array2::from_shape_fn((300, 7), |(i, j)| (i * j % 11) as f32), Distances::new());
    let reports = |call: &dyn Fn()| {
        let mut seen = Vec::new();
        Watch::new().progress(&mut |done, total| seen.push((done, total))).run(call);
        assert!(seen.is_sorted() && seen.iter().rev().skip(1).all(|(done, total)| done < total));
        seen.pop()
    };
    assert_eq!(reports(&|| drop(distances.cdist::<f32>(&x, &x))), Some((90_000, 90_000)));
    assert_eq!(reports(&|| drop(distances.pdist::<f32>(&x))), Some((44_850, 44_850)));
    assert_eq!(reports(&|| drop(distances.nearest::<f32>(&x, ones((5, 7)), 2))), Some((1500, 1500)));
    assert_eq!(reports(&|| drop(distances.within::<f32>(&x, ones((0, 7)), 2.0))), Some((0, 0)));
    assert_eq!(reports(&|| drop(distances.nearest::<f32>(&x, &x, 301))), None);
}

#[test]
fn a_long_search_reports_pairs_on_the_way() {
    let (token, mut last) = (CancelToken::new(), (0, 0));
    let mut report = |done, total| {
        last = (done, total);
        if done > 0 {
            token.cancel();
        }
    };
    let call = || Distances::new().nearest::<f32>(ones((10, 8)), ones((1 << 42, 8)), 1);
    assert_eq!(Watch::new().cancelled_by(&token).progress(&mut report).run(call), Err(Error::Cancelled));
    assert!(last.0 > 0 && last.1 == 10 << 42);
}
