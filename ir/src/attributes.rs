//! What the last passes decide about a statement: how it reaches memory, and whether 32 bits are enough for it.
//!
//! An attribute never changes what a statement means. It records a choice, so that the choice is made once. The cost
//! estimate, `Plan` and the back end all read it, and so they cannot disagree.

use crate::{Const, Pure, Scalar};

/// The choices that have been made for one statement. Only a stage has any.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Attributes {
    /// How the SIMD lanes reach memory. The pass `select-accesses` sets this. On a GPU, `widen-accesses` does.
    pub access: Option<Access>,
    /// Whether the memory that follows a load is asked for too. The pass `prefetch` sets this.
    pub prefetch: bool,
    /// What is computed in 32 bits. The pass `narrow` sets this.
    pub narrow: Option<Narrow>,
}

/// How the lanes of a CPU vector carry out a load, a store or an [`Op::Scatter`](crate::Op::Scatter). On a GPU,
/// only the members of a wide access have this, as [`AccessKind::PerLane`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    /// What the lanes do where all of them are active.
    pub full: AccessKind,
    /// What the lanes do under a mask.
    pub masked: AccessKind,
    /// Whether the statement always runs under a mask. Otherwise only the tail of its loop does.
    pub always_masked: bool,
    /// The number of statements in its *interleaved access group*, or 1 if it stands alone. The members of a group
    /// reach neighbouring scalars, and they stand next to each other in the order of their offsets.
    pub group: u32,
}

impl Access {
    /// The most neighbouring scalars that one lane accesses at once.
    pub const MAX_SPAN: usize = 4;

    /// Returns what the lanes do in most iterations.
    pub fn usual(self) -> AccessKind {
        if self.always_masked { self.masked } else { self.full }
    }
}

/// The instructions that make up an [`Access`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AccessKind {
    /// Every lane has the same address, so one scalar access serves them all.
    Scalar,
    /// The lanes have consecutive addresses, so one vector access serves them.
    Contiguous,
    /// The addresses are consecutive except where an index wraps or is clamped. A test picks a vector access, or else one for
    /// each lane.
    LikelyContiguous,
    /// The lanes are this many scalars apart. One wide load covers them, and a shuffle picks out their scalars.
    Strided(i8),
    /// The group covers a stretch of memory with no gaps. One wide access moves it, and shuffles sort it.
    Interleaved,
    /// Each lane accesses this many neighbouring scalars at an address of its own. This is a gather or a scatter.
    PerLane(u8),
}

/// The part of a statement that needs only the low 32 bits of its 64-bit integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Narrow {
    /// A pure operation is computed on the low halves of its operands.
    Operation(NarrowOperation),
    /// A counted loop has a 32-bit counter. If it runs only a few times, the most that it can is given.
    Counter(Option<u8>),
    /// The offset of each lane fits in an `i32`.
    LaneOffsets,
    /// A scalar offset is a 32-bit start plus its last few terms, which are added to the address one by one.
    Offset {
        /// How many terms are taken off the end of the sum.
        terms: u8,
        /// Whether the start can be negative.
        signed: bool,
        /// Whether the start is a 32-bit index times a constant, which is multiplied in 64 bits.
        scaled: bool,
    },
}

/// How a pure operation on 64-bit integers is computed in 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NarrowOperation {
    /// The type that the low halves are read as, which is `u32` or `i32`.
    pub ty: Scalar,
    /// Whether the upper half of a 64-bit result is zero. If not, the 64-bit operation remains for the uses that need
    /// all the bits.
    pub fits: bool,
    /// Whether the operation never wraps as an `i32`.
    pub no_signed_wrap: bool,
    /// Whether the operation never wraps as a `u32`.
    pub no_unsigned_wrap: bool,
}

impl NarrowOperation {
    /// Returns whether computing `op` in this way gives the right result for these operands.
    pub(crate) fn is_right(self, op: Pure, args: &[Const]) -> bool {
        let low = |value: Const, ty| if value.ty().is_wide_int() { Const::from_bits(ty, value.bits()) } else { value };
        let lows = |ty| args.iter().map(|&arg| low(arg, ty)).collect::<Vec<_>>();
        let wide = op.eval(args);
        let narrow = match op {
            Pure::Cast(to) if to.is_wide_int() => Pure::Cast(self.ty).eval(&lows(self.ty)),
            Pure::AtMost => low(args[0], self.ty),
            _ => op.eval(&lows(self.ty)),
        };
        let wraps = |ty| {
            let widened: Vec<Const> = lows(ty).iter().map(|low| Const::int(Scalar::I64, low.as_int())).collect();
            op.eval(&widened).as_int() != op.eval(&lows(ty)).as_int()
        };
        narrow == low(wide, self.ty)
            && !(self.fits && wide.bits() != narrow.bits())
            && !(self.no_signed_wrap && wraps(Scalar::I32))
            && !(self.no_unsigned_wrap && wraps(Scalar::U32))
    }
}
