//! Value numbering, which finds the values of a parallel loop's iteration that are certain to be equal.
//!
//! ```text
//! %a: u64 = load @keys[%i]
//! %b: u64 = load @keys[%i]        // has the number %a
//! %c: u64 = add %a, 1
//! %d: u64 = add %b, 1             // has the number %c
//! ```
//!
//! The *number* of a value is the first value that is computed in the same way. Two loads are the same if the iteration
//! cannot have written their buffer in between. Another iteration that wrote it in between would be racing.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::{Buffer, Op, Pure, Region, Stmt, Value};

/// The numbers of some values, such as those of an index.
pub(crate) type Numbers = SmallVec<[Value; 3]>;

/// How a value is computed, apart from its operands.
#[derive(PartialEq, Eq, Hash)]
enum Recipe {
    Pure(Pure),
    /// A load from a buffer that was last able to change at this time.
    Load(Buffer, usize),
}

/// The value numbers of one parallel loop.
#[derive(Default)]
pub(crate) struct Numbering {
    /// The number of each value that is not its own number.
    numbers: FxHashMap<Value, Value>,
    /// The buffers that the loop declares or writes.
    changing: FxHashSet<Buffer>,
}

/// The state of the walk through the loop. Its clock counts statements.
#[derive(Default)]
struct Walk {
    computed: FxHashMap<(Recipe, Numbers), Value>,
    clock: usize,
    last_write: FxHashMap<Buffer, usize>,
    /// When a barrier or an end of a loop was last passed. Any buffer that the loop writes may change there.
    last_fence: usize,
}

fn changed(op: &Op) -> Option<Buffer> {
    match *op {
        Op::Declare(buffer) | Op::DeclareShared(buffer) | Op::Clear(buffer) => Some(buffer),
        _ => op.written(),
    }
}

impl Numbering {
    pub fn new(parallel: &Stmt) -> Self {
        let mut this = Self::default();
        parallel.walk(&mut |stmt| this.changing.extend(changed(&stmt.op)));
        this.visit(&parallel.regions[0], &mut Walk::default());
        this
    }

    fn visit(&mut self, region: &Region, walk: &mut Walk) {
        for stmt in &region.stmts {
            walk.clock += 1;
            walk.last_write.extend(changed(&stmt.op).map(|buffer| (buffer, walk.clock)));
            let recipe = match stmt.op {
                Op::Pure(op) => Recipe::Pure(op),
                Op::Load(buffer) if self.is_constant(buffer) => Recipe::Load(buffer, 0),
                Op::Load(buffer) => {
                    Recipe::Load(buffer, walk.last_write.get(&buffer).map_or(0, |&time| time).max(walk.last_fence))
                }
                _ => {
                    let is_fence = stmt.op.is_loop() || stmt.op.gathers_block();
                    walk.last_fence = if is_fence { walk.clock } else { walk.last_fence };
                    stmt.regions.iter().for_each(|inner| self.visit(inner, walk));
                    walk.clock += 1;
                    walk.last_fence = if is_fence { walk.clock } else { walk.last_fence };
                    continue;
                }
            };
            let result = stmt.results[0];
            let number = *walk.computed.entry((recipe, self.of_all(&stmt.args))).or_insert(result);
            self.numbers.extend((number != result).then_some((result, number)));
        }
    }

    /// Returns the number of `value`. It need not be visible where `value` is.
    pub fn of(&self, value: Value) -> Value {
        self.numbers.get(&value).copied().unwrap_or(value)
    }

    pub fn of_all(&self, values: &[Value]) -> Numbers {
        values.iter().map(|&value| self.of(value)).collect()
    }

    /// Returns whether `buffer` holds the same throughout the loop.
    pub fn is_constant(&self, buffer: Buffer) -> bool {
        !self.changing.contains(&buffer)
    }
}
