//! An index against the functions, as its rows change.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use fastrand::Rng;
use ndarray::{Array2, Axis, s};
use tercet::{CancelToken, Distances, Element, Error, Index, Metric, View, Watch};

use crate::data::*;
use crate::metrics::{Case, NAMES};

/// An empty folder, for as long as it lives.
pub struct Folder(pub PathBuf);

impl Folder {
    pub fn new() -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("index-{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let path = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name);
        std::fs::create_dir_all(&path).unwrap();
        Self(path)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.0);
    }
}

/// NaN equals NaN here.
fn text(value: impl std::fmt::Debug) -> String {
    format!("{value:#?}")
}

/// Adds the rows of `y` in lots, among other changes, and after each step asks what the functions give.
fn live_a_life<T: Precision, E: Element + std::fmt::Debug>(
    rng: &mut Rng,
    options: &Distances,
    x: &Array2<T>,
    y: &Array2<E>,
) {
    let (folder, mut live) = (Folder::new(), vec![true; pick(rng, &[0, 1, y.nrows() / 3])]);
    let (path, mut index) = (folder.0.join("index"), options.index(y.slice(s![..live.len(), ..])).unwrap());
    for _ in 0..12 {
        match rng.u8(..8) {
            0..4 => {
                let end = (live.len() + pick(rng, &[0, 1, 1, 30, y.nrows() / 3])).min(y.nrows());
                let rows = relaid(rng, &y.slice(s![live.len()..end, ..]).to_owned());
                assert_eq!(index.add(&rows), Ok(live.len()..end));
                live.resize(end, true);
            }
            4 | 5 => {
                let share = pick(rng, &[0.01, 0.3, 0.7, 1.0]);
                let mut gone: Vec<_> =
                    (0..live.len()).filter(|&row| live[row] && rng.f64() < share).collect();
                rng.shuffle(&mut gone);
                index.remove(&gone).unwrap();
                gone.iter().for_each(|&row| live[row] = false);
            }
            6 => {
                index = if rng.bool() {
                    index.clone()
                } else {
                    Index::from_bytes(&index.to_bytes().unwrap()).unwrap()
                }
            }
            _ => {
                index.save(&path).unwrap();
                // SAFETY: only `save` changes the file.
                index = if rng.bool() { Index::load(&path) } else { unsafe { Index::load_mapped(&path) } }
                    .unwrap();
            }
        }
        let numbers: Vec<_> = (0..live.len()).filter(|&row| live[row]).collect();
        assert_eq!((index.len(), index.next_number()), (numbers.len(), live.len()));
        assert_eq!(index.numbers().unwrap(), numbers);
        let some: Vec<_> = numbers.iter().copied().filter(|_| rng.usize(..numbers.len()) < 5).collect();
        let rows = index.rows::<E>(&some).unwrap();
        assert_eq!(text(Vec::from_iter(&rows)), text(Vec::from_iter(&y.select(Axis(0), &some))));

        let share = pick(rng, &[1.0, 1.0, 0.8, 0.02]);
        let mask: Vec<_> = live.iter().map(|_| rng.f64() < share).collect();
        let both: Vec<_> = live.iter().zip(&mask).map(|(live, mask)| live & mask).collect();
        let (mut search, mut function) = (index.search(), options.clone().y_mask(&both));
        if share < 1.0 {
            search = search.y_mask(&mask);
        }
        if rng.u8(..4) == 0 {
            let largest = rng.bool();
            (search, function) = (search.largest(largest), function.largest(largest));
        }
        let (x, y) = (x.slice(s![..pick(rng, &[1, 3, x.nrows()]), ..]), y.slice(s![..live.len(), ..]));
        let k = pick(rng, &[1, 6, 50]).min(live.len());
        let (got, want) = (search.nearest::<T>(x, k).unwrap(), function.nearest::<T>(x, y, k).unwrap());
        assert_eq!(got.indices, want.indices, "{index:?}");
        assert_eq!(text(got.distances.as_slice()), text(want.distances.as_slice()), "{index:?}");
        let radius = want.distances.last().map_or(1.0, |&distance| distance.into().max(0.0));
        assert_eq!(
            text(search.within::<T>(x, radius)),
            text(function.within::<T>(x, y, radius)),
            "{index:?}"
        );
    }
}

fn with_hard_rows<T: Precision>(rng: &mut Rng) {
    let names: Vec<_> = NAMES.split_whitespace().chain(["euclidean", "cosine"].repeat(5)).collect();
    let (name, width) = (pick(rng, &names), pick(rng, &[1, 2, 3, 3, 7, 24, 65]));
    let case = Case::<T>::new(rng, name, 20, 2400, width);
    live_a_life(rng, &case.options(), &case.x, &case.y);
}

