//! An index's file: a fixture of each format, and files that are made to mislead.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use fastrand::Rng;
use ndarray::{Array2, array};
use serde_json::{Value, json};
use tercet::{Distances, Error, Index, Metric};

use crate::data::*;
use crate::index::Folder;
use crate::metrics::NAMES;

const FORMAT_1: &[u8] = include_bytes!("../data/index-format-1.safetensors");

thread_local!(static LARGEST_REQUEST: Cell<usize> = const { Cell::new(0) });

/// Notes each thread's largest request, since the system grants a huge one that is never touched.
struct Noting;

#[global_allocator]
static ALLOCATOR: Noting = Noting;

// SAFETY: every call is passed on to the system's allocator.
unsafe impl GlobalAlloc for Noting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST_REQUEST.set(LARGEST_REQUEST.get().max(layout.size()));
        // SAFETY: passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, data: *mut u8, layout: Layout) {
        // SAFETY: passed on.
        unsafe { System.dealloc(data, layout) }
    }
}

#[test]
fn format_1_is_read_and_written() {
    let found = Index::from_bytes(FORMAT_1).unwrap().search().nearest::<f32>(&[0.5f32, 1.0], 4).unwrap();
    assert_eq!(found.distances, array![1.5, 2.5, 9.5, f32::INFINITY].into_dyn());
    assert_eq!(found.indices, array![2, 0, 3, usize::MAX].into_dyn());

    let y = array![[0.0f32, 0.0], [1.0, 5.0], [9.0, 1.0], [4.0, 4.0], [2.0, 7.0]];
    let index = Distances::new().p(1.0).weights(&[1, 2]).boxsize(&[10.0, f64::INFINITY]).index(&y).unwrap();
    index.remove(&[1, 4]).unwrap();
    assert_eq!(index.to_bytes().unwrap(), FORMAT_1);
}

const SIZES: [u64; 12] =
    [0, 1, 2, 3, 7, 1 << 24, 1 << 30, 1 << 32, 1 << 57, (1 << 63) - 1, 1 << 63, u64::MAX];
const FLOATS: [f64; 9] = [0.0, -1.0, 0.5, 3.0, 5e-324, 1e-200, f64::MAX, f64::INFINITY, f64::NAN];
const TYPES: [(&str, u64); 9] = [
    ("BOOL", 1),
    ("U8", 1),
    ("F8_E4M3", 1),
    ("F16", 2),
    ("BF16", 2),
    ("F32", 4),
    ("F64", 8),
    ("I64", 8),
    ("C64", 8),
];
const TENSORS: [&str; 7] = ["parameter", "estimate", "boxsize", "numbers", "rows", "checksum", "other"];

/// A file, taken apart.
#[derive(Clone)]
struct Pieces {
    header: Value,
    /// In the file's order.
    tensors: Vec<(String, Vec<u8>)>,
}

impl Pieces {
    fn of(index: &Index) -> Self {
        let file = index.to_bytes().unwrap();
        let (len, rest) = file.split_first_chunk().unwrap();
        let (header, data) = rest.split_at(u64::from_le_bytes(*len) as usize);
        let header: Value = serde_json::from_slice(header).unwrap();
        let tensors = TENSORS.iter().filter_map(|&name| {
            let offset =
                |end: usize| header[name]["data_offsets"][end].as_u64().map(|offset| offset as usize);
            Some((name.to_owned(), data[offset(0)?..offset(1)?].to_vec()))
        });
        Self { tensors: tensors.collect(), header }
    }

    /// Most changes keep the sizes consistent, so as to get past the first checks.
    fn mutate(&mut self, rng: &mut Rng) {
        let place = rng.usize(..self.tensors.len());
        let (name, bytes) = &mut self.tensors[place];
        let (options, words) = ("__metadata__", bytes.len() / 8);
        match rng.u8(..12) {
            0 => {
                self.header[options]["metric"] =
                    json!(rng.choice(Vec::from_iter(NAMES.split(' ').chain(["dot"]))))
            }
            1 => self.header[options]["p"] = json!(pick(rng, &FLOATS).to_string()),
            2 => self.header[options]["next_number"] = json!(pick(rng, &SIZES).to_string()),
            3 | 4 if words > 0 => {
                let word = if rng.bool() { pick(rng, &FLOATS).to_bits() } else { rng.u64(..) };
                bytes.as_chunks_mut().0[rng.usize(..words)] = word.to_le_bytes();
            }
            5 if name == "numbers" => {
                let (gap, from) = (pick(rng, &SIZES), rng.usize(..=words));
                for (row, word) in (0..).zip(&mut bytes.as_chunks_mut().0[from..]) {
                    *word =
                        u64::from_le_bytes(*word).wrapping_add(gap.wrapping_mul(1 + row / 3)).to_le_bytes();
                }
                self.header[options]["next_number"] = json!((i64::MAX - rng.i64(0..3)).to_string());
            }
            6..9 => {
                let (info, (dtype, size)) = (&mut self.header[&*name], pick(rng, &TYPES));
                let mut shape: Vec<u64> = serde_json::from_value(info["shape"].take()).unwrap();
                match rng.u8(..4) {
                    0 => shape.push(pick(rng, &SIZES)),
                    1 | 2 => *shape.last_mut().unwrap() = pick(rng, &SIZES),
                    _ => {}
                }
                let len = shape.iter().fold(size, |len, &side| len.saturating_mul(side));
                bytes.resize_with(if len < 1 << 16 { len as usize } else { 0 }, || rng.u8(..));
                *info = json!({"dtype": dtype, "shape": shape});
            }
            9 if self.tensors.len() > 1 => {
                let (name, bytes) = self.tensors.remove(place);
                let (info, other) = (self.header.as_object_mut().unwrap().remove(&name), pick(rng, &TENSORS));
                if rng.bool() && self.header.get(other).is_none() {
                    self.header[other] = info.unwrap();
                    self.tensors.insert(rng.usize(..self.tensors.len()), (other.to_owned(), bytes));
                }
            }
            _ => {}
        }
    }

