//! The schedule of one CPU loop, as data, and the words in which `Plan` reports it.

use std::fmt;

use crate::schedule::LoopTask;

/// One way to run a parallel loop on the CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LoopSchedule {
    /// What the SIMD lanes run across.
    pub lanes: Lanes,
    /// The number of lanes in a vector. Scalar code has this many partial results too.
    pub width: u32,
    /// Whether the back end vectorises the serial loops inside the parallel one. Only scalar code allows that.
    pub inner_vectors: bool,
    /// Whether those vectors may add the terms of a fast sum in another order.
    pub reorders_sums: bool,
}

impl LoopSchedule {
    /// Returns how many iterations one instruction handles.
    pub fn vector_width(self) -> u32 {
        if self.lanes == Lanes::None { 1 } else { self.width }
    }
}

/// What SIMD lanes run across.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lanes {
    /// Nothing. The code is scalar.
    None,
    /// Consecutive indices along this axis of the loop.
    Axis(usize),
    /// The threads of one block.
    Threads,
    /// Whole blocks, whose shared arrays are interleaved.
    Blocks,
}

impl Lanes {
    /// Returns the axis whose iterations run one after another.
    pub(super) fn inner_axis(self, task: &LoopTask) -> usize {
        if let Self::Axis(axis) = self { axis } else { task.info.extents.len() - 1 }
    }
}

/// The schedule that a loop has been given.
#[derive(Clone, Debug)]
pub struct CpuMapping {
    /// The schedule.
    pub schedule: LoopSchedule,
    /// The reason, if it is scalar.
    pub why_scalar: Option<WhyScalar>,
    /// The names of the arrays whose rows each iteration copies.
    pub copied: Vec<String>,
    /// Whether launches also time a rival, which is scalar if this schedule has lanes, and otherwise has lanes.
    pub has_rival: bool,
    /// What the user could change to make it faster, in words.
    pub advice: Option<String>,
}

/// Why a loop has no lanes.
#[derive(Clone, Debug)]
pub enum WhyScalar {
    /// The user has turned them off.
    Requested,
    /// A copy of its local arrays for each lane would be too large.
    LargeLocals,
    /// Each block has one thread, which streams through memory of its own.
    SingleThreadBlocks,
    /// It has so few iterations that most lanes would be idle.
    FewIterations,
    /// Lanes are estimated to be slower at usual sizes, and the order of its sums must not depend on the sizes.
    Ordered,
    /// The best schedule with lanes is estimated to be slower.
    Estimated {
        /// How many times as long it would take.
        ratio: f64,
        /// The statement on which it would spend the most time, in words.
        chiefly: Option<String>,
    },
}

impl fmt::Display for CpuMapping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.schedule.lanes {
            Lanes::Axis(axis) => write!(f, "lanes along axis {axis}"),
            Lanes::Threads => f.write_str("lanes across the threads of a block"),
            Lanes::Blocks => f.write_str("lanes across blocks"),
            Lanes::None if self.schedule.inner_vectors => f.write_str("scalar with vectors in its inner loops"),
            Lanes::None => f.write_str("scalar"),
        }?;
        if !self.copied.is_empty() {
            write!(f, ", in transposed copies of the rows of `{}`", self.copied.join("`, `"))?;
        }
        match &self.why_scalar {
            None if self.has_rival => f.write_str(", or scalar if timing finds that faster"),
            _ if self.has_rival => f.write_str(", or lanes if timing finds those faster"),
            None => Ok(()),
            Some(WhyScalar::Requested) => f.write_str(", as asked for"),
            Some(WhyScalar::LargeLocals) => f.write_str(", as its local arrays are too large to copy for each lane"),
            Some(WhyScalar::SingleThreadBlocks) => f.write_str(", as its blocks have one thread"),
            Some(WhyScalar::FewIterations) => f.write_str(", as it has too few iterations to fill the lanes"),
            Some(WhyScalar::Ordered) => f.write_str(", as lanes are estimated to take longer at usual sizes"),
            Some(WhyScalar::Estimated { ratio, chiefly }) => {
                write!(f, ", as lanes are estimated to take {ratio:.1} times as long")?;
                chiefly.iter().try_for_each(|statement| write!(f, ", most of all for {statement}"))
            }
        }
    }
}
