//! An index as a safetensors file. The manual's `docs/index.md` describes the format.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::sync::Arc;

use atomic_write_file::AtomicWriteFile;
use memmap2::Mmap;
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use super::api::Index;
use super::segment::Segment;
use super::state::{Snapshot, State};
use super::storage::{Bytes, COPIED_BYTES, Storage};
use crate::distance::metrics::{Metric, Parameter};
use crate::distance::options::Distances;
use crate::distance::parameters::Parameters;
use crate::distance::search::MAX_PART_ROWS;
use crate::runtime::array::buffer;
use crate::runtime::array::buffer::Scratch;
use crate::runtime::exec::operation;
use crate::runtime::exec::threads::ranges;
use crate::runtime::exec::watch::{before_commit, checkpoint};
use crate::{ElementType, Error, Result, View};

const FORMAT: u64 = 1;
const FORMAT_KEY: &str = "tercet_index_format";
/// Far more than any index needs, and little enough to parse at once.
const MAX_HEADER_BYTES: usize = 1 << 20;

const TYPES: [(ElementType, Dtype); 13] = [
    (ElementType::Bool, Dtype::BOOL),
    (ElementType::U8, Dtype::U8),
    (ElementType::U16, Dtype::U16),
    (ElementType::U32, Dtype::U32),
    (ElementType::U64, Dtype::U64),
    (ElementType::I8, Dtype::I8),
    (ElementType::I16, Dtype::I16),
    (ElementType::I32, Dtype::I32),
    (ElementType::I64, Dtype::I64),
    (ElementType::F16, Dtype::F16),
    (ElementType::BF16, Dtype::BF16),
    (ElementType::F32, Dtype::F32),
    (ElementType::F64, Dtype::F64),
];

