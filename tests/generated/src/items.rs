// The types and the helpers of generated programs. `build.rs` copies them, and takes `#[func]` out of one copy.

#[derive(Clone, Copy, PartialEq, PartialOrd, KernelValue)]
pub struct Point {
    x: i64,
    y: i64,
}

#[derive(Clone, Copy, PartialEq, PartialOrd, KernelValue)]
pub enum Shape {
    Dot,
    Ring,
    Line(i64, i64),
    Arc(i64, i64),
    Rect { w: i64, h: i64 },
    Oval { w: i64, h: i64 },
}

#[derive(Clone, Copy, PartialEq, PartialOrd, KernelValue)]
pub enum Either<L, R> {
    Left(L),
    Right(R),
}

const TWO: i64 = 2;
const ORIGIN: Point = Point { x: 0, y: 0 };
// These two are named like variants.
const Three: i64 = 3;
const Diagonal: Shape = Shape::Line(1, 1);

#[derive(Copy, KernelValue)]
struct Counter(i64);

#[func]
impl Clone for Counter {
    fn clone(&self) -> Self {
        Self(self.0 + 1)
    }
}

mod helpers {
    use super::func;

    #[func]
    pub fn negated(v: i64) -> i64 {
        -v
    }

    #[func]
    pub fn halved(v: i64) -> i64 {
        v / 2
    }
}

#[func]
fn tick(t: &mut i64, value: i64) -> i64 {
    *t = (*t * 31 + value % 1000 + 1) % 1_000_003;
    value
}

#[func]
fn slot(value: i64) -> usize {
    value.rem_euclid(3) as usize
}

#[func]
fn same<T: Copy>(value: T) -> T {
    value
}

#[func]
fn as_slice(items: &[i64]) -> &[i64] {
    items
}

#[func]
fn twice(value: i64, mut change: impl FnMut(i64) -> i64) -> i64 {
    let first = change(value);
    change(first % 1000) - first
}

#[func]
fn copies(value: i64, change: impl FnOnce(i64) -> i64 + Copy) -> i64 {
    change(value) + 3 * change(1)
}

/// On a type parameter, `+=` evaluates its left side first.
#[func]
fn add_at<T: Int>(items: &mut [T; 3], t: &mut i64) {
    items[slot(tick(t, 1) + *t)] += T::from_i64((tick(t, 2) + *t) % 100);
}

/// Turns any value into a number, and a number into any value.
#[func]
trait Digest: Copy {
    fn digest(self) -> i64;
    fn make(seed: i64) -> Self;
}

#[func]
fn digest<T: Digest + KernelValue>(value: T) -> i64 {
    value.digest() % 1000
}

#[func]
fn make<T: Digest + KernelValue>(seed: i64) -> T {
    T::make(seed.rem_euclid(1000))
}

#[func]
impl Digest for i64 {
    fn digest(self) -> i64 {
        self
    }

    fn make(seed: i64) -> Self {
        seed % 4 - 1
    }
}

#[func]
impl Digest for Point {
    fn digest(self) -> i64 {
        self.x * 5 + self.y
    }

    fn make(seed: i64) -> Self {
        Self { x: seed % 3, y: seed / 3 % 3 }
    }
}

#[func]
impl Digest for Shape {
    fn digest(self) -> i64 {
        match self {
            Self::Dot => 1,
            Self::Ring => 2,
            Self::Line(p, q) => 3 + p * 5 + q,
            Self::Arc(p, q) => 4 + p * 7 + q,
            Self::Rect { w, h } => 5 + w * 11 + h,
            Self::Oval { w, h } => 6 + w * 13 + h,
        }
    }

    fn make(seed: i64) -> Self {
        let Point { x: w, y: h } = Point::make(seed / 6);
        [Self::Dot, Self::Ring, Self::Line(w, h), Self::Arc(w, h), Self::Rect { w, h }, Self::Oval { w, h }]
            [seed as usize % 6]
    }
}

#[func]
impl<T: Digest + KernelValue> Digest for Option<T> {
    fn digest(self) -> i64 {
        self.map_or(17, digest)
    }

    fn make(seed: i64) -> Self {
        (seed % 3 > 0).then(|| T::make(seed / 3))
    }
}

#[func]
impl<L: Digest + KernelValue, R: Digest + KernelValue> Digest for Either<L, R> {
    fn digest(self) -> i64 {
        use Either::*;
        match self {
            Left(left) => left.digest(),
            Right(right) => 19 - right.digest(),
        }
    }

    fn make(seed: i64) -> Self {
        if seed % 2 == 0 { Self::Left(L::make(seed / 2)) } else { Self::Right(R::make(seed / 2)) }
    }
}

#[func]
impl<A: Digest + KernelValue, B: Digest + KernelValue> Digest for (A, B) {
    fn digest(self) -> i64 {
        self.0.digest() * 3 + self.1.digest()
    }

    fn make(seed: i64) -> Self {
        (A::make(seed), B::make(seed / 5))
    }
}

#[func]
impl<T: Digest + KernelValue> Digest for [T; 3] {
    fn digest(self) -> i64 {
        self[0].digest() * 9 + self[1].digest() * 3 + self[2].digest()
    }

    fn make(seed: i64) -> Self {
        [T::make(seed), T::make(seed / 3), T::make(seed / 7)]
    }
}

#[func]
trait Measure {
    fn area(&self) -> i64;

    fn scaled(&self, factor: i64) -> i64 {
        self.area() * factor % 1000
    }

    fn through(&self, mut change: impl FnMut(i64) -> i64) -> i64 {
        change(self.area() % 1000)
    }
}

#[func]
impl Measure for Point {
    fn area(&self) -> i64 {
        self.x - self.y
    }
}

#[func]
impl Measure for Shape {
    fn area(&self) -> i64 {
        self.digest()
    }

    fn scaled(&self, factor: i64) -> i64 {
        factor - self.area()
    }
}

#[func]
impl Point {
    /// This hides the trait's method, except from generic code.
    fn area(&self) -> i64 {
        self.x + 2 * self.y
    }
}

#[func]
fn area_of(shape: &impl Measure) -> i64 {
    shape.area()
}

/// Which `impl` runs depends on how the receiver is borrowed.
#[func]
trait Tag {
    fn tag(self) -> i64;
}

#[func]
impl Tag for Point {
    fn tag(self) -> i64 {
        self.x + 100
    }
}

#[func]
impl Tag for &Point {
    fn tag(self) -> i64 {
        self.y + 200
    }
}

#[func]
trait OrTwice {
    fn or_twice(self, other: i64) -> i64;
}

#[func]
impl OrTwice for Option<i64> {
    fn or_twice(self, other: i64) -> i64 {
        self.unwrap_or(2 * other)
    }
}

#[func]
impl std::ops::Add for Point {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { x: (self.x + other.y) % 1000, y: (self.y - other.x) % 1000 }
    }
}

#[func]
impl std::ops::AddAssign for Point {
    fn add_assign(&mut self, other: Self) {
        *self = other + *self;
    }
}

#[func]
impl std::ops::Neg for Point {
    type Output = Self;

    fn neg(self) -> Self {
        Self { x: self.y, y: -self.x }
    }
}

#[func]
impl std::ops::Index<bool> for Point {
    type Output = i64;

    fn index(&self, first: bool) -> &i64 {
        if first { &self.x } else { &self.y }
    }
}

#[func]
impl From<i64> for Point {
    fn from(value: i64) -> Self {
        Self { x: value % 3, y: 1 }
    }
}
