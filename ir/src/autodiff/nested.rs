//! Takes the derivatives that a kernel asks for itself, such as the force that is the gradient of an energy.
//!
//! Each [`Op::Differentiate`] is replaced by plain code, the innermost first. Forward mode gives one copy of the
//! function, with its tangents. Reverse mode gives the function itself, for its value and its checks, and then its
//! adjoint.

use std::ops::RangeInclusive;

use super::activity::Flows;
use super::context::Context;
use super::partials::Arithmetic;
use super::reverse::{self, check_bounds, most_entries};
use super::{Direction, markers, tangent};
use crate::lower::Options;
use crate::passes::run_early;
use crate::{Buffer, CompileError, Form, Grid, HostProgram, KernelIr, Loc, Module, Op, Region, Stmt};

/// The entries that the log of such an adjoint can have, which is in the thread's own memory.
const ENTRIES: RangeInclusive<u64> = 1..=1 << 20;

/// What an [`Op::Differentiate`] asks for. Its region reads the inputs and writes the outputs.
#[derive(Clone, Debug, Hash)]
pub struct Nested {
    pub(crate) direction: Direction,
    /// The number of derivatives around this one.
    pub(crate) level: u8,
    /// The buffers of the function's argument, each with its twin.
    pub(crate) inputs: Vec<(Buffer, Buffer)>,
    /// The buffers of its result, each with its twin.
    pub(crate) outputs: Vec<(Buffer, Buffer)>,
}

/// Replaces each [`Op::Differentiate`] in `region`.
pub(crate) fn take_nested(module: &mut Module, region: &mut Region, options: Options) -> Result<(), CompileError> {
    for mut stmt in std::mem::take(&mut region.stmts) {
        stmt.regions.iter_mut().try_for_each(|inner| take_nested(module, inner, options))?;
        let Op::Differentiate(nested) = &stmt.op else {
            region.stmts.push(stmt);
            continue;
        };
        let mut code = KernelIr {
            name: String::new(),
            form: Form::Lowered,
            module: std::mem::take(module),
            host: HostProgram::default(),
            frame_bytes: 0,
            grid: Grid::SERIAL,
            body: stmt.regions.remove(0),
        };
        for part in nested.take(&mut code, options, stmt.loc)? {
            region.stmts.extend(markers::remove(&mut code.module, &part, nested.level).stmts);
        }
        *module = code.module;
    }
    Ok(())
}

impl Nested {
    /// Returns the regions whose statements replace `code`, which stands at `loc`.
    fn take(&self, code: &mut KernelIr, options: Options, loc: Loc) -> Result<Vec<Region>, CompileError> {
        let mut gathering = None;
        code.body.walk(&mut |stmt| {
            let is_shared = matches!(stmt.op, Op::DeclareShared(_)) || stmt.op.gathers_block();
            gathering = gathering.or(is_shared.then_some(stmt.loc));
        });
        if let Some(loc) = gathering {
            let message = "a kernel cannot take the derivative of a function that the threads of a block run together";
            let error = CompileError::refused(message, code.module.location(loc));
            return Err(error.help("take the derivative of each thread's own part, or launch the kernel on a `Tape`"));
        }
        let floats = |pairs: &[(Buffer, Buffer)]| -> Vec<(Buffer, Buffer)> {
            pairs.iter().copied().filter(|pair| code.module.buffer(pair.0).ty.is_float()).collect()
        };
        let (inputs, input_twins): (Vec<Buffer>, Vec<Buffer>) = floats(&self.inputs).into_iter().unzip();
        let (outputs, output_twins): (Vec<Buffer>, Vec<Buffer>) = floats(&self.outputs).into_iter().unzip();
        let mut context = Context::new(Arithmetic { is_fast: options.fast_math, is_inner: self.level > 0 }, options);
        context.twins.extend(inputs.iter().copied().zip(input_twins.iter().copied()));
        context.twins.extend(outputs.iter().copied().zip(output_twins));
        ["unroll", "mem2reg", "mem2reg"].into_iter().try_for_each(|pass| run_early(pass, code))?;

        let whole = code.body.clone();
        if self.direction == Direction::Reverse {
            reverse::prepare(code, &outputs)?;
        }
        let KernelIr { module, body: primal, .. } = code;
        context.activity = Flows::new(module, [&*primal], self.level).activity(&inputs, &outputs);
        context.activity.check(module, primal, &|_| false)?;
        if self.direction == Direction::Forward {
            return Ok(vec![tangent::with_tangents(module, &mut context, primal)]);
        }

        let first_own = module.next_buffer();
        let (adjoint, _) = reverse::settle(module, &mut context, primal, &input_twins, |b, reverser| {
            if let Some(types) = reverser.log_columns(b, primal) {
                let most = most_entries(b, reverser.plan, primal).and_then(|most| b.as_bits(most));
                let entries =
                    most.filter(|most| ENTRIES.contains(most)).ok_or_else(|| unbounded(b, reverser, primal, loc))?;
                let columns = types.into_iter().map(|ty| b.local("log", ty, &[entries])).collect();
                reverser.start_log(b, columns, None);
            }
            reverser.reverse(b, &primal.stmts, Default::default());
            Ok(())
        })?;
        let is_checked = |buffer: Buffer| buffer < first_own || context.twins.values().any(|&twin| twin == buffer);
        let adjoint =
            check_bounds(module, &adjoint, &|buffer| (is_checked(buffer) && !options.unchecked).then_some(buffer));
        Ok(vec![whole, adjoint])
    }
}

/// Returns the refusal of a function whose log has no fixed size.
fn unbounded(module: &Module, reverser: &reverse::Reverser, primal: &Region, call: Loc) -> CompileError {
    let mut last: Option<&Stmt> = None;
    primal.walk(&mut |stmt| last = reverser.plan.logs(stmt).then_some(stmt).or(last));
    let name = last.and_then(|stmt| stmt.op.written()).map_or("", |buffer| &module.buffer(buffer).name);
    let message = format!(
        "the gradient needs the values that a loop overwrites in `{name}`, and no constant of up to {} bounds their number",
        ENTRIES.end()
    );
    CompileError::refused(message, module.location(last.map_or(call, |stmt| stmt.loc)))
        .note(format!("the gradient is taken at {}", module.location(call)))
        .help("give the loop a constant count, or use `autodiff::derivative` or a `Tape`, which have no such limit")
}
