//! Makes sure that no parallel loop races in silence.
//!
//! ```text
//! x[i] = 2.0 * x[i]                 is proved independent, and stays as it is
//! x[i] += x[i - 1]                  is proved to race, and is refused
//! x[k[i]] = 2.0 * x[k[i]] + 1.0     claims x[k[i]] first, and faults if another iteration has claimed it
//! v[k[i]] = vec3(..)                is stored only by the first iteration to get there, so that no two vectors mix
//! ```
//!
//! The [`Dependence`] analysis finds the accesses that may meet a conflicting access. [`claims`] chooses what those
//! claim, [`whole_stores`] does so for the last line above, and [`shadow`] builds the code. Both accesses of any real
//! conflict make a claim first. Claims of one scalar are atomic, so the later one sees the earlier.
//!
//! A loop that has blocks claims for whole blocks. Within a block, only what is certain to race is refused.

mod claims;
mod runs;
mod shadow;
mod summary;
mod whole_stores;

use rustc_hash::FxHashMap;

use self::claims::Claims;
use self::shadow::{Shadow, Tickets};
pub use self::summary::{Class, Classified, classify, modes_of_accesses};
use self::whole_stores::WholeStores;
use super::Outcome;
use crate::analysis::{Between, Dependence, Meetings, Question};
use crate::builder::{Builder, Rewrite, rewrite};
use crate::host::HostBuilder;
use crate::{Buffer, CompileError, HostProgram, KernelIr, Mode, Module, Op, Stmt, Storage, Trust, Value};

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    let KernelIr { module, host, body, .. } = kernel;
    let mut loops = Vec::new();
    body.walk(&mut |stmt| loops.extend(matches!(stmt.op, Op::Parallel(_)).then_some(stmt)));
    let mut protections = FxHashMap::default();
    let mut shadow = Shadow::default();
    for parallel in loops {
        let dependence = Dependence::new(module, parallel);
        let mut conflicts = conflicts(&dependence, host);
        // A promise needs no proof.
        conflicts.assumptions.retain(|_| dependence.info().trust == Trust::Nothing);
        refuse_certain_race(module, &dependence, &conflicts)?;
        let mixtures = mixtures(module, &dependence, host);
        let claims = Claims::new(module, parallel, &dependence, &conflicts);
        let whole_stores = WholeStores::new(module, parallel, &dependence, &mixtures, &claims);
        let tickets = shadow.reserve(module, host, parallel, &claims, &whole_stores)?;
        let mut host = HostBuilder::new(host, module);
        conflicts.assumptions.iter().chain(&mixtures.assumptions).for_each(|assumption| host.assume(assumption));
        if tickets.is_some() || claims.owns_updates() {
            protections.insert(std::ptr::from_ref(parallel), Protection { claims, whole_stores, tickets });
        }
    }
    shadow.finish(module, host);
    Ok((!protections.is_empty()).then(|| rewrite(module, body, &mut Protect(protections))))
}

/// Returns the accesses to arrays that may race.
fn conflicts(dependence: &Dependence, host: &HostProgram) -> Meetings {
    let speculates = dependence.info().trust == Trust::Nothing;
    let question = Question { between: Between::Blocks, matters: Mode::conflicts_with, speculates };
    dependence.meetings(dependence.written_arrays(), question, host)
}

fn are_stores(first: Mode, second: Mode) -> bool {
    [first, second] == [Mode::Write; 2]
}

/// Returns the stores that may leave an element with parts of two values.
fn mixtures(module: &Module, dependence: &Dependence, host: &HostProgram) -> Meetings {
    let has_parts = |&buffer: &Buffer| {
        let data = module.buffer(buffer);
        matches!(data.storage, Storage::Array { element, .. } if element > data.ty.bytes())
    };
    let between = if dependence.has_barrier() { Between::Blocks } else { Between::Iterations };
    let buffers = dependence.written_arrays().filter(|_| dependence.info().trust != Trust::Independent);
    dependence.meetings(buffers.filter(has_parts), Question { between, matters: are_stores, speculates: true }, host)
}

fn refuse_certain_race(module: &Module, dependence: &Dependence, conflicts: &Meetings) -> Result<(), CompileError> {
    let has_blocks = dependence.info().block_dim.is_some();
    let suspects =
        |buffer| dependence.accesses(buffer).iter().copied().filter(|own| has_blocks || conflicts.has(own)).collect();
    let suspects: Vec<_> = dependence.written_arrays().chain(dependence.written_shared()).map(suspects).collect();
    let Some([first, second]) = dependence.certain_race(&suspects) else { return Ok(()) };
    let name = first.op.written().map_or("", |buffer| &module.buffer(buffer).name);
    let is_in_block = !conflicts.has(first) || !conflicts.has(second);
    let (who, rule) = if is_in_block { ("thread", ", with no barrier between") } else { ("iteration", "") };
    let message = format!(
        "data race on an element of `{name}`: one {who} {} at {}, and another {} at {}{rule}",
        Mode::of(&first.op).verb(),
        module.location(first.loc),
        Mode::of(&second.op).verb(),
        module.location(second.loc),
    );
    let error = CompileError::refused(message, module.location(first.loc));
    let error = if is_in_block {
        error.help("put `block::sync()` between the two accesses")
    } else {
        error
            .help("to run the iterations in order, mark the loop `#[serial]`")
            .help("if they are rounds, mark it `#[repeat]`, and the loops inside it will be the parallel ones")
            .help("if the element is scratch space for one iteration, use a local variable")
            .help("to read only the old values, write to a second array; for a running sum, use `Scan`")
    };
    Err(error.help("to share the element on purpose, access it only with updates such as `+=`, or with `atomic`"))
}

/// What is added to one parallel loop.
struct Protection {
    claims: Claims,
    whole_stores: WholeStores,
    /// How the loop uses the shadow, if it does.
    tickets: Option<Tickets>,
}

/// The rewrite of the code outside the parallel loops.
struct Protect(FxHashMap<*const Stmt, Protection>);

impl Rewrite for Protect {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        let Some(mut protection) = self.0.remove(&std::ptr::from_ref(stmt)) else {
            return b.copy_stmt(self, stmt, args);
        };
        protection.tickets.iter_mut().for_each(|tickets| tickets.take(b, args));
        b.copy_stmt(&mut protection, stmt, args)
    }
}

impl Rewrite for Protection {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        let Some((buffer, operands)) = stmt.op.access() else { return b.copy_stmt(self, stmt, args) };
        let index = &args[operands..];
        if let Some(tickets) = &self.tickets {
            self.claims.made_by(stmt).into_iter().for_each(|claim| tickets.claim(b, buffer, index, claim));
            if let Some(wins) = self.whole_stores.wins(b, stmt, |b, column| tickets.win(b, buffer, index, column)) {
                b.when(wins, |b| b.store(buffer, index, args[0]));
                return Vec::new();
            }
        }
        match stmt.op {
            Op::Update(_, op) if self.claims.owns(stmt) => _ = b.modify(buffer, index, op, args[0]),
            _ => return b.copy_stmt(self, stmt, args),
        }
        Vec::new()
    }
}
