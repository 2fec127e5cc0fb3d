//! `#[func]`, generics and constants at JIT time.

use quadrille::prelude::*;
use quadrille_test_library as library;

use crate::harness::array;

mod norm {
    use quadrille::prelude::*;

    #[func]
    pub fn norm<T: Float, const N: usize>(v: [T; N]) -> T {
        let mut sum = T::ZERO;
        for k in 0..N {
            sum += v[k] * v[k];
        }
        sum.sqrt()
    }
}

use self::norm::{norm, norm as length};

#[func]
const fn kernel(r: f32) -> f32 {
    1.0 - r * r
}

#[func]
fn low_bits(x: impl Int, bits: u32) -> u32 {
    (x << bits).count_ones()
}

#[func]
trait Shape: KernelValue {
    const SIDES: u32;

    fn size(self) -> f32;

    fn grow(&mut self, by: Self);

    fn score(self) -> f32 {
        self.size() * Self::SIDES as f32
    }
}

#[func]
impl Shape for f32 {
    const SIDES: u32 = 4;

    fn size(self) -> f32 {
        self * self
    }

    fn grow(&mut self, by: f32) {
        *self += by;
    }
}

#[func]
impl<T: Shape, const N: usize> Shape for [T; N] {
    const SIDES: u32 = N as u32;

    fn size(self) -> f32 {
        self[0].score() + self[N - 1].size()
    }

    fn grow(&mut self, by: Self) {
        for k in 0..N {
            self[k].grow(by[k]);
        }
    }

    fn score(self) -> f32 {
        -self.size()
    }
}

struct Spring<const K: u32>;

#[func]
impl<const K: u32> Spring<K> {
    fn force(stretch: f32) -> f32 {
        -Self::stiffness() * stretch
    }

    fn stiffness() -> f32 {
        K as f32
    }
}

same_as_host!(functions_and_methods, [0.5, -3.0], |x: f32| -> ([f32; 6], f64, u32) {
    let mut nested = [[x, 2.0], [1.0, x]];
    nested.grow([[1.0; 2]; 2]);
    nested[1][0].grow(x);
    let singles = [
        norm([x, 4.0]),
        kernel(x),
        nested.score(),
        Shape::score(x),
        <f32 as Shape>::size(x),
        Spring::<3>::force(f32::abs(x)),
    ];
    (singles, length::<f64, 3>([1.0, 2.0, f64::from(x)]), low_bits(-1i8, 3) + low_bits(u64::MAX, 3))
});

same_as_host!(helpers_of_another_crate, 0..9, |x: u32| -> (u32, f32, usize) {
    use library::Twice;
    (library::plain(x).twice(), library::generic(x as f32) + f32::default(), size_of::<(u8, f64)>())
});

#[kernel]
fn copy<T: KernelValue>(from: &Array<T>, to: &mut Array<T>) {
    for i in 0..from.len() {
        to[i] = from[i];
    }
}

#[kernel]
fn scale<T: Float, const K: usize>(x: &mut Array<T>) {
    for i in 0..x.len() {
        x[i] *= T::from_f64(0.1) * T::from_i64(K as i64);
    }
}

type Field = Array<u32>;

#[func]
fn bump(field: &mut Field, i: usize) {
    field[i] += read(field, i);
}

#[func]
fn read(field: &Array<u32>, i: usize) -> u32 {
    field[i]
}

#[func]
fn tile_size(n: usize, #[comptime] pad: usize) -> usize {
    if n > 4 {
        return n + pad;
    }
    4
}

#[kernel]
fn specialised(out: &mut Field, #[comptime] n: usize, #[comptime] huge: bool) {
    let size = tile_size(n, 1) * 2;
    #[block_dim(n)]
    for i in 0..n {
        if huge {
            let _ = SharedArray::<f64>::new([1 << 40]);
        }
        let tile = SharedArray::<u8>::new([size]);
        out[i] = (tile.len() + block::dim()) as u32;
        bump(out, i);
    }
}

cases! {
    fn a_kernel_can_belong_to_a_type_of_another_crate(device) {
        let mut x = Array::<i16>::zeros(device, [3])?;
        run!(device, library::Filler::fill(&mut x))?;
        assert_eq!(x.to_vec()?, [7; 3]);
    }

    fn generic_kernels_are_compiled_for_each_type(device) {
        let (mut singles, mut doubles) = (Array::zeros(device, [2])?, Array::zeros(device, [2])?);
        run!(device, copy(&array(device, &[1.0f32, 2.0]), &mut singles))?;
        run!(device, copy(&array(device, &[3.0f64, 4.0]), &mut doubles))?;
        run!(device, scale::<f32, 2>(&mut singles))?;
        run!(device, scale::<f64, 2>(&mut doubles))?;
        run!(device, scale::<f64, 3>(&mut doubles))?;
        assert_eq!(singles.to_vec()?, [0.2, 0.4]);
        assert_eq!(doubles.to_vec()?, [3.0, 4.0].map(|x| x * (0.1 * 2.0) * (0.1 * 3.0)));
    }

    fn constants_pass_through_lets_and_calls_and_remove_branches(device) {
        let mut out = Array::zeros(device, [6])?;
        run!(device, specialised(&mut out, 6, false))?;
        run!(device, specialised(&mut out, 2, false))?;
        assert_eq!(out.to_vec()?, [20, 20, 40, 40, 40, 40]);
        assert!(matches!(specialised(device, &mut out, 2, true), Err(quadrille::Error::SharedMemoryExceeded { .. })));
    }
}

macro_rules! with_fragments {
    ($name:ident, |$x:ident| $sum:expr, $negative:expr) => {
        #[func]
        fn $name($x: i32) -> [i32; 3] {
            assert!($sum * 2 == 6);
            [$sum * 2, $sum.pow(2), $negative.abs()]
        }
    };
}

with_fragments!(of_fragments, |x| x + 1, -x);

same_as_host!(a_macros_expression_stays_in_one_piece, [2], |x: i32| -> [i32; 3] { of_fragments(x) });

#[test]
fn a_macros_expression_stays_in_one_piece_on_the_host() {
    assert_eq!(of_fragments(2), [6, 9, 2]);
}
