//! Several registers used as one, so that their chains of dependent instructions overlap.

use super::{Lanes, Words};

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Bundle<V, const N: usize>(pub [V; N]);

/// Applies a method to each register. `array::map` would not always be inlined.
macro_rules! each {
    ($bundle:ident.$method:ident($($operand:ident),* $(; $shared:ident)?)) => {{
        let mut result = $bundle;
        for i in 0..N {
            result.0[i] = $bundle.0[i].$method($($operand.0[i],)* $($shared)?);
        }
        result
    }};
}

macro_rules! forward {
    ($($method:ident($($operand:ident),* $(; $shared:ident)?))*) => {$(
        #[inline(always)]
        fn $method(self, $($operand: Self,)* $($shared: u32)?) -> Self {
            each!(self.$method($($operand),* $(; $shared)?))
        }
    )*};
}

operators! { [V: Lanes, const N: usize] Bundle<V, N>:
    Add add |a, b| each!(a.add(b));
    Sub sub |a, b| each!(a.sub(b));
    Mul mul |a, b| each!(a.mul(b));
    Div div |a, b| each!(a.div(b));
    BitAnd bitand |a, b| each!(a.bitand(b));
    BitOr bitor |a, b| each!(a.bitor(b));
    BitXor bitxor |a, b| each!(a.bitxor(b));
}

// SAFETY: a transparent array of such arrays.
unsafe impl<V: Lanes, const N: usize> Lanes for Bundle<V, N> {
    type Scalar = V::Scalar;
    const LANES: usize = N * V::LANES;
    const HAS_EXPONENT_OPS: bool = V::HAS_EXPONENT_OPS;

    forward! {
        mul_add(factor, addend) sqrt() min(other) max(other) max_abs(other) lt(other) le(other) eq(other) ne(other)
        select(if_set, if_clear) shift_left(; count) shift_right(; count) scale(exponent)
    }

    #[inline(always)]
    fn splat(value: Self::Scalar) -> Self {
        Self([V::splat(value); N])
    }

    #[inline(always)]
    fn split_exponent(self) -> (Self, Self) {
        let (mut mantissas, mut exponents) = (self, self);
        for i in 0..N {
            (mantissas.0[i], exponents.0[i]) = self.0[i].split_exponent();
        }
        (mantissas, exponents)
    }

    #[inline(always)]
    unsafe fn add_ones<const IS_NATIVE: bool>(mut self, bits: Self) -> Self {
        for i in 0..N {
            // SAFETY: passed on.
            self.0[i] = unsafe { self.0[i].add_ones::<IS_NATIVE>(bits.0[i]) };
        }
        self
    }

    #[inline(always)]
    fn bits(self) -> u64 {
        let mut bits = 0;
        for i in 0..N {
            bits |= self.0[i].bits() << (i * V::LANES);
        }
        bits
    }

    #[inline(always)]
    unsafe fn read(address: *const Self::Scalar) -> Self {
        let mut bundle = Self::zero();
        for i in 0..N {
            // SAFETY: within the caller's `LANES` values.
            bundle.0[i] = unsafe { V::read(address.add(i * V::LANES)) };
        }
        bundle
    }

    #[inline(always)]
    unsafe fn write(self, address: *mut Self::Scalar) {
        for i in 0..N {
            // SAFETY: within the caller's `LANES` values.
            unsafe { self.0[i].write(address.add(i * V::LANES)) };
        }
    }
}

impl<V: Words, const N: usize> Words for Bundle<V, N> {
    forward!(add_words(other) mul_low_halves(other));
}

impl<V, const N: usize> AsRef<[V]> for Bundle<V, N> {
    #[inline(always)]
    fn as_ref(&self) -> &[V] {
        &self.0
    }
}

impl<V, const N: usize> AsMut<[V]> for Bundle<V, N> {
    #[inline(always)]
    fn as_mut(&mut self) -> &mut [V] {
        &mut self.0
    }
}