/// With the feature `files`. They hold the rows that remain, their numbers and the options. Filters are
/// built again when one is read.
///
/// ```
/// # use {ndarray::array, tercet::*};
/// let bytes = Distances::new().p(1.0).index(&array![[0.0, 1.0], [2.0, 2.0]])?.to_bytes()?;
/// assert_eq!(Index::from_bytes(&bytes)?.search().nearest::<f64>(&[3, 3], 1)?.distances[0], 2.0);
/// # Ok::<(), tercet::Error>(())
/// ```
impl Index {
    /// Replaces the file at `path` whole, or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        operation(|| {
            require_regular(path)?;
            // A link stays a link.
            let mut file = AtomicWriteFile::open(path.canonicalize().as_deref().unwrap_or(path))
                .map_err(failure(path))?;
            self.write(&mut |bytes| file.write_all(bytes).map_err(failure(path)))?;
            file.sync_all().map_err(failure(path))?;
            before_commit();
            file.commit().map_err(failure(path))
        })
    }

    /// What [`Self::save`] would write.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut all = Vec::new();
        operation(|| {
            self.write(&mut |bytes| {
                buffer::grow(&mut all, bytes.len());
                all.extend_from_slice(bytes);
                Ok(())
            })
        })?;
        Ok(all)
    }

    /// Reads a saved index into memory.
    ///
    /// # Errors
    /// [`Error::Io`] if the file can't be read, and [`Error::Value`] if it is damaged or of a newer format.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        operation(|| {
            require_regular(path)?;
            let mut file = File::open(path).map_err(failure(path))?;
            let len = file.metadata().map_err(failure(path))?.len().try_into().unwrap_or(usize::MAX);
            // A large file of another kind is refused before there is room for it.
            read_header(&file, len, path)?;
            file.rewind().map_err(failure(path))?;
            Self::read_owned(file, len, path)
        })
    }

    /// Like [`Self::load`], but the rows stay in the file, which the index never writes to.
    ///
    /// # Safety
    /// Nothing changes or shortens the file while the index lives. [`Self::save`] may replace it.
    pub unsafe fn load_mapped(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        operation(|| {
            require_regular(path)?;
            // SAFETY: passed on.
            let map = File::open(path).and_then(|file| unsafe { Mmap::map(&file) }).map_err(failure(path))?;
            let contents = Contents::of(&map)?;
            contents.into_index(Bytes::Mapped(Arc::new(map)))
        })
    }

    /// Like [`Self::load`], of what [`Self::to_bytes`] gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        operation(|| Self::read_owned(bytes, bytes.len(), Path::new("")))
    }

    fn read_owned(mut source: impl Read, len: usize, path: &Path) -> Result<Self> {
        let mut words = buffer::lazy_zeros::<u64>(len.div_ceil(8))?;
        let bytes = &mut bytemuck::cast_slice_mut::<_, u8>(&mut words)[..len];
        for part in bytes.chunks_mut(COPIED_BYTES) {
            checkpoint(part.len());
            source.read_exact(part).map_err(failure(path))?;
        }
        // Only the rows are kept.
        let mut contents = Contents::of(bytes)?;
        let rows = std::mem::take(&mut contents.rows);
        for part in ranges(rows.len(), COPIED_BYTES) {
            checkpoint(part.len());
            bytes.copy_within(rows.start + part.start..rows.start + part.end, part.start);
        }
        words.truncate(rows.len().div_ceil(8));
        words.shrink_to_fit();
        contents.into_index(Bytes::Owned(Arc::new(words)))
    }

    /// The rows are streamed, since the library's own writer would need them in one piece.
    fn write(&self, sink: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let (snapshot, parameters, width) = (self.state.snapshot(), &self.parameters, self.width());
        let arrays = [
            ("parameter", parameters.given()),
            ("estimate", parameters.estimate.as_deref()),
            ("boxsize", parameters.sides.as_deref()),
        ];
        let arrays = arrays.iter().filter_map(|&(name, values)| Some((name, values?)));
        let dtype = TYPES.iter().find(|own| own.0 == self.element_type()).expect("the rows are real").1;

        // The widest types come first, so that each is aligned.
        let tensors = arrays.clone().map(|(name, values)| (name, Dtype::F64, vec![values.len()])).chain([
            ("numbers", Dtype::I64, vec![snapshot.len()]),
            ("rows", dtype, vec![snapshot.len(), width]),
            ("checksum", Dtype::U8, vec![4]),
        ]);
        let tensors = tensors.scan(0, |end, (name, dtype, shape)| {
            let start =
                std::mem::replace(end, *end + shape.iter().product::<usize>() * (dtype.bitsize() / 8));
            Some((name.to_owned(), TensorInfo { dtype, shape, data_offsets: (start, *end) }))
        });
        let options = [
            (FORMAT_KEY, FORMAT.to_string()),
            ("metric", self.metric().to_string()),
            ("p", format!("{:?}", self.p())),
            ("next_number", snapshot.count.to_string()),
        ];
        let options = options.map(|(key, value)| (key.to_owned(), value)).into();
        let metadata = Metadata::new(Some(options), tensors.collect()).expect("the tensors adjoin");
        // A `Value` sorts its keys, so equal indexes give equal files.
        let header = serde_json::to_value(metadata).expect("it is plain data").to_string();
        let header = format!("{header:0$}", header.len().next_multiple_of(8));

        let mut checksum = crc32fast::Hasher::new();
        let mut put = |bytes: &[u8]| {
            checkpoint(bytes.len());
            checksum.update(bytes);
            sink(bytes)
        };
        put(&(header.len() as u64).to_le_bytes())?;
        put(header.as_bytes())?;
        arrays.clone().try_for_each(|(_, values)| put(bytemuck::cast_slice(values)))?;
        let mut numbers = snapshot.segments.iter().flat_map(Segment::numbers).peekable();
        while numbers.peek().is_some() {
            put(bytemuck::cast_slice(
                &numbers.by_ref().take(COPIED_BYTES / 8).map(|number| number as u64).collect::<Vec<_>>(),
            ))?;
        }
        let mut copy = Scratch::default();
        for part in snapshot.segments.iter().map(Segment::part).filter(|_| width > 0) {
            for rows in ranges(part.rows.rows(), 1 + COPIED_BYTES / part.rows.row_bytes())
                .map(|rows| part.live.among(rows))
            {
                let copy = copy.take(rows.clone().count() * part.rows.row_bytes());
                part.rows.copy_bytes(rows, copy);
                put(copy)?;
            }
        }
        sink(&checksum.finalize().to_le_bytes())
    }
}

