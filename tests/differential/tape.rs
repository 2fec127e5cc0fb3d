//! The choices that a kernel is made from. Any tape gives a valid kernel, and a shorter one or one
//! with more zeros a simpler kernel, so shrinking need know nothing about kernels.

pub struct Tape<'t>(std::slice::Iter<'t, u32>);

impl<'t> Tape<'t> {
    pub fn new(choices: &'t [u32]) -> Self {
        Self(choices.iter())
    }

    /// A number below `count`. It is 0 once the tape has run out.
    pub fn below(&mut self, count: usize) -> usize {
        self.0.next().map_or(0, |&choice| choice as usize % count)
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == count - 1
    }

    pub fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())].clone()
    }
}

/// SplitMix64's output function.
pub fn scramble(x: u64) -> u64 {
    let x = x.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let x = (x ^ x >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let x = (x ^ x >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    x ^ x >> 31
}

pub fn from_seed(seed: u64) -> Vec<u32> {
    (0..80 + scramble(seed) % 500).map(|k| scramble(seed << 16 | k) as u32 % 720_720).collect()
}

/// Drops or zeroes ever shorter runs of choices, for as long as the kernel still `fails`.
pub fn shrink(mut choices: Vec<u32>, fails: impl Fn(&[u32]) -> bool) -> Vec<u32> {
    for run in [64, 16, 8, 4, 3, 2, 1] {
        for start in (0..choices.len()).step_by(run).rev() {
            let (before, rest) = choices.split_at(start.min(choices.len()));
            let (inside, after) = rest.split_at(run.min(rest.len()));
            let candidates = [[before, after].concat(), [before, &vec![0; inside.len()], after].concat()];
            choices =
                candidates.into_iter().find(|candidate| *candidate != choices && fails(candidate)).unwrap_or(choices);
        }
    }
    choices
}
