//! What a vector instruction computes in each lane, apart from where its operands are.

use super::types::{Kind, Type};

/// The inputs of one lane.
#[derive(Clone, Copy)]
pub struct Inputs {
    pub values: [u64; 3],
    /// The lane's bit of the mask that is read.
    pub flag: bool,
    pub lane: usize,
}

pub struct Operation {
    pub result: Option<Type>,
    pub sources: Vec<Type>,
    pub reads_mask: bool,
    pub writes_mask: bool,
    /// Gives the result, and the lane's bit of the mask that is written.
    pub apply: Box<dyn Fn(Inputs) -> (u64, bool) + Send>,
}

impl Operation {
    pub fn new(result: Type, sources: &[Type], apply: impl Fn(Inputs) -> u64 + Send + 'static) -> Self {
        Self { writes_mask: false, ..Self::flagged(Some(result), sources, move |inputs| (apply(inputs), false)) }
    }

    pub fn flagged(
        result: Option<Type>,
        sources: &[Type],
        apply: impl Fn(Inputs) -> (u64, bool) + Send + 'static,
    ) -> Self {
        Self { result, sources: sources.into(), reads_mask: false, writes_mask: true, apply: Box::new(apply) }
    }

    pub fn reading_mask(self) -> Self {
        Self { reads_mask: true, ..self }
    }
}

/// A Rust type that stands for the type of an operand.
pub trait Value: Copy {
    const TYPE: Type;
    fn decode(bits: u64) -> Self;
    fn encode(self) -> u64;
}

macro_rules! values {
    ($($ty:ident: $kind:ident in $raw:ident;)*) => {$(
        impl Value for $ty {
            const TYPE: Type = Type { kind: Kind::$kind, bits: $raw::BITS };

            fn decode(bits: u64) -> Self {
                Self::from_ne_bytes((bits as $raw).to_ne_bytes())
            }

            fn encode(self) -> u64 {
                $raw::from_ne_bytes(self.to_ne_bytes()).into()
            }
        }
    )*};
}

values! {
    u16: Unsigned in u16;
    i16: Signed in u16;
    u32: Unsigned in u32;
    i32: Signed in u32;
    u64: Unsigned in u64;
    f32: Float in u32;
    f64: Float in u64;
}

pub fn unary<A: Value, R: Value>(body: impl Fn(A) -> R + Send + 'static) -> Operation {
    Operation::new(R::TYPE, &[A::TYPE], move |it| body(A::decode(it.values[0])).encode())
}

pub fn binary<A: Value, B: Value, R: Value>(body: impl Fn(A, B) -> R + Send + 'static) -> Operation {
    Operation::new(R::TYPE, &[A::TYPE, B::TYPE], move |it| {
        body(A::decode(it.values[0]), B::decode(it.values[1])).encode()
    })
}

pub fn ternary<A: Value>(body: impl Fn(A, A, A) -> A + Send + 'static) -> Operation {
    Operation::new(A::TYPE, &[A::TYPE; 3], move |it| {
        let [a, b, c] = it.values.map(A::decode);
        body(a, b, c).encode()
    })
}