fn failure(path: &Path) -> impl Fn(io::Error) -> Error {
    |error| Error::Io { path: path.to_owned(), code: error.raw_os_error(), message: error.to_string() }
}

fn damage(cause: impl std::fmt::Display) -> Error {
    Error::value("the file", format!("is damaged, or is no tercet index: {cause}"))
}

/// A pipe would block, and a device would be replaced. A missing file is left to the caller.
fn require_regular(path: &Path) -> Result<()> {
    match path.metadata() {
        // The system words this error.
        Ok(found) if found.is_dir() => std::fs::read(path).map(drop).map_err(failure(path)),
        Ok(found) if !found.is_file() => Err(failure(path)(io::Error::other("not a regular file"))),
        _ => Ok(()),
    }
}

/// The length and contents of the header of a file of `len` bytes, if its tensors fill the rest and its format is
/// known. The library's own reader needs the whole file, and its sum of the sizes can overflow.
fn read_header(mut source: impl Read, len: usize, path: &Path) -> Result<(usize, Metadata)> {
    let (mut first, rest) = ([0; 8], len.checked_sub(8).ok_or_else(|| damage("it has no header"))?);
    source.read_exact(&mut first).map_err(failure(path))?;
    let header_len = usize::try_from(u64::from_le_bytes(first)).unwrap_or(usize::MAX);
    if header_len > rest.min(MAX_HEADER_BYTES) {
        return Err(damage("its header is too long"));
    }
    let mut header = buffer::lazy_zeros(header_len)?;
    source.read_exact(&mut header).map_err(failure(path))?;
    let metadata: Metadata = serde_json::from_slice(&header).map_err(damage)?;
    match option(metadata.metadata().as_ref().unwrap_or(&HashMap::new()), FORMAT_KEY)? {
        0 => Err(damage("there is no format 0")),
        FORMAT if metadata.data_len() == rest - header_len => Ok((header_len, metadata)),
        FORMAT => Err(damage("it isn't as long as its header says")),
        newer => Err(Error::value(
            "the file",
            format!("has format {newer}, but this version of tercet reads formats up to {FORMAT}"),
        )),
    }
}

/// What a file holds, checked. All of it is no larger than the file.
struct Contents {
    parameters: Parameters,
    element: ElementType,
    numbers: Vec<usize>,
    count: usize,
    /// Where their bytes lie.
    rows: std::ops::Range<usize>,
}

