//! The types that arrays may hold.

use std::fmt;

use half::{bf16, f16};
use num_complex::Complex;

/// A type that an input array may hold: `bool`, an integer of up to 64 bits, a float of 16, 32 or 64 bits
/// (`half`'s too), or `num_complex`'s `Complex` of `f32` or `f64`.
///
/// ```
/// # use tercet::*;
/// assert_eq!(<half::bf16 as Element>::TYPE, ElementType::BF16);
/// ```
pub trait Element: Copy + Send + Sync + 'static + Sealed {
    /// Its name at run time.
    const TYPE: ElementType;
}

pub trait Sealed {}

macro_rules! element_types {
    ($($variant:ident $rust:ty, $name:literal;)*) => {
        /// An [`Element`] type, as a value.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum ElementType {
            $(#[doc = concat!("`", stringify!($rust), "`")] $variant,)*
        }

        impl ElementType {
            /// The bytes in one element.
            pub const fn size(self) -> usize {
                match self { $(Self::$variant => size_of::<$rust>(),)* }
            }
        }

        impl fmt::Display for ElementType {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str(match self { $(Self::$variant => $name,)* })
            }
        }

        $(impl Sealed for $rust {}
        impl Element for $rust {
            const TYPE: ElementType = ElementType::$variant;
        })*
    };
}

element_types! {
    Bool bool, "bool";
    U8 u8, "uint8";
    U16 u16, "uint16";
    U32 u32, "uint32";
    U64 u64, "uint64";
    I8 i8, "int8";
    I16 i16, "int16";
    I32 i32, "int32";
    I64 i64, "int64";
    F16 f16, "float16";
    BF16 bf16, "bfloat16";
    F32 f32, "float32";
    F64 f64, "float64";
    ComplexF32 Complex<f32>, "complex64";
    ComplexF64 Complex<f64>, "complex128";
}

impl Sealed for usize {}
impl Element for usize {
    const TYPE: ElementType = if Self::BITS == 64 { ElementType::U64 } else { ElementType::U32 };
}

impl ElementType {
    /// Whether `f32` holds every value of this type exactly.
    pub(crate) fn fits_f32(self) -> bool {
        self.size() <= 2 || self == Self::F32
    }

    /// The type of a complex number's two parts.
    pub(crate) fn part(self) -> Option<Self> {
        match self {
            Self::ComplexF32 => Some(Self::F32),
            Self::ComplexF64 => Some(Self::F64),
            _ => None,
        }
    }
}

/// A real result type: `f32` or `f64`.
///
/// ```
/// # use {ndarray::array, tercet::*};
/// assert_eq!(Distances::new().pdist::<f32>(&array![[0u8], [255]])?[0], 255.0f32);
/// # Ok::<(), tercet::Error>(())
/// ```
pub trait Float: Element + Rounded {}
impl Float for f32 {}
impl Float for f64 {}

pub trait Rounded {
    fn rounded_from(value: f64) -> Self;
}

impl Rounded for f32 {
    #[inline(always)]
    fn rounded_from(value: f64) -> Self {
        value as Self
    }
}

impl Rounded for f64 {
    #[inline(always)]
    fn rounded_from(value: f64) -> Self {
        value
    }
}