#[test]
fn a_random_life_under_any_metric() {
    cases(40, with_hard_rows::<f32>);
    cases(20, with_hard_rows::<f64>);
}

#[test]
fn a_random_life_with_any_type_and_width() {
    cases(42, |rng| {
        let width = pick(rng, &[0, 1, 3, 40]);
        let [x, y] = [20, 2400]
            .map(|rows| Array2::from_shape_simple_fn((rows, width), || rng.u8(..).saturating_sub(60)));
        let (x, metric) = (
            x.mapv(f32::from),
            pick(rng, &[Metric::Euclidean, Metric::Cosine, Metric::Dot, Metric::Jaccard]),
        );
        let options = if rng.u8(..5) == 0 {
            Distances::new().boxsize(&[99.0])
        } else {
            Distances::new().metric(metric)
        };
        match rng.u8(..7) {
            0 => live_a_life(rng, &options, &x, &y),
            1 => live_a_life(rng, &options, &x, &y.mapv(|value| value > 0)),
            2 => live_a_life(rng, &options, &x, &y.mapv(|value| -i32::from(value))),
            3 => live_a_life(rng, &options, &x, &y.mapv(half::f16::from)),
            4 => live_a_life(rng, &options, &x, &y.mapv(half::bf16::from)),
            5 => live_a_life(rng, &options, &x, &y.mapv(f64::from)),
            _ => live_a_life(rng, &options, &x.mapv(f64::from), &y.mapv(f32::from)),
        }
    });
}

#[test]
fn searches_see_whole_changes() {
    let y = Array2::from_shape_fn((3000, 3), |(row, column)| (100 + row * (column + 1) % 97) as f32);
    let (index, is_done) = (Distances::new().index(&y).unwrap(), AtomicBool::new(false));
    let change = || {
        for _ in 0..200 {
            index.remove(&Vec::from_iter(index.add(&Array2::<f32>::zeros((10, 3))).unwrap())).unwrap();
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                assert!(
                    [0, 10, 20].contains(&index.search().within::<f32>(&[0; 3], 1.0).unwrap().indices.len())
                );
            }
        });
        let outcomes = [scope.spawn(change), scope.spawn(change)].map(|writer| writer.join());
        is_done.store(true, Ordering::Relaxed);
        assert!(outcomes.iter().all(Result::is_ok));
    });
    assert_eq!((index.len(), index.next_number()), (3000, 7000));
}

#[test]
fn a_cancelled_change_changes_nothing() {
    let rows = View::from_slice(&[0.5f32], &[30_000, 64], &[0, 0]).unwrap();
    let (index, folder) = (Distances::new().index(rows.clone()).unwrap(), Folder::new());
    let (path, before) = (folder.0.join("index"), index.to_bytes().unwrap());
    std::fs::write(&path, "old").unwrap();
    let most = Vec::from_iter(0..20_000);
    let changes: [&dyn Fn() -> tercet::Result<()>; 3] =
        [&|| index.add(rows.clone()).map(drop), &|| index.remove(&most), &|| index.save(&path)];
    for change in changes {
        // A change of this size reports at least once, just before it would take effect.
        let token = CancelToken::new();
        let outcome = Watch::new().cancelled_by(&token).progress(&mut |_, _| token.cancel()).run(change);
        assert_eq!(outcome, Err(Error::Cancelled));
        assert!(index.to_bytes().unwrap() == before);
    }
    assert_eq!(std::fs::read(&path).unwrap(), b"old");
    assert_eq!(std::fs::read_dir(&folder.0).unwrap().count(), 1);
    assert_eq!(index.add(rows), Ok(30_000..60_000));
}

#[test]
fn a_refused_change_changes_nothing() {
    let index = Distances::new().index(&Array2::<u8>::eye(3)).unwrap();
    let before = index.to_bytes().unwrap();
    assert!(matches!(
        index.add(&ndarray::array![[1, 2, 3], [1, 2, 256]]),
        Err(Error::Value { argument: "rows", .. })
    ));
    for numbers in [[0, 3], [1, 1], [2, usize::MAX]] {
        assert!(matches!(index.remove(&numbers), Err(Error::Value { argument: "numbers", .. })));
    }
    assert!(matches!(index.rows::<f32>(&[0]), Err(Error::Type { .. })));
    assert_eq!(index.to_bytes().unwrap(), before);
}