impl Contents {
    fn of(bytes: &[u8]) -> Result<Self> {
        let (header_len, metadata) = read_header(bytes, bytes.len(), Path::new(""))?;
        let options = metadata.metadata().as_ref().expect("they hold the format");
        let ((body, stored), mut checksum) =
            (bytes.split_last_chunk().expect("there is a header"), crc32fast::Hasher::new());
        for part in body.chunks(COPIED_BYTES) {
            checkpoint(part.len());
            checksum.update(part);
        }
        if checksum.finalize() != u32::from_le_bytes(*stored) {
            return Err(damage("its checksum is wrong"));
        }

        let place =
            |info: &TensorInfo| 8 + header_len + info.data_offsets.0..8 + header_len + info.data_offsets.1;
        if metadata.info("checksum").map(place) != Some(body.len()..bytes.len()) {
            return Err(damage("its checksum must come last"));
        }
        let words = |name: &str, dtype| match metadata.info(name) {
            Some(info) if info.dtype != dtype || info.shape.len() != 1 => {
                Err(damage(format!("{name} must be a vector of {dtype}")))
            }
            info => Ok(info.map(|info| bytes[place(info)].as_chunks::<8>().0)),
        };
        let floats = |name| {
            words(name, Dtype::F64)?
                .map(|words| buffer::collect(words.len(), words.iter().map(|&word| f64::from_le_bytes(word))))
                .transpose()
        };
        let rows = metadata.info("rows").ok_or_else(|| damage("it has no rows"))?;
        let (Some(&(element, _)), &[len, width]) =
            (TYPES.iter().find(|own| own.1 == rows.dtype), &rows.shape[..])
        else {
            return Err(damage("rows must be a matrix of real numbers"));
        };
        buffer::checked_len(&[len, width], 8).map_err(damage)?;
        let numbers = words("numbers", Dtype::I64)?.ok_or_else(|| damage("it has no numbers"))?;
        let number = |&word| usize::try_from(i64::from_le_bytes(word)).unwrap_or(usize::MAX);
        let numbers = buffer::collect(numbers.len(), numbers.iter().map(number))?;
        let count = usize::try_from(option::<isize>(options, "next_number")?).map_err(damage)?;
        if numbers.len() != len || !numbers.iter().chain([&count]).is_sorted_by(|a, b| a < b) {
            return Err(damage("each row must have a number, and they must ascend to below next_number"));
        }
        let parameters = parameters(
            option(options, "metric")?,
            option(options, "p")?,
            width,
            [floats("parameter")?, floats("estimate")?, floats("boxsize")?],
        )?;
        Ok(Self { parameters, element, numbers, count, rows: place(rows) })
    }

    fn into_index(self, bytes: Bytes) -> Result<Index> {
        let Self { parameters, element, numbers, count, rows } = self;
        let (width, mut index) = (parameters.width, Index::empty(parameters, element));
        let (mut segments, mut left, mut start) = (Vec::new(), &numbers[..], rows.start);
        while let Some(&first) = left.first() {
            let len = left.partition_point(|&number| number - first < MAX_PART_ROWS);
            let storage = Storage::new(bytes.clone(), start, element, len, width)
                .ok_or_else(|| damage("its rows aren't aligned"))?;
            let kernel = index.own_kernel(&[storage.matrix()])?;
            segments.push(Segment::new(storage, left[..len].iter().copied(), kernel)?);
            (left, start) = (&left[len..], start + len * width * element.size());
        }
        index.state = State::new(element, width, Snapshot { segments, count });
        Ok(index)
    }
}

fn option<T: std::str::FromStr>(options: &HashMap<String, String>, key: &str) -> Result<T> {
    options
        .get(key)
        .and_then(|text| text.parse().ok())
        .ok_or_else(|| damage(format!("it has no valid {key}")))
}

/// Puts what a file has through the checks of a caller's arguments.
fn parameters(
    metric: Metric,
    p: f64,
    width: usize,
    [given, estimate, sides]: [Option<Vec<f64>>; 3],
) -> Result<Parameters> {
    let (mut options, takes) = (Distances::new().metric(metric).p(p), metric.properties().parameter);
    let is_matrix = takes == Some(Parameter::InverseCovariance);
    let square = width.checked_mul(width);
    options = match (&given, takes) {
        (None, _) => options,
        (Some(vi), _) if is_matrix && square != Some(vi.len()) => {
            return Err(damage("VI has the wrong size"));
        }
        (Some(vi), _) if is_matrix => {
            options.inverse_covariance(View::from_slice(vi, &[width; 2], &[width as isize, 1])?)
        }
        (Some(v), Some(Parameter::Variances)) => options.variances(v),
        (Some(w), _) => options.weights(w),
    };
    options = match &sides {
        Some(sides) if sides.len() != width => return Err(damage("boxsize has the wrong size")),
        Some(sides) => options.boxsize(sides),
        None => options,
    };
    let mut parameters = Parameters::new(&options, width).map_err(damage)?;
    let expected = if is_matrix { square.unwrap_or(usize::MAX) } else { 2 * width };
    if estimate.as_ref().map(Vec::len) != (parameters.are_estimated() && width > 0).then_some(expected) {
        return Err(damage("its estimate is missing, or has the wrong size"));
    }
    parameters.estimate = estimate;
    Ok(parameters)
}