    /// Perhaps with a last change to the header's text, and always with the right checksum.
    fn file(mut self, rng: &mut Rng) -> Vec<u8> {
        let mut end = 0;
        for (name, bytes) in &self.tensors {
            self.header[name]["data_offsets"] = json!([end, end + bytes.len()]);
            end += bytes.len();
        }
        if rng.u8(..16) == 0 {
            self.header[pick(rng, &TENSORS)]["data_offsets"] = json!([pick(rng, &SIZES), pick(rng, &SIZES)]);
        }
        let mut header = self.header.to_string().into_bytes();
        if rng.u8(..16) == 0 {
            let place = rng.usize(..header.len());
            header[place] = pick(rng, b"0129-e.\"{}[],:\xff");
        }
        header.resize(header.len().next_multiple_of(pick(rng, &[1, 8, 8, 8, 8, 8, 8, 8])), b' ');
        let len = if rng.u8(..32) == 0 { pick(rng, &SIZES) } else { header.len() as u64 };
        let mut file = [&len.to_le_bytes()[..], &header].concat();
        self.tensors.iter().for_each(|(_, bytes)| file.extend(bytes));
        let (body, checksum) = file.split_last_chunk_mut().unwrap();
        *checksum = crc32fast::hash(body).to_le_bytes();
        file
    }
}

/// Files with each kind of tensor, and rows for each kind of filter.
fn sound_files() -> Vec<Pieces> {
    let (mut rng, vi, metric) =
        (Rng::with_seed(0), Array2::<f64>::eye(2), |metric| Distances::new().metric(metric));
    let options = [
        (Distances::new().boxsize(&[3.0]).weights(&[1.0, 2.0]), 2),
        (Distances::new(), 0),
        (Distances::new(), 3),
        (metric(Metric::Cosine), 40),
        (metric(Metric::Seuclidean), 2),
        (metric(Metric::Seuclidean).variances(&[1.0, 2.0]), 2),
        (metric(Metric::Mahalanobis), 2),
        (metric(Metric::Mahalanobis).inverse_covariance(&vi), 2),
    ];
    let sizes = options
        .iter()
        .flat_map(|(options, width)| [0, 4, 4, 9, 9, 520].map(|rows| (options, (rows, *width))));
    let indexes =
        sizes.map(|(options, shape)| options.index(&Array2::from_shape_simple_fn(shape, || rng.f32())));
    indexes.flatten().map(|index| Pieces::of(&index)).collect()
}

/// Whatever loads must work, though it may yet refuse its options or run out of numbers.
fn exercise(index: &Index) -> tercet::Result<()> {
    let numbers = index.numbers()?;
    index.remove(&numbers[..numbers.len() * 2 / 3])?;
    assert_eq!(Index::from_bytes(&index.to_bytes()?).unwrap().numbers(), index.numbers());
    // Without rows, a file may be of any width.
    if index.width() < 1000 {
        let x = Array2::from_shape_fn((3, index.width()), |(row, column)| (row + column) % 3 == 0);
        let found = index.search().nearest::<f32>(&x, 2)?;
        assert!(found.indices.iter().all(|number| *number == usize::MAX || numbers.contains(number)));
        let added = index.add(&x)?;
        index.search().within::<f64>(&x, 1.0)?;
        index.remove(&[added.start])?;
    }
    Ok(())
}

#[test]
fn no_file_causes_a_panic_or_a_huge_allocation() {
    let (sound, folder, counts) = (sound_files(), Folder::new(), Cell::new((0, 0)));
    cases(10_000, |rng| {
        let mut pieces = sound[rng.usize(..sound.len())].clone();
        (0..rng.u8(1..5)).for_each(|_| pieces.mutate(rng));
        let (file, path) = (pieces.file(rng), folder.0.join("index"));
        LARGEST_REQUEST.set(0);
        let loaded = match rng.u8(..32) {
            // SAFETY: the index is dropped before the next case writes the file.
            0 => std::fs::write(&path, &file).map(|()| unsafe { Index::load_mapped(&path) }).unwrap(),
            1 => std::fs::write(&path, &file).map(|()| Index::load(&path)).unwrap(),
            _ => Index::from_bytes(&file),
        };
        counts.update(|(all, good)| (all + 1, good + usize::from(loaded.is_ok())));
        let outcome = loaded.and_then(|index| {
            let first = index.search().nearest::<f32>(&Array2::<f32>::ones((1, index.width().min(1000))), 3);
            first.map(drop).and(exercise(&index))
        });
        assert!(matches!(outcome, Ok(()) | Err(Error::Value { .. })), "{outcome:?}");
        assert!(LARGEST_REQUEST.get() < 4 << 20, "{} bytes", LARGEST_REQUEST.get());
    });
    let (all, good) = counts.get();
    println!("{good} of {all} files loaded");
    assert!(all / 5 < good && good < all * 4 / 5);
}

#[test]
fn sizes_whose_sum_overflows_are_refused() {
    let (mut header, size) = (json!({"__metadata__": {"tercet_index_format": "1"}}), u64::MAX / 8);
    for place in 0..8 {
        header[place.to_string()] =
            json!({"dtype": "U8", "shape": [size], "data_offsets": [place * size, (place + 1) * size]});
    }
    let header = header.to_string();
    let refusal = Index::from_bytes(&[&(header.len() as u64).to_le_bytes(), header.as_bytes()].concat());
    assert!(refusal.unwrap_err().to_string().contains("isn't as long as its header says"));
}
