//! JAX, PyTorch and `-ffast-math` libraries leave flush-to-zero set on a thread, which would change results.

/// Runs `body` in the default floating-point mode, and then restores the caller's.
pub fn with_subnormals<R>(body: impl FnOnce() -> R) -> R {
    struct Restore(control::Word);
    impl Drop for Restore {
        fn drop(&mut self) {
            control::write(self.0);
        }
    }
    /// The compiler may move arithmetic across a mode change, but not out of a call.
    #[inline(never)]
    fn run<R>(body: impl FnOnce() -> R) -> R {
        body()
    }

    let callers = control::read();
    let _restore = (callers & control::UNUSUAL != 0).then(|| {
        control::write(callers & !control::UNUSUAL);
        Restore(callers)
    });
    run(body)
}

#[cfg(target_arch = "x86_64")]
mod control {
    use std::arch::asm;

    pub type Word = u32;
    /// MXCSR's flush-to-zero, rounding direction and denormals-are-zero bits.
    pub const UNUSUAL: Word = 1 << 15 | 3 << 13 | 1 << 6;

    pub fn read() -> Word {
        let mut word = 0;
        // SAFETY: stores four bytes into `word`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &mut word, options(nostack)) };
        word
    }

    pub fn write(word: Word) {
        // SAFETY: sets either the mode that Rust assumes or the one that the caller had.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &word, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod control {
    use std::arch::asm;

    pub type Word = u64;
    /// FPCR's flush-to-zero and rounding direction bits.
    pub const UNUSUAL: Word = 1 << 24 | 3 << 22;

    pub fn read() -> Word {
        let word;
        // SAFETY: reads a register that user code may read.
        unsafe { asm!("mrs {}, fpcr", out(reg) word, options(nostack)) };
        word
    }

    pub fn write(word: Word) {
        // SAFETY: sets either the mode that Rust assumes or the one that the caller had.
        unsafe { asm!("msr fpcr, {}", in(reg) word, options(nostack)) };
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod control {
    pub type Word = u32;
    pub const UNUSUAL: Word = 0;

    pub fn read() -> Word {
        0
    }

    pub fn write(_: Word) {}
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    use super::*;

    #[test]
    fn subnormals_survive_and_the_callers_mode_returns() {
        let default = control::read();
        control::write(default | control::UNUSUAL);
        let half = with_subnormals(|| (black_box(f32::MIN_POSITIVE) * 0.5).to_bits());
        let after = control::read();
        control::write(default);
        assert_eq!(half, 1 << 22);
        assert_eq!(after & control::UNUSUAL, control::UNUSUAL);
    }
}
