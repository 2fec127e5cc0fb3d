//! Random numbers with no hidden state, from the counter-based generator Philox4x32-10 (Salmon,
//! Moraes, Dror and Shaw, 2011). It is not for cryptography.
//!
//! A number depends only on a seed, a stream and a position in it. So results do not depend on how
//! iterations are shared among threads, and have the same bits on every device.

use crate::prelude::*;

const MULTIPLIERS: [u64; 2] = [0xD251_1F53, 0xCD9E_8D57];
/// What each round adds to the key: the golden ratio and the square root of 3, past the point.
const KEY_STEPS: [u32; 2] = [0x9E37_79B9, 0xBB67_AE85];

/// Returns the four random words that Philox4x32-10 gives for `counter` and `key`.
#[func]
pub fn philox4x32(counter: [u32; 4], key: [u32; 2]) -> [u32; 4] {
    let mut words = counter;
    let mut key = key;
    #[unroll]
    for _ in 0..10 {
        let first = MULTIPLIERS[0] * words[0] as u64;
        let second = MULTIPLIERS[1] * words[2] as u64;
        words = [
            (second >> 32) as u32 ^ words[1] ^ key[0],
            second as u32,
            (first >> 32) as u32 ^ words[3] ^ key[1],
            first as u32,
        ];
        key = [key[0].wrapping_add(KEY_STEPS[0]), key[1].wrapping_add(KEY_STEPS[1])];
    }
    words
}

/// A place in one of a seed's 2<sup>64</sup> independent streams, each of 2<sup>64</sup> 32-bit words.
///
/// It is a value that costs nothing to make, so a kernel makes one for each iteration. It can also be
/// kept in an array. A copy repeats the draws of its original.
///
/// Word `p` is word `p % 4` of [`philox4x32`], whose key is the seed and whose counter is `p / 4`
/// and then the stream, each with its low half first.
///
/// ```
/// use quadrille::prelude::*;
/// use quadrille::random::Rng;
///
/// #[kernel]
/// fn jitter(x: &mut Array<f32>, seed: u64, step: u64) {
///     for i in 0..x.len() {
///         let mut rng = Rng::at(seed, i as u64, step << 32);
///         x[i] += rng.uniform::<f32>();
///     }
/// }
///
/// let device = Device::from_env()?;
/// let mut x = Array::zeros(&device, [8])?;
/// jitter(&device, &mut x, 42, 0)?;
/// assert_eq!(x.to_vec()?[5], Rng::new(42, 5).uniform::<f32>());
/// # Ok::<(), quadrille::Error>(())
/// ```
#[derive(Clone, Copy, Debug, KernelValue)]
pub struct Rng {
    seed: u64,
    stream: u64,
    position: u64,
    /// The four words around the position, unless it is the first of them.
    words: [u32; 4],
}

#[func]
impl Rng {
    /// Returns a generator at the start of a stream.
    pub fn new(seed: u64, stream: u64) -> Self {
        Self::at(seed, stream, 0)
    }

    /// Returns a generator that is `position` words into a stream. To draw new numbers at each step of a simulation,
    /// give each step its own stretch, such as the one that starts at `step << 32`.
    pub fn at(seed: u64, stream: u64, position: u64) -> Self {
        let mut rng = Self { seed, stream, position, words: [0; 4] };
        if position & 3 != 0 {
            rng.refill();
        }
        rng
    }

    fn refill(&mut self) {
        let seed = self.seed;
        let stream = self.stream;
        let block = self.position >> 2;
        let counter = [block as u32, (block >> 32) as u32, stream as u32, (stream >> 32) as u32];
        self.words = philox4x32(counter, [seed as u32, (seed >> 32) as u32]);
    }

    /// Returns the next word.
    pub fn next_u32(&mut self) -> u32 {
        let which = self.position & 3;
        if which == 0 {
            self.refill();
        }
        self.position = self.position.wrapping_add(1);
        // An index that is not a constant would put the words in memory.
        let [a, b, c, d] = self.words;
        match which {
            0 => a,
            1 => b,
            2 => c,
            _ => d,
        }
    }

    /// Returns the next two words, of which the first is the low half.
    pub fn next_u64(&mut self) -> u64 {
        let low = self.next_u32() as u64;
        (self.next_u32() as u64) << 32 | low
    }

    /// Returns an integer from `low` to below `high`, each exactly as likely. It takes a word, or two for a range of
    /// over 2<sup>32</sup>, and now and then draws again.
    ///
    /// # Panics
    /// If the range is empty. In a kernel that is a fault.
    #[track_caller]
    pub fn range<T: Int>(&mut self, low: T, high: T) -> T {
        assert!(low < high, "cannot draw from the empty range {low}..{high}");
        let span = high.to_i64().wrapping_sub(low.to_i64()) as u64;
        let offset = if T::BITS <= 32 || span <= 1 << 32 { self.below_word(span) } else { self.below(span) };
        low.wrapping_add(T::from_i64(offset as i64))
    }

    /// Returns an integer below `span`, which is at most 2^32. It uses Lemire's method, which seldom divides.
    fn below_word(&mut self, span: u64) -> u64 {
        loop {
            let scaled = self.next_u32() as u64 * span;
            let fraction = scaled & 0xFFFF_FFFF;
            if fraction >= span || fraction >= (1 << 32) % span {
                return scaled >> 32;
            }
        }
    }

    fn below(&mut self, span: u64) -> u64 {
        loop {
            let drawn = self.next_u64() >> (span - 1).leading_zeros();
            if drawn < span {
                return drawn;
            }
        }
    }

    /// Returns a float from 0 to below 1: any multiple of `T::EPSILON / 2`, each as likely. It takes a word, or two for
    /// an `f64`.
    pub fn uniform<T: Float>(&mut self) -> T {
        let step = T::EPSILON.to_f64() / 2.0;
        let bits = (step.recip() as u64).ilog2();
        let steps =
            if bits <= 32 { (self.next_u32() >> (32 - bits)) as i64 } else { (self.next_u64() >> (64 - bits)) as i64 };
        T::from_i64(steps) * T::from_f64(step)
    }

    /// Returns a draw from the normal distribution of mean 0 and variance 1. It is the first of a [`Rng::normal_pair`].
    pub fn normal<T: Float>(&mut self) -> T {
        self.normal_pair::<T>().0
    }

    /// Returns two independent normal draws, from two uniform ones by the Box-Muller transform.
    ///
    /// On the host, where `ln`, `sin` and `cos` are std's, their last bits may differ from a kernel's.
    pub fn normal_pair<T: Float>(&mut self) -> (T, T) {
        let radius = (T::from_f64(-2.0) * (T::ONE - self.uniform::<T>()).ln()).sqrt();
        let (sin, cos) = (T::from_f64(std::f64::consts::TAU) * self.uniform::<T>()).sin_cos();
        (radius * cos, radius * sin)
    }
}
